package storage

import (
	"sync"
	"sync/atomic"
)

// A turn is a lock that may be held across I/O: unlike with a mutex, a goroutine
// that waits for it counts as idle under testing/synctest.
type turn chan struct{}

func (t turn) take()  { t <- struct{}{} }
func (t turn) yield() { <-t }

// A signal wakes one goroutine. Raising it never blocks.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A gate lets a flush find an instant at which no write is between the log and
// its memtable. Passing an open gate costs two atomic additions.
type gate struct {
	state   atomic.Int64 // the writers inside, plus gateShut
	mu      sync.Mutex
	changed sync.Cond
}

const gateShut = 1 << 40

func (g *gate) enter() {
	for g.state.Add(1) >= gateShut {
		g.exit()
		g.mu.Lock()
		for g.state.Load() >= gateShut {
			g.changed.Wait()
		}
		g.mu.Unlock()
	}
}

func (g *gate) exit() {
	if g.state.Add(-1) == gateShut {
		g.mu.Lock()
		g.changed.Broadcast()
		g.mu.Unlock()
	}
}

// pause runs f while no writer is inside. Only one goroutine may pause at a time.
func (g *gate) pause(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.state.Add(gateShut); g.state.Load() != gateShut; {
		g.changed.Wait()
	}
	f()
	g.state.Add(-gateShut)
	g.changed.Broadcast()
}
