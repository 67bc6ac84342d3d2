// Package clock gives a node a time that no single wrong wall clock can move.
//
// A node with peers does not read its wall clock for the time. It counts monotonic time from its
// latest comparison with them, at which it took its own wall clock if that was near the median of
// all, and the median if not. So a jump changes nothing before the peers have had their say.
package clock

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// MaxSkew is how far a wall clock may be from the median and still be right.
const MaxSkew = 3 * time.Second

// MaxGap is how far apart the times of two nodes can be.
const MaxGap = 2 * MaxSkew

const (
	// maxDrift is how far apart the clocks of a cluster that has no majority may be, for it to go on by their median.
	maxDrift = time.Minute
	// maxUnconfirmed is how long a wall clock counts as wrong while no peer says so. Monotonic time
	// stands still while a machine is suspended, so it too can be what is wrong.
	maxUnconfirmed = 30 * time.Second
)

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

// Clock is safe for concurrent use, except that the calls that set it must not overlap.
type Clock struct {
	wall   func() time.Time
	anchor atomic.Pointer[anchor]
}

// An anchor says that the time was now at the instant at. With a zero now, the time is the wall clock's.
type anchor struct {
	Status
	now, at time.Time
	// provisional means that the time passes for checked only until it can be compared.
	provisional bool
	// doubtedAt is since when the wall clock has been wrong by this node's own time alone.
	doubtedAt time.Time
}

// established reports whether the time stands against a peer that differs.
func (a *anchor) established() bool { return a.Checked && !a.provisional }

// New returns a clock that follows wall, unchecked.
func New(wall func() time.Time) *Clock {
	c := &Clock{wall: wall}
	c.anchor.Store(new(anchor))
	return c
}

// Trust makes the clock follow the wall clock, as that of a node which has no peer to ask must.
func (c *Clock) Trust() { c.anchor.Store(&anchor{Status: Status{Checked: true}}) }

// TrustForNow is Trust for a node whose peers cannot be asked yet. Its time counts for nothing in the first comparison.
func (c *Clock) TrustForNow() {
	c.anchor.Store(&anchor{Status: Status{Checked: true}, provisional: true})
}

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
func (c *Clock) Read() Reading { return Reading{c.wall(), c.Now(), c.anchor.Load().established()} }

// Compare sets the clock by recent samples of some of the peers, in a cluster of so many members.
func (c *Clock) Compare(samples []Sample, members int) {
	last := c.anchor.Load()
	at, wall, own := time.Now(), c.wall().Round(0), c.Now().Round(0)
	walls, vouched := []time.Time{wall}, []time.Time{}
	for _, s := range samples {
		walls = append(walls, s.Wall.Add(at.Sub(s.At)))
		if s.Checked {
			vouched = append(vouched, s.Now.Add(at.Sub(s.At)))
		}
	}
	slices.SortFunc(walls, time.Time.Compare)
	median := medianOf(walls)
	votes := countWithin(walls, median, MaxSkew)
	agreed := votes >= 2 && votes > len(walls)/2
	// An established time stands unless every other established one has drifted away from it.
	ownHolds := last.established() && (len(vouched) == 0 || countWithin(vouched, own, MaxSkew) > 0)

	next := &anchor{Status: Status{Checked: true}, at: at}
	switch {
	case agreed && (!ownHolds || near(median, own) || votes > members/2):
		next.follow(median, wall)
		// Of an even number, the skew is from midway between the two in the middle.
		if upper := walls[len(walls)/2]; !next.Wrong() && near(upper, median) {
			next.Skew -= upper.Sub(median) / 2
		}
	case ownHolds:
		next.now = own
		next.Skew = wall.Sub(own)
		if next.Wrong() && countWithin(walls, wall, MaxSkew) == len(walls) {
			next.doubtedAt = cmp.Or(last.doubtedAt, at)
		}
		if !next.doubtedAt.IsZero() && at.Sub(next.doubtedAt) >= maxUnconfirmed {
			next = new(anchor)
		}
	case len(vouched) > 0 && !last.established():
		next.now = vouched[0]
		next.Skew = wall.Sub(vouched[0])
	case len(walls) == members && countWithin(walls, median, maxDrift) > members/2:
		next.now = median
		next.Skew = wall.Sub(median)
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

// follow takes the wall clock's time if that is near the reference, and the reference if not.
func (a *anchor) follow(reference, wall time.Time) {
	a.now = reference
	a.Skew = wall.Sub(reference)
	if !a.Wrong() {
		a.now = wall
	}
}

// medianOf returns the middle one of sorted times, or of two the earlier, so that all nodes pick the same.
func medianOf(sorted []time.Time) time.Time { return sorted[(len(sorted)-1)/2] }

func countWithin(times []time.Time, of time.Time, limit time.Duration) (count int) {
	for _, t := range times {
		if t.Sub(of).Abs() <= limit {
			count++
		}
	}
	return count
}

func near(a, b time.Time) bool { return a.Sub(b).Abs() <= MaxSkew }
