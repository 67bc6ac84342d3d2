package admission

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minCrowd is how many requests may always be running.
	minCrowd = 128
	// rateWindow is the time over which the rate of requests that end is measured.
	rateWindow = 250 * time.Millisecond
)

// A Crowd bounds the requests that are running to as many as have lately ended in a second.
// Those that wait for a lock or a disk need no core meanwhile, so a Gate does not see them.
// The zero value is ready to use, and it is safe for concurrent use.
type Crowd struct {
	running, ended atomic.Int64

	mu                   sync.Mutex
	windowStart, crowded time.Time
	endedBefore, room    int64
}

// Enter reports whether a request may run. If so, the caller must call Exit.
func (c *Crowd) Enter() bool {
	if running := c.running.Add(1); running > minCrowd && running > c.measure() {
		c.running.Add(-1)
		return false
	}
	return true
}

// Exit ends a request.
func (c *Crowd) Exit() {
	c.running.Add(-1)
	c.ended.Add(1)
}

// measure returns how many requests there is room for. A crowd that has only just
// gathered has no bound: nothing is known yet of how fast it will leave.
func (c *Crowd) measure() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, ended := time.Now(), c.ended.Load()
	if window := now.Sub(c.windowStart); now.Sub(c.crowded) > rateWindow {
		c.windowStart, c.endedBefore, c.room = now, ended, math.MaxInt64
	} else if window >= rateWindow {
		c.windowStart, c.endedBefore, c.room = now, ended, (ended-c.endedBefore)*int64(maxQueued)/int64(window)
	}
	c.crowded = now
	return c.room
}
