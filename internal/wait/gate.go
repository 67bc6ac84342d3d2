package wait

import "github.com/anillodb/anillo/internal/stripe"

// A Gate guards a section that many run at once, so that another can find an instant at which
// nobody is inside. Those who pass an open gate write to no memory that they share. The zero value is open.
type Gate struct {
	inside  stripe.Holders
	opened  Broadcast // for those outside
	changed Broadcast // for Drain
}

// Enter waits until the gate is open. The caller is then inside until it calls Exit.
func (g *Gate) Enter() {
	for !g.inside.Join() {
		g.changed.Notify()
		g.opened.await(g.isOpen)
	}
}

// Exit leaves the section.
func (g *Gate) Exit() {
	if g.inside.Leave() {
		g.changed.Notify()
	}
}

// Shut keeps newcomers out until each Shut has had its Open.
func (g *Gate) Shut() { g.inside.Bar() }

// Open undoes one Shut.
func (g *Gate) Open() {
	g.inside.Unbar()
	g.opened.Notify()
	g.changed.Notify()
}

func (g *Gate) isOpen() bool { return !g.inside.Barred() }

// Drain waits until nobody is inside a shut gate, or until it has been opened again.
func (g *Gate) Drain() {
	g.changed.await(func() bool { return g.inside.Empty() || g.isOpen() })
}

// Pause runs f while nobody is inside.
func (g *Gate) Pause(f func()) {
	g.Shut()
	defer g.Open()
	g.Drain()
	f()
}
