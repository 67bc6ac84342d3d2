package dynamo

import (
	"cmp"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/wait"
)

// An injection is what a test has asked to go wrong with a call. It lasts through the attempts
// that the call makes, so that it counts once.
type injection struct {
	testcontrol.Hit
	accesses []testcontrol.Access // of each member
	delay    time.Duration
	drawn    bool
	// named has the tables that the call has found while a fault was waiting.
	named []testcontrol.Access
}

// The failures that can happen to each kind of request. Which of its members read and write narrows them.
var (
	// earlyFailures strike as soon as a request has named its table, and so even one that is invalid.
	earlyFailures   = []testcontrol.Failure{testcontrol.Timeout, testcontrol.Throttle}
	refusalFailures = slices.Concat(earlyFailures, []testcontrol.Failure{testcontrol.Unavailable})
	readFailures    = slices.Concat(refusalFailures, []testcontrol.Failure{testcontrol.StaleRead, testcontrol.IndexLag})
	// writeFailures are also those of a transaction, even one that only reads.
	writeFailures = slices.Concat(refusalFailures, []testcontrol.Failure{testcontrol.TimeoutApplied, testcontrol.Conflict})
	batchFailures = slices.Concat(readFailures, []testcontrol.Failure{testcontrol.TimeoutApplied})
	// A batch of statements meets some failures as a whole, and others for each statement.
	statementBatchFailures = []testcontrol.Failure{testcontrol.Unavailable, testcontrol.StaleRead, testcontrol.TimeoutApplied}
	writeStatementFailures = slices.Concat(earlyFailures, []testcontrol.Failure{testcontrol.Conflict})
)

var injectedErrors = map[testcontrol.Failure]error{
	testcontrol.Throttle:    errInjectedThrottle,
	testcontrol.Timeout:     fault.New(fault.Internal, "Operation timed out: a test control failed the request"),
	testcontrol.Conflict:    fault.New(fault.TransactionConflict, "Transaction is ongoing for the item"),
	testcontrol.Unavailable: fault.New(fault.ServiceUnavailable, "The service is unavailable: a test control refused the request"),
}

var (
	errInjectedThrottle = fault.New(fault.ThroughputExceeded,
		"The level of configured provisioned throughput for the table was exceeded: a test control refused the request")
	errAppliedTimeout = fault.New(fault.Internal, "Operation timed out: a test control withheld the reply")
)

func (c *call) readAccess(t *catalog.Table, x *catalog.Index, consistent bool) testcontrol.Access {
	a := testcontrol.Access{Kind: measure.Read, Keyspace: c.catalog.Keyspace(), Table: t.Name}
	switch {
	case consistent:
	case x != nil:
		a.Eventual = x.ID
	default:
		a.Eventual = t.ID
	}
	return a
}

// writeAccess takes the check of a condition for a read.
func (c *call) writeAccess(w *store.Write) testcontrol.Access {
	if w.Put == nil && w.Update == nil && !w.Delete {
		return c.readAccess(w.Table, nil, true)
	}
	return testcontrol.Access{Kind: measure.Write, Keyspace: c.catalog.Keyspace(), Table: w.Table.Name}
}

// strike finds what a test has asked for a call of n members. It returns the error that takes the place of running it, if any.
func (c *call) strike(possible []testcontrol.Failure, n int, member func(i int) testcontrol.Access) error {
	in := &c.injection
	if !in.drawn && c.controls.Waiting() {
		in.accesses = make([]testcontrol.Access, n)
		for i := range n {
			in.accesses[i] = member(i)
		}
		in.Hit = c.controls.Strike(in.accesses, possible)
		in.delay = c.controls.Delay(in.accesses)
	}
	in.drawn = true
	if in.Failure == "" {
		return nil
	}
	return injectedErrors[in.Failure]
}

// strikeInvalid returns the error that takes the place of refusing a request, or a statement, that has named these tables.
func (c *call) strikeInvalid(named []testcontrol.Access) error {
	if len(named) == 0 {
		return nil
	}
	return injectedErrors[c.controls.Strike(named, earlyFailures).Failure]
}

func (c *call) strikeRead(t *catalog.Table, x *catalog.Index, consistent bool) error {
	return c.strike(readFailures, 1, func(int) testcontrol.Access { return c.readAccess(t, x, consistent) })
}

// strikeBatch is strike for a request that may be processed in part, if it has several members.
func (c *call) strikeBatch(possible []testcontrol.Failure, n int, member func(i int) testcontrol.Access) error {
	if n > 1 && c.controls.Waiting() {
		possible = append(slices.Clip(possible), testcontrol.PartialBatch)
	}
	return c.strike(possible, n, member)
}

// strikeTransaction is strike for a request that a conflict cancels, naming the first action that it matches.
func (c *call) strikeTransaction(n int, action func(i int) testcontrol.Access) error {
	err := c.strike(writeFailures, n, action)
	if c.injection.Failure != testcontrol.Conflict {
		return err
	}
	errs := make([]error, n)
	errs[slices.IndexFunc(c.injection.accesses, c.injection.Matches)] = err
	return refusals(errs)
}

// leftOut returns the error of a batch's i'th member, if the batch is to be processed without it. Those
// left are the ones that the fault matches, as when their table is throttled; if that is all, the later half.
func (in *injection) leftOut(i int) error {
	if in.Failure != testcontrol.PartialBatch || !in.Matches(in.accesses[i]) {
		return nil
	}
	spared := slices.ContainsFunc(in.accesses, func(a testcontrol.Access) bool { return !in.Matches(a) })
	if !spared && 2*i < len(in.accesses) {
		return nil
	}
	return errInjectedThrottle
}

// strikeStatements gives each of a batch's statements that a test has asked to fail its error.
// An invalid one is nil, and has only the tables that it has named.
func (c *call) strikeStatements(statements []*statement, named [][]testcontrol.Access, errs []error) error {
	valid := slices.DeleteFunc(slices.Clone(statements), func(s *statement) bool { return s == nil })
	err := c.strikeBatch(statementBatchFailures, len(valid), func(n int) testcontrol.Access { return valid[n].access(c) })
	if err != nil || c.injection.accesses == nil {
		return err
	}
	for i, s := range statements {
		if s == nil {
			errs[i] = cmp.Or(c.strikeInvalid(named[i]), errs[i])
		} else {
			errs[i] = c.strikeStatement(slices.Index(valid, s))
		}
	}
	return nil
}

// strikeStatement returns the error of a batch's n'th valid statement, if it is to fail.
func (c *call) strikeStatement(n int) error {
	if err := c.injection.leftOut(n); err != nil {
		return err
	}
	access, possible := c.injection.accesses[n], earlyFailures
	if access.Kind == measure.Write {
		possible = writeStatementFailures
	}
	return injectedErrors[c.controls.Strike([]testcontrol.Access{access}, possible).Failure]
}

// applied is told that the call has made a write. It returns the timeout that a test has asked for, if any.
func (c *call) applied() error {
	if c.controls.Applied(c.injection.Hit) {
		return errAppliedTimeout
	}
	return nil
}

// writeAlone makes a write that is all of its request.
func (c *call) writeAlone(m *meter, w *store.Write) (o store.Outcome, err error) {
	if err := c.strike(writeFailures, 1, func(int) testcontrol.Access { return c.writeAccess(w) }); err != nil {
		return o, err
	}
	if o, err = m.apply(c, w); err != nil {
		return o, err
	}
	return o, c.applied()
}

// lookUp is the store's Get, unless the read is to be stale.
func (c *call) lookUp(l store.Lookup, consistent bool) (item.Stored, error) {
	if !consistent && c.injection.Copy.Has(l.Table.ID) {
		return store.Stale(c.injection.Copy.Read).Get(l, &c.memory)
	}
	return c.store.Get(c.ctx, l, consistent, &c.memory)
}

// eachItem is the store's Each, unless the read is to be stale.
func (c *call) eachItem(sel *store.Selection, visit func(item.Stored) (more bool, err error)) error {
	if c.injection.Copy != nil {
		return store.Stale(c.injection.Copy.Read).Each(c.ctx, sel, visit)
	}
	return c.store.Each(c.ctx, sel, visit)
}

// awaitDelay holds back the reply for as long as a test has asked, unless the client goes or the node stops.
func (c *call) awaitDelay() {
	if c.injection.delay > 0 {
		_ = wait.SleepOrWake(c.ctx, c.injection.delay, c.stopping) // the reply goes out in any case
	}
}
