// Package admission decides which requests an overloaded front door refuses or holds back.
//
// A refused request has not begun, so a client may always send it again. A
// request that is let in pays for one reading of the clock and a few atomic operations.
package admission

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A request is late if it has waited for maxQueued behind others on its connection,
	// or if goroutines are waiting for maxRunnable before they get a core.
	maxQueued   = time.Second
	maxRunnable = 500 * time.Millisecond
	// Late requests are refused once they have kept coming for patience, with no gap as long
	// as calm. A burst, or a pause of the whole process, therefore costs no errors.
	patience = time.Second
	calm     = 2 * time.Second
	// probeInterval is how often the wait for a core is measured while requests arrive.
	probeInterval = 100 * time.Millisecond
)

// An Instant is a reading of a gate's clock.
type Instant time.Duration

// A Gate refuses requests while the node has more work than its cores can do. It judges by
// waiting time, which unlike a count of requests does not depend on what each one costs.
// It is safe for concurrent use.
type Gate struct {
	epoch time.Time
	yield func() // returns once the goroutines that are runnable now have had a turn

	probing             atomic.Bool
	probeStart          atomic.Int64
	probeTook           atomic.Int64 // by the last probe that ended
	firstLate, lastLate atomic.Int64
}

// NewGate returns an open gate.
func NewGate() *Gate { return &Gate{epoch: time.Now().Add(-calm), yield: runtime.Gosched} }

// Now reads the clock.
func (g *Gate) Now() Instant { return Instant(time.Since(g.epoch)) }

// Admits reports whether to run a request that was read from the network at arrived.
// Zero stands for now.
func (g *Gate) Admits(arrived Instant) bool {
	now := g.Now()
	if g.runnableFor(now) < maxRunnable && (arrived == 0 || time.Duration(now-arrived) < maxQueued) {
		return true
	}
	if since(now, g.lastLate.Swap(int64(now))) >= calm {
		g.firstLate.Store(int64(now))
	}
	return since(now, g.firstLate.Load()) < patience
}

// Measure is for a caller that holds requests back instead of refusing them. It returns how long one
// has waited since it arrived, and whether the cores are behind.
func (g *Gate) Measure(arrived Instant) (waited time.Duration, busy bool) {
	now := g.Now()
	return time.Duration(now - arrived), g.runnableFor(now) >= maxRunnable
}

func since(now Instant, then int64) time.Duration { return time.Duration(int64(now) - then) }

// runnableFor returns how long a goroutine waits for a core.
func (g *Gate) runnableFor(now Instant) time.Duration {
	probing := g.probing.Load()
	age, took := since(now, g.probeStart.Load()), time.Duration(g.probeTook.Load())
	if probing {
		return max(age, took)
	}
	if age >= probeInterval && g.probeStart.CompareAndSwap(int64(now)-int64(age), int64(now)) {
		g.probing.Store(true)
		go g.probe()
	}
	return 0
}

// probe queues for a core, again and again for as long as that is slow.
func (g *Gate) probe() {
	for took := maxRunnable; took >= maxRunnable; {
		g.yield()
		now := g.Now()
		took = since(now, g.probeStart.Swap(int64(now)))
		g.probeTook.Store(int64(took))
	}
	g.probing.Store(false)
}
