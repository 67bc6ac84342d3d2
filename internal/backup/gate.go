package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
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

// mark runs f while the gates of all nodes are shut. It may do so several times; the last counts.
func (s *Service) mark(ctx context.Context, nodes []ring.NodeID, f func() error) (err error) {
	if len(nodes) == 1 { // one position in one log is a moment as it is
		return f()
	}
	for range maxMarkAttempts {
		session := newSessionID()
		if err = s.tell(ctx, nodes, Request{Op: opShut, Session: session}); err == nil {
			err = f()
		}
		reopened := each(ctx, nodes, func(_ int, node ring.NodeID) error {
			held, err := ask[bool](context.WithoutCancel(ctx), s.Do, Request{Op: opReopen, Node: node, Session: session})
			if err == nil && !held {
				return errGateExpired
			}
			return err
		})
		if err != nil || !errors.Is(reopened, errGateExpired) {
			return cmp.Or(err, reopened)
		}
	}
	return errGateExpired
}

// tell sends several nodes the same request.
func (s *Service) tell(ctx context.Context, nodes []ring.NodeID, req Request) error {
	return each(ctx, nodes, func(_ int, node ring.NodeID) error {
		req := req
		req.Node = node
		_, err := s.Do(ctx, req)
		return err
	})
}
