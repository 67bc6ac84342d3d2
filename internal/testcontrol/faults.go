package testcontrol

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/measure"
)

// maxFaults bounds the faults that wait for their requests.
const maxFaults = 1000

// A faultQueue holds the faults that wait for their requests, oldest first.
type faultQueue struct {
	waiting atomic.Bool // whether there are any

	mu   sync.Mutex
	list []Fault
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
	Scope
}

func (f *Fault) matches(kind measure.Kind, keyspace, table string) bool {
	return f.Covers(keyspace) && (f.Only == "" || f.Only == kind.String()) && (f.Table == "" || f.Table == table || f.Table == keyspace+"."+table)
}

// Inject adds a fault. A request meets the oldest that matches it.
func (c *Controls) Inject(f Fault) error {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	switch {
	case f.Failure != Timeout && f.Failure != Throttle:
		return fmt.Errorf("failure is %q or %q, not %q", Timeout, Throttle, f.Failure)
	case f.Only != "" && f.Only != measure.Read.String() && f.Only != measure.Write.String():
		return fmt.Errorf("only is %q, %q or left out, not %q", measure.Read, measure.Write, f.Only)
	case f.Count < 1:
		return errors.New("count must be at least 1")
	case len(c.faults.list) == maxFaults:
		return fmt.Errorf("%d faults are already waiting for requests", maxFaults)
	}
	c.faults.list = append(c.faults.list, f)
	c.faults.waiting.Store(true)
	return nil
}

// Waiting reports whether any fault waits for a request.
func (c *Controls) Waiting() bool { return c != nil && c.faults.waiting.Load() }

// Strike returns how a request must fail, or "" if it may run.
func (c *Controls) Strike(kind measure.Kind, keyspace, table string) Failure {
	if !c.Waiting() {
		return ""
	}
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	i := slices.IndexFunc(c.faults.list, func(f Fault) bool { return f.matches(kind, keyspace, table) })
	if i < 0 {
		return ""
	}
	failure := c.faults.list[i].Failure
	if c.faults.list[i].Count--; c.faults.list[i].Count == 0 {
		c.faults.list = slices.Delete(c.faults.list, i, i+1)
		c.faults.waiting.Store(len(c.faults.list) > 0)
	}
	return failure
}

// ClearFaults cancels the faults that were injected for a scope, or all of them for the zero scope.
func (c *Controls) ClearFaults(scope Scope) {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	c.faults.list = slices.DeleteFunc(c.faults.list, func(f Fault) bool { return scope.Includes(f.Scope) })
	c.faults.waiting.Store(len(c.faults.list) > 0)
}
