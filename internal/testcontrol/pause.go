package testcontrol

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/wait"
)

// MaxPause is when a pause ends by itself, in case the node that asked for it has gone.
const MaxPause = 30 * time.Second

// A writeGate holds back the writes to keyspaces that are being copied. One write may take several
// steps, such as the items of a transaction or an item and its index, and a copy must have all or none.
type writeGate struct {
	mu      sync.Mutex
	running map[string]int // by keyspace
	pauses  map[uuid.UUID]pause
	drained wait.Broadcast
	resumed wait.Broadcast
}

type pause struct {
	scope Scope
	lapse *time.Timer
}

// BeginWrite waits until a keyspace is not paused. If it succeeds, EndWrite must follow.
func (c *Controls) BeginWrite(ctx context.Context, keyspace string) error {
	if c == nil || c.writes.enter(keyspace) {
		return nil
	}
	return c.writes.resumed.Await(ctx, func() bool { return c.writes.enter(keyspace) })
}

func (g *writeGate) enter(keyspace string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, p := range g.pauses {
		if p.scope.Covers(keyspace) {
			return false
		}
	}
	if g.running == nil {
		g.running = map[string]int{}
	}
	g.running[keyspace]++
	return true
}

// EndWrite ends what BeginWrite began.
func (c *Controls) EndWrite(keyspace string) {
	if c != nil {
		c.writes.exit(keyspace)
	}
}

func (g *writeGate) exit(keyspace string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running[keyspace]--
	if g.running[keyspace] == 0 {
		delete(g.running, keyspace)
		g.drained.Notify()
	}
}

// Pause holds back the writes to a scope until Resume, and waits for those that are running.
// Nodes that share the controls may each call it with the same id.
func (c *Controls) Pause(ctx context.Context, id uuid.UUID, scope Scope) error {
	g := &c.writes
	g.mu.Lock()
	if g.pauses == nil {
		g.pauses = map[uuid.UUID]pause{}
	}
	if _, known := g.pauses[id]; !known {
		g.pauses[id] = pause{scope, time.AfterFunc(MaxPause, func() { c.Resume(id) })}
	}
	g.mu.Unlock()
	return g.drained.Await(ctx, func() bool { return g.idle(scope) })
}

func (g *writeGate) idle(scope Scope) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for keyspace := range g.running {
		if scope.Covers(keyspace) {
			return false
		}
	}
	return true
}

// Resume ends a pause, unless it has ended.
func (c *Controls) Resume(id uuid.UUID) {
	g := &c.writes
	g.mu.Lock()
	defer g.mu.Unlock()
	if p, known := g.pauses[id]; known {
		p.lapse.Stop()
		delete(g.pauses, id)
		g.resumed.Notify()
	}
}
