package testcontrol

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/row"
)

// maxFaults bounds the faults that wait for their requests.
const maxFaults = 1000

// A faultQueue holds the faults that wait for their requests, oldest first.
type faultQueue struct {
	waiting atomic.Bool // whether there are any

	mu   sync.Mutex
	list []*waitingFault
}

type waitingFault struct {
	Fault
	copy   *Copy // of the failures that read one
	struck int   // under the queue's lock
}

// An Access is what a request, or a member of a batch or transaction, does to a table.
type Access struct {
	Kind            measure.Kind
	Keyspace, Table string
	// Eventual is the storage that an eventually consistent read reads, and zero for any other access.
	Eventual row.TableID
}

func (f *waitingFault) matches(a Access) bool {
	switch {
	case f.Only != "" && f.Only != a.Kind.String():
		return false
	case f.Failure == TimeoutApplied && a.Kind != measure.Write:
		return false
	case f.copy != nil:
		return f.copy.Has(a.Eventual)
	}
	return f.names(a.Keyspace, a.Table)
}

func (q *faultQueue) add(f *waitingFault) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.list) == maxFaults {
		return Refusef("%d faults are already waiting for requests", maxFaults)
	}
	copied := f.copy.size()
	for _, other := range q.list {
		copied += other.copy.size()
	}
	if copied > maxCopiedBytes {
		return errTooMuchToCopy
	}
	q.list = append(q.list, f)
	q.waiting.Store(true)
	return nil
}

// oldest returns the first fault that is one of these failures and matches any of the accesses, or nil.
func (q *faultQueue) oldest(accesses []Access, failures ...Failure) *waitingFault {
	for _, f := range q.list {
		if slices.Contains(failures, f.Failure) && slices.ContainsFunc(accesses, f.matches) {
			return f
		}
	}
	return nil
}

func (q *faultQueue) spend(f *waitingFault) {
	f.struck++
	q.remove(func(f *waitingFault) bool { return f.struck == f.Count })
}

func (q *faultQueue) remove(gone func(*waitingFault) bool) {
	q.list = slices.DeleteFunc(q.list, gone)
	q.waiting.Store(len(q.list) > 0)
}

// Waiting reports whether any fault waits for a request.
func (c *Controls) Waiting() bool { return c != nil && c.faults.waiting.Load() }

// A Hit is the fault that a request has met. The zero value is none.
type Hit struct {
	Failure Failure
	Copy    *Copy // what to read, for StaleRead and IndexLag
	fault   *waitingFault
}

// Matches reports whether the fault is about one of the request's accesses.
func (h Hit) Matches(a Access) bool { return h.fault != nil && h.fault.matches(a) }

// Strike returns the oldest fault that matches a request and is among the failures that can happen
// to it. That counts as one of the fault's requests, except that TimeoutApplied waits for Applied.
func (c *Controls) Strike(accesses []Access, possible []Failure) Hit {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	f := c.faults.oldest(accesses, possible...)
	if f == nil {
		return Hit{}
	}
	if f.Failure != TimeoutApplied {
		c.faults.spend(f)
	}
	return Hit{Failure: f.Failure, Copy: f.copy, fault: f}
}

// Applied is told that a request has made its write, and reports whether it must now time out.
func (c *Controls) Applied(h Hit) bool {
	if h.Failure != TimeoutApplied {
		return false
	}
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	if !slices.Contains(c.faults.list, h.fault) {
		return false // other requests have used it up meanwhile
	}
	c.faults.spend(h.fault)
	return true
}

// Delay returns how long a request's reply must be held back, whatever else it meets.
func (c *Controls) Delay(accesses []Access) time.Duration {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	f := c.faults.oldest(accesses, Latency)
	if f == nil {
		return 0
	}
	c.faults.spend(f)
	return time.Duration(f.Delay)
}

// A Progress is a fault that has requests still to strike.
type Progress struct {
	Fault
	Struck int `json:"struck"`
}

// Faults returns the waiting faults that were injected for a scope, or all of them for the zero scope.
func (c *Controls) Faults(scope Scope) []Progress {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	found := []Progress{}
	for _, f := range c.faults.list {
		if scope.Includes(f.Scope) {
			found = append(found, Progress{Fault: f.Fault, Struck: f.struck})
		}
	}
	return found
}

// ClearFaults cancels the faults that Faults would return.
func (c *Controls) ClearFaults(scope Scope) {
	c.faults.mu.Lock()
	defer c.faults.mu.Unlock()
	c.faults.remove(func(f *waitingFault) bool { return scope.Includes(f.Scope) })
}
