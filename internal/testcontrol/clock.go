package testcontrol

import (
	"maps"
	"time"
)

// maxAhead keeps the clock well within what a timestamp can hold.
const maxAhead = 100 * 365 * 24 * time.Hour

// A Clock says how far each keyspace's time is ahead of the real one. It never changes.
//
// Only the front doors follow it. Write timestamps and ballots stay on real time, or they would win
// over every later write that a driver stamps. So does storage, which therefore purges nothing early.
type Clock struct {
	all time.Duration
	own map[string]time.Duration // of the keyspaces for which all does not hold
}

// ahead returns a keyspace's offset.
func (c *Clock) ahead(keyspace string) time.Duration {
	if ahead, ok := c.own[keyspace]; ok {
		return ahead
	}
	return c.all
}

// Clock returns the clock as it stands.
func (c *Controls) Clock() Clock {
	if c != nil {
		if clock := c.clock.Load(); clock != nil {
			return *clock
		}
	}
	return Clock{}
}

// Ahead returns how far a keyspace's clock has been moved. The empty name stands for the whole node.
func (c *Controls) Ahead(keyspace string) time.Duration {
	clock := c.Clock()
	return clock.ahead(keyspace)
}

// Now reads the clock of a scope; of one with two keyspaces, that of the CQL keyspace.
func (c *Controls) Now(scope Scope) time.Time {
	if scope.All() {
		return time.Now().Add(c.Ahead(""))
	}
	return time.Now().Add(c.Ahead(scope.Keyspaces()[0]))
}

// Advance moves the clock of a scope forward.
func (c *Controls) Advance(scope Scope, by time.Duration) error {
	c.moving.Lock()
	defer c.moving.Unlock()
	was := c.Clock()
	next := was.with(scope, func(keyspace string) time.Duration { return was.ahead(keyspace) + by })
	if by < 0 || by > maxAhead || next.furthest() > maxAhead {
		return Refusef("the clock moves only forward, and by at most 100 years in all, not by %v", by)
	}
	c.clock.Store(next)
	return nil
}

// SetClock puts the clock of a scope where another has it. The zero Clock is real time.
func (c *Controls) SetClock(scope Scope, to Clock) {
	c.moving.Lock()
	defer c.moving.Unlock()
	if scope.All() {
		c.clock.Store(&to)
		return
	}
	was := c.Clock()
	c.clock.Store(was.with(scope, to.ahead))
}

// with returns a clock in which each keyspace of a scope has a new offset. The empty name stands for all others.
func (c *Clock) with(scope Scope, offset func(keyspace string) time.Duration) *Clock {
	next := &Clock{all: c.all, own: map[string]time.Duration{}}
	maps.Copy(next.own, c.own)
	if scope.All() {
		next.all = offset("")
		for keyspace := range c.own {
			next.own[keyspace] = offset(keyspace)
		}
	}
	for _, keyspace := range scope.Keyspaces() {
		next.own[keyspace] = offset(keyspace)
	}
	maps.DeleteFunc(next.own, func(_ string, ahead time.Duration) bool { return ahead == next.all })
	return next
}

func (c *Clock) furthest() time.Duration {
	furthest := c.all
	for _, ahead := range c.own {
		furthest = max(furthest, ahead)
	}
	return furthest
}
