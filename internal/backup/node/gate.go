package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxShut is the longest that a gate stays shut. It is less than a transaction has to commit.
	maxShut = 8 * time.Second
	// maxMarkAttempts is how often nodes try to mark one moment within that time.
	maxMarkAttempts = 4
)

// shut shuts this node's gate for a session, and waits for the steps inside.
func (s *Service) shut(ctx context.Context, session string) error {
	s.Gate.Shut()
	if err := s.sessions.begin(session, maxShut, &s.Gate, s.Gate.Open); err != nil {
		return err
	}
	s.Gate.Drain()
	return ctx.Err()
}

var errGateExpired = fmt.Errorf("the nodes did not all mark the same moment within %s", maxShut)

// withGatesShut runs f while the gates of all nodes are shut. It may do so several times; the last counts.
func (s *Service) withGatesShut(ctx context.Context, nodes []ring.NodeID, f func() error) error {
	if len(nodes) == 1 { // one position in one log is a moment as it is
		return f()
	}
	for range maxMarkAttempts {
		session := backup.NewSessionID()
		err := s.tell(ctx, nodes, backup.Request{Op: backup.OpShut, Session: session})
		if err == nil {
			err = f()
		}
		reopenErr := s.reopen(context.WithoutCancel(ctx), nodes, session)
		if err != nil || !errors.Is(reopenErr, errGateExpired) {
			return cmp.Or(err, reopenErr)
		}
	}
	return errGateExpired
}

// reopen opens the nodes' gates. It returns errGateExpired if one has not stayed shut until now.
func (s *Service) reopen(ctx context.Context, nodes []ring.NodeID, session string) error {
	return wait.Each(ctx, nodes, func(_ int, node ring.NodeID) error {
		wasShut, err := backup.Ask[bool](ctx, s.Do, backup.Request{Op: backup.OpReopen, Node: node, Session: session})
		if err == nil && !wasShut {
			return errGateExpired
		}
		return err
	})
}

// tell sends several nodes the same request.
func (s *Service) tell(ctx context.Context, nodes []ring.NodeID, req backup.Request) error {
	return wait.Each(ctx, nodes, func(_ int, node ring.NodeID) error {
		req := req
		req.Node = node
		_, err := s.Do(ctx, req)
		return err
	})
}
