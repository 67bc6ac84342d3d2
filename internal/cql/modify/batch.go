package modify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// Cassandra's limits on a batch that spans partitions. One within a partition
// costs no more than any other write of its size.
const (
	batchWarnBytes         = 5 << 10
	batchFailBytes         = 50 << 10
	unloggedWarnPartitions = 10
)

// batch is the plan of a BATCH statement, or of the protocol's message.
type batch struct {
	statement.Signature
	kind        syntax.BatchKind
	using       using
	writes      []*write
	conditional bool
}

func prepareBatch(scope *statement.Scope, s *syntax.Batch) (statement.Prepared, error) {
	if s.Using.TTL != nil {
		return nil, cqlerr.Invalid("Global TTL on the BATCH statement is not supported.")
	}
	b := &batch{kind: s.Kind}
	for _, inner := range s.Statements {
		w, err := prepareWrite(scope, inner)
		if err != nil {
			return nil, err
		}
		b.writes = append(b.writes, w)
		if !slices.Contains(b.Writes, w.table) {
			b.Writes = append(b.Writes, w.table)
		}
		if w.guard != nil {
			b.Reads = w.Reads
		}
	}
	first := &schema.Table{Keyspace: scope.Keyspace}
	if len(b.Writes) > 0 {
		first = b.Writes[0]
	}
	if len(b.Writes) == 1 {
		b.PartitionKey = b.writes[0].PartitionKey
	}
	var err error
	if b.using, err = prepareUsing(scope, first, s.Using); err != nil {
		return nil, err
	}
	return b, b.check()
}

// RunBatch runs the protocol's BATCH message: planned statements, each with its
// own values. The caller has checked their permissions.
func RunBatch(req *statement.Request, res *statement.Result, kind syntax.BatchKind, plans []statement.Prepared, values [][][]byte) error {
	b := batch{kind: kind, writes: make([]*write, len(plans))}
	for i, plan := range plans {
		var ok bool
		if b.writes[i], ok = plan.(*write); !ok {
			return errNotAWrite
		}
	}
	if err := b.check(); err != nil {
		return err
	}
	return b.run(req, res, values)
}

// check refuses statements that cannot share a batch, and notes whether any has IF.
func (b *batch) check() error {
	var counters, others, timed, manyTables bool
	for _, w := range b.writes {
		counter := w.table.IsCounter()
		counters, others = counters || counter, others || !counter
		timed = timed || w.using.timestampTerm != nil
		manyTables = manyTables || w.table.ID != b.writes[0].table.ID
		b.conditional = b.conditional || w.guard != nil
	}
	switch batchTimed := b.using.timestampTerm != nil; {
	case batchTimed && b.conditional:
		return cqlerr.Invalid("Cannot provide custom timestamp for conditional BATCH")
	case batchTimed && b.kind == syntax.CounterBatch:
		return cqlerr.Invalid("Cannot provide custom timestamp for counter BATCH")
	case batchTimed && timed:
		return cqlerr.Invalid("Timestamp must be set either on BATCH or individual statements")
	case batchTimed && counters:
		return cqlerr.Invalid("Cannot provide custom timestamp for a BATCH containing counters")
	case b.kind == syntax.CounterBatch && others:
		return cqlerr.Invalid("Cannot include non-counter statement in a counter batch")
	case counters && others:
		return cqlerr.Invalid("Counter and non-counter mutations cannot exist in the same batch")
	case b.kind == syntax.LoggedBatch && counters:
		return cqlerr.Invalid("Cannot include a counter statement in a logged batch")
	case b.conditional && manyTables:
		return cqlerr.Invalid("Batch with conditions cannot span multiple tables")
	case b.conditional && slices.ContainsFunc(b.writes, func(w *write) bool { return w.clause.KeyIn() }):
		return cqlerr.Invalid("Batch with conditions cannot span multiple partitions (you cannot use IN in the partition key)")
	}
	return nil
}

func (b *batch) Execute(req *statement.Request, res *statement.Result) error {
	return b.run(req, res, nil)
}

// run takes each statement's values from values, or if that is nil from the request.
func (b *batch) run(req *statement.Request, res *statement.Result, values [][][]byte) error {
	timestamp, err := b.using.timestamp(req, req.Timestamp)
	if err != nil || len(b.writes) == 0 {
		return err
	}
	x := newExecution(b.writes[0].env, req)
	defer x.release()
	defer x.use(req.Values)
	for i, w := range b.writes {
		if values != nil {
			x.use(values[i])
		}
		if err := x.bind(w, timestamp); err != nil {
			return err
		}
	}
	if b.conditional {
		return x.writeIf(res, true)
	}
	if err := x.buildAll(); err != nil {
		return err
	}
	if err := b.checkSize(x); err != nil {
		return err
	}
	return x.send(b.kind == syntax.LoggedBatch)
}

func (b *batch) checkSize(x *execution) error {
	if len(x.mutations) <= 1 {
		return nil
	}
	var size int
	for _, update := range x.updates {
		size += len(update.Entries)
	}
	if size > batchFailBytes {
		return cqlerr.Invalid("Batch too large")
	}
	if size > batchWarnBytes {
		x.req.Warn("Batch for %s is of size %s, exceeding specified threshold of %s by %s.",
			b.tableNames(), kibibytes(size), kibibytes(batchWarnBytes), kibibytes(size-batchWarnBytes))
	}
	if b.kind == syntax.UnloggedBatch && len(x.mutations) > unloggedWarnPartitions {
		x.req.Warn("Unlogged batch covering %d partitions detected against table %s. "+
			"You should use a logged batch for atomicity, or asynchronous writes for performance.", len(x.mutations), b.tableNames())
	}
	return nil
}

func (b *batch) tableNames() string {
	var names []string
	for _, w := range b.writes {
		names = append(names, w.table.String())
	}
	slices.Sort(names)
	return "[" + strings.Join(slices.Compact(names), ", ") + "]"
}

func kibibytes(n int) string { return fmt.Sprintf("%.3fKiB", float64(n)/(1<<10)) }
