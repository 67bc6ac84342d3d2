// Package admission decides which requests an overloaded front door refuses or holds back.
// It judges by time and by count; package budget does so by memory.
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

// An Instant is a reading of a shedder's clock.
type Instant time.Duration

// A Shedder refuses requests while the node has more work than its cores can do. It judges by
// waiting time, which unlike a count of requests does not depend on what each one costs.
// It is safe for concurrent use.
type Shedder struct {
	epoch time.Time
	yield func() // returns once the goroutines that are runnable now have had a turn

	probing             atomic.Bool
	probeStart          atomic.Int64
	probeTook           atomic.Int64 // by the last probe that ended
	firstLate, lastLate atomic.Int64
}

// NewShedder returns a shedder that admits everything.
func NewShedder() *Shedder { return &Shedder{epoch: time.Now().Add(-calm), yield: runtime.Gosched} }

// Now reads the clock.
func (s *Shedder) Now() Instant { return Instant(time.Since(s.epoch)) }

// Admits reports whether to run a request that was read from the network at arrived.
// Zero stands for now.
func (s *Shedder) Admits(arrived Instant) bool {
	now := s.Now()
	if s.runnableFor(now) < maxRunnable && (arrived == 0 || time.Duration(now-arrived) < maxQueued) {
		return true
	}
	if since(now, s.lastLate.Swap(int64(now))) >= calm {
		s.firstLate.Store(int64(now))
	}
	return since(now, s.firstLate.Load()) < patience
}

// Measure is for a caller that holds requests back instead of refusing them. It returns how long one
// has waited since it arrived, and whether the cores are behind.
func (s *Shedder) Measure(arrived Instant) (waited time.Duration, busy bool) {
	now := s.Now()
	return time.Duration(now - arrived), s.runnableFor(now) >= maxRunnable
}

func since(now Instant, then int64) time.Duration { return time.Duration(int64(now) - then) }

// runnableFor returns how long a goroutine waits for a core.
func (s *Shedder) runnableFor(now Instant) time.Duration {
	probing := s.probing.Load()
	age, took := since(now, s.probeStart.Load()), time.Duration(s.probeTook.Load())
	if probing {
		return max(age, took)
	}
	if age >= probeInterval && s.probeStart.CompareAndSwap(int64(now)-int64(age), int64(now)) {
		s.probing.Store(true)
		go s.probe()
	}
	return 0
}

// probe queues for a core, again and again for as long as that is slow.
func (s *Shedder) probe() {
	for took := maxRunnable; took >= maxRunnable; {
		s.yield()
		now := s.Now()
		took = since(now, s.probeStart.Swap(int64(now)))
		s.probeTook.Store(int64(took))
	}
	s.probing.Store(false)
}
