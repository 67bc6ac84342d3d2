package index

import (
	"slices"
	"sync"
	"time"
)

// clock hands out rising stamps for postings, and knows which are still being written.
type clock struct {
	now func() time.Time

	mu      sync.Mutex
	last    int64
	writing []int64 // ascending
}

// begin returns a new stamp, which the caller passes to end once its write is visible or has failed.
func (c *clock) begin() int64 {
	now := c.now().UnixMicro()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, now)
	c.writing = append(c.writing, c.last)
	return c.last
}

func (c *clock) end(stamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, _ := slices.BinarySearch(c.writing, stamp)
	c.writing = slices.Delete(c.writing, i, i+1)
}

// horizon returns a stamp below which every write has ended, and none will begin.
func (c *clock) horizon() int64 {
	now := c.now().UnixMicro()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last = max(c.last, now); len(c.writing) > 0 {
		return c.writing[0]
	}
	return c.last + 1
}

// pass makes later stamps higher than one from an earlier run, whatever the time is now.
func (c *clock) pass(stamp int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last, stamp)
}
