// Package testcontrol lets an application's tests move a node's clock, fail its
// requests and empty its tables.
//
// Only the front doors follow the moved clock. Write timestamps and ballots stay
// on real time, or they would win over every later write that a driver stamps.
package testcontrol

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// maxAhead keeps the clock well within what a timestamp can hold.
const maxAhead = 100 * 365 * 24 * time.Hour

// Controls is the state of the controls, which several nodes may share. The zero
// value is ready to use. A production node has nil, on which the methods that
// the doors call do nothing.
type Controls struct {
	faults faultQueue

	mu    sync.Mutex
	ahead atomic.Int64
}

// Ahead returns how far the clock has been moved.
func (c *Controls) Ahead() time.Duration {
	if c == nil {
		return 0
	}
	return time.Duration(c.ahead.Load())
}

// Now reads the moved clock.
func (c *Controls) Now() time.Time {
	if c == nil {
		return time.Now()
	}
	return time.Now().Add(c.Ahead())
}

// Advance moves the clock forward.
func (c *Controls) Advance(by time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if by < 0 || by > maxAhead-c.Ahead() {
		return fmt.Errorf("the clock moves only forward, and by at most 100 years in all, not by %v", by)
	}
	c.ahead.Add(int64(by))
	return nil
}
