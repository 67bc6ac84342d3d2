package wait

import "sync/atomic"

// A Gate guards a section that many run at once, so that another can find an instant at which
// nobody is inside. Passing an open gate costs two atomic additions. The zero value is open.
type Gate struct {
	state   atomic.Int64 // those inside, plus oneShut for each Shut not yet undone
	changed Broadcast
}

const oneShut = 1 << 40

func isOpen(state int64) bool  { return state < oneShut }
func isEmpty(state int64) bool { return state%oneShut == 0 }

// Enter waits until the gate is open. The caller is then inside until it calls Exit.
func (g *Gate) Enter() {
	for !isOpen(g.state.Add(1)) {
		g.Exit()
		g.await(isOpen)
	}
}

// Exit leaves the section.
func (g *Gate) Exit() {
	state := g.state.Add(-1)
	if !isOpen(state) && isEmpty(state) {
		g.changed.Notify()
	}
}

// Shut keeps newcomers out until each Shut has had its Open.
func (g *Gate) Shut() { g.state.Add(oneShut) }

// Open undoes one Shut.
func (g *Gate) Open() {
	g.state.Add(-oneShut)
	g.changed.Notify()
}

// Drain waits until nobody is inside a shut gate, or until it has been opened again.
func (g *Gate) Drain() {
	g.await(func(state int64) bool { return isEmpty(state) || isOpen(state) })
}

// Pause runs f while nobody is inside.
func (g *Gate) Pause(f func()) {
	g.Shut()
	defer g.Open()
	g.Drain()
	f()
}

func (g *Gate) await(done func(state int64) bool) {
	for {
		changed := g.changed.Next()
		if done(g.state.Load()) {
			return
		}
		<-changed
	}
}
