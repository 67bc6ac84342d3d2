// Package clock gives a node a time that no single wrong wall clock can move.
//
// A node with peers does not read its wall clock for the time. It counts monotonic time from its
// latest comparison with them, at which it took its own wall clock if that was near the median of
// all, and the median if not. So a jump changes nothing before the peers have had their say.
package clock

import (
	"slices"
	"sync/atomic"
	"time"
)

// MaxSkew is how far a wall clock may be from the median and still be right.
const MaxSkew = 3 * time.Second

// A Reading is what a node tells its peers of its time.
type Reading struct {
	Wall, Now time.Time
	Checked   bool
}

// A Sample is a peer's reading, and the instant at which it was probably taken, by time.Now.
type Sample struct {
	Reading
	At time.Time
}

// Status is the outcome of the latest comparison.
type Status struct {
	// Checked means that the node's time has been borne out by a peer, or that it has none to ask.
	Checked bool
	// Skew is how far the wall clock is ahead of the cluster's time.
	Skew time.Duration
}

// Wrong reports whether the wall clock is too far from the others.
func (s Status) Wrong() bool { return s.Skew.Abs() > MaxSkew }

// Clock is safe for concurrent use, except that calls of Compare and Trust must not overlap.
type Clock struct {
	wall   func() time.Time
	anchor atomic.Pointer[anchor]
}

// An anchor says that the time was now at the instant at. With a zero now, the time is the wall clock's.
type anchor struct {
	Status
	now, at time.Time
}

// New returns a clock that follows wall, unchecked.
func New(wall func() time.Time) *Clock {
	c := &Clock{wall: wall}
	c.anchor.Store(new(anchor))
	return c
}

// Trust makes the clock follow the wall clock, as that of a node which has no peer to ask must.
func (c *Clock) Trust() { c.anchor.Store(&anchor{Status: Status{Checked: true}}) }

// Now returns the node's time.
func (c *Clock) Now() time.Time {
	a := c.anchor.Load()
	if a.now.IsZero() {
		return c.wall()
	}
	return a.now.Add(time.Since(a.at))
}

// Status returns the outcome of the latest comparison.
func (c *Clock) Status() Status { return c.anchor.Load().Status }

// Read returns what to tell a peer.
func (c *Clock) Read() Reading { return Reading{c.wall(), c.Now(), c.Status().Checked} }

// Compare sets the clock by recent samples of some of the peers, in a cluster of so many members.
func (c *Clock) Compare(samples []Sample, members int) {
	at, wall := time.Now(), c.wall().Round(0)
	own, checked := c.Now().Round(0), c.Status().Checked
	walls := []time.Time{wall}
	for _, s := range samples {
		walls = append(walls, s.Wall.Add(at.Sub(s.At)))
	}
	median, votes := medianOf(walls, own)
	agreed := votes >= 2 && votes > len(walls)/2
	// A time that has been checked is overruled only by most of the whole cluster.
	overruled := !checked || near(median, own) || votes > members/2
	vouching := slices.IndexFunc(samples, func(s Sample) bool { return s.Checked })

	next := &anchor{Status: Status{Checked: true}, at: at}
	switch {
	case agreed && overruled:
		next.now, next.Skew = median, wall.Sub(median)
		if !next.Wrong() {
			next.now = wall
		}
	case checked:
		next.now, next.Skew = own, wall.Sub(own)
	case vouching >= 0:
		next.now = samples[vouching].Now.Add(at.Sub(samples[vouching].At))
		next.Skew = wall.Sub(next.now)
	default:
		// Nothing tells who is right, so any peer that differs puts this clock in doubt.
		next.Checked = false
		for _, other := range walls {
			if !near(wall, other) {
				next.Skew = wall.Sub(other)
			}
		}
	}
	c.anchor.Store(next)
}

// medianOf returns the median time, or of two the one nearer own, and how many of the times are near it.
func medianOf(times []time.Time, own time.Time) (median time.Time, votes int) {
	slices.SortFunc(times, time.Time.Compare)
	median = times[len(times)/2]
	if lower := times[(len(times)-1)/2]; lower.Sub(own).Abs() < median.Sub(own).Abs() {
		median = lower
	}
	for _, t := range times {
		if near(t, median) {
			votes++
		}
	}
	return median, votes
}

func near(a, b time.Time) bool { return a.Sub(b).Abs() <= MaxSkew }
