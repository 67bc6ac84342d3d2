package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

const (
	// maxShut is the longest that a gate stays shut. It is less than a transaction has to commit.
	maxShut = 8 * time.Second
	// maxMarkAttempts is how often nodes try to mark one moment within that time.
	maxMarkAttempts = 4
)

// A Gate holds back the steps that must not fall between two nodes' snapshots.
// The zero value is open, and so is a nil one.
type Gate struct {
	mu           sync.Mutex
	changed      sync.Cond
	shut, inside int
}

// change runs edit under the lock, and has the waiters look again.
func (g *Gate) change(edit func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed.L = &g.mu
	edit()
	g.changed.Broadcast()
}

// Enter waits until the gate is open. No snapshot is marked until leave is called.
func (g *Gate) Enter() (leave func()) {
	if g == nil {
		return func() {}
	}
	g.change(func() {
		for g.shut > 0 {
			g.changed.Wait()
		}
		g.inside++
	})
	return func() { g.change(func() { g.inside-- }) }
}

// shut shuts this node's gate for a session, and waits for the steps inside.
func (s *Service) shut(ctx context.Context, session string) error {
	g := &s.Gate
	g.change(func() { g.shut++ })
	if err := s.sessions.begin(session, maxShut, g, func() { g.change(func() { g.shut-- }) }); err != nil {
		return err
	}
	g.change(func() {
		for g.inside > 0 && g.shut > 0 {
			g.changed.Wait()
		}
	})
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
		reopened := each(nodes, func(_ int, node ring.NodeID) error {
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
	return each(nodes, func(_ int, node ring.NodeID) error {
		req := req
		req.Node = node
		_, err := s.Do(ctx, req)
		return err
	})
}
