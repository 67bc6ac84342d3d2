// Package testcontrol lets an application's tests move a node's clock, fail its
// requests and empty its tables.
//
// Only the front doors follow the moved clock. Write timestamps and ballots stay
// on real time, or they would win over every later write that a driver stamps.
package testcontrol

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/measure"
)

const (
	// maxAhead keeps the clock well within what a timestamp can hold.
	maxAhead = 100 * 365 * 24 * time.Hour
	// maxFaults bounds the faults that wait for their requests.
	maxFaults = 1000
)

// Controls is the state of the controls, which several nodes may share. The zero
// value is ready to use. A production node has nil, on which the methods that
// the doors call do nothing.
type Controls struct {
	ahead   atomic.Int64
	waiting atomic.Bool // whether there are faults

	mu     sync.Mutex
	faults []Fault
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

// A Failure is how a request is made to fail.
type Failure string

// The failures. Each door answers with its protocol's own error.
const (
	Timeout  Failure = "timeout"
	Throttle Failure = "throttle"
)

// A Fault fails the next Count reads and writes of a table, before they take effect.
type Fault struct {
	Failure Failure `json:"failure"`
	Count   int     `json:"count"`
	// Table is keyspace.table, or a table's name in any keyspace, or empty for any table.
	Table string `json:"table"`
	// Only is "read", "write", or empty for both.
	Only string `json:"only"`
}

func (f *Fault) matches(kind measure.Kind, keyspace, table string) bool {
	return (f.Only == "" || f.Only == kind.String()) && (f.Table == "" || f.Table == table || f.Table == keyspace+"."+table)
}

// Inject adds a fault. A request meets the oldest that matches it.
func (c *Controls) Inject(f Fault) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case f.Failure != Timeout && f.Failure != Throttle:
		return fmt.Errorf("failure is %q or %q, not %q", Timeout, Throttle, f.Failure)
	case f.Only != "" && f.Only != measure.Read.String() && f.Only != measure.Write.String():
		return fmt.Errorf("only is %q, %q or left out, not %q", measure.Read, measure.Write, f.Only)
	case f.Count < 1:
		return errors.New("count must be at least 1")
	case len(c.faults) == maxFaults:
		return fmt.Errorf("%d faults are already waiting for requests", maxFaults)
	}
	c.faults = append(c.faults, f)
	c.waiting.Store(true)
	return nil
}

// Waiting reports whether any fault waits for a request.
func (c *Controls) Waiting() bool { return c != nil && c.waiting.Load() }

// Strike returns how a request must fail, or "" if it may run.
func (c *Controls) Strike(kind measure.Kind, keyspace, table string) Failure {
	if !c.Waiting() {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.faults, func(f Fault) bool { return f.matches(kind, keyspace, table) })
	if i < 0 {
		return ""
	}
	failure := c.faults[i].Failure
	if c.faults[i].Count--; c.faults[i].Count == 0 {
		c.faults = slices.Delete(c.faults, i, i+1)
		c.waiting.Store(len(c.faults) > 0)
	}
	return failure
}

func (c *Controls) clearFaults() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = nil
	c.waiting.Store(false)
}
