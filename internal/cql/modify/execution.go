package modify

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxRowWrites bounds the rows that one request writes, which IN multiplies.
const maxRowWrites = 1 << 20

// maxPooledBytes keeps a huge request's buffers from living on in the pool.
const maxPooledBytes = 1 << 20

// partBytes is what a request holds for each partition of each statement, up to its replicas.
const partBytes = 512

// execution is the state of one request. Its buffers are reused.
type execution struct {
	env *statement.Env
	editor

	parts     []part
	rowWrites int
	// kept covers the parts, and the entries of the updates so far.
	kept   budget.Claim
	keys   []row.Key
	rows   []where.Row
	slices []row.Slice

	entries   []byte
	updates   []row.Update
	mutations []row.Mutation

	// watched holds the clustering values that isCurrent decodes.
	watched struct {
		values [][]byte
		buf    []byte
	}
}

// part is what one bound statement writes in one partition.
type part struct {
	*write
	key            row.Key
	rows           []where.Row
	slices         []row.Slice
	values         [][]byte // the statement's variables
	timestamp, ttl int64
}

var executions = sync.Pool{New: func() any { return new(execution) }}

func newExecution(env *statement.Env, req *statement.Request) *execution {
	x := executions.Get().(*execution)
	x.env, x.req, x.positions = env, req, listPositions{env: env}
	x.kept, x.building = req.Memory.Claim(), req.Memory.Claim()
	return x
}

func (x *execution) release() {
	if x.kept.Bytes()+x.building.Bytes() > maxPooledBytes {
		return
	}
	x.Reset()
	x.env, x.req, x.lists, x.rowWrites, x.incremented, x.wroteNull = nil, nil, nil, 0, false, false
	x.parts, x.keys, x.rows, x.slices = emptied(x.parts), emptied(x.keys), emptied(x.rows), emptied(x.slices)
	x.entries, x.updates, x.mutations = x.entries[:0], emptied(x.updates), emptied(x.mutations)
	executions.Put(x)
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

// bind adds the parts of a statement whose variables are the request's values.
func (x *execution) bind(w *write, timestamp int64) (err error) {
	req := x.req
	p := part{write: w, values: req.Values}
	if p.timestamp, err = w.using.timestamp(req, timestamp); err != nil {
		return err
	}
	if p.ttl, err = w.using.ttl(req, w.table); err != nil {
		return err
	}
	if w.json != nil {
		if p.values, err = w.json.values(req, w.table); err != nil {
			return err
		}
	}
	if err := x.locate(&p); err != nil {
		return err
	}
	if x.rowWrites += len(x.keys) * max(len(p.rows)+len(p.slices), 1); x.rowWrites > maxRowWrites {
		return cqlerr.Invalid("The request writes more than %d rows; split it", maxRowWrites)
	}
	if err := x.kept.Add(partBytes * len(x.keys)); err != nil {
		return err
	}
	for _, p.key = range x.keys {
		x.parts = append(x.parts, p)
	}
	return nil
}

// use makes values the request's variables, and returns the ones it had.
func (x *execution) use(values [][]byte) (previous [][]byte) {
	previous, x.req.Values = x.req.Values, values
	return previous
}

// locate finds a statement's rows or slices, and leaves its partitions in x.keys.
func (x *execution) locate(p *part) (err error) {
	defer x.use(x.use(p.values))
	if x.keys, err = p.clause.Keys(x.req, x.keys[:0]); err != nil {
		return err
	}
	switch rows, sliced := len(x.rows), len(x.slices); p.target {
	case namedRows:
		if x.rows, err = p.clause.Rows(x.req, x.rows); err == nil {
			p.rows = x.rows[rows:]
		}
	case rowSlices:
		if x.slices, err = p.clause.Slices(x.req, x.slices); err == nil {
			p.slices = x.slices[sliced:]
		}
	case staticRow, wholePartition:
	}
	return err
}

// comparePartitions brings together the parts of one partition, and the
// partitions that have the same replicas and key, which make one mutation.
func comparePartitions(a, b part) int {
	return cmp.Or(cmp.Compare(a.table.Keyspace, b.table.Keyspace), bytes.Compare(a.key, b.key), cmp.Compare(a.table.Name, b.table.Name))
}

// buildAll makes the request's mutations, reading where a list operation needs it.
func (x *execution) buildAll() error {
	slices.SortStableFunc(x.parts, comparePartitions)
	x.updates = slices.Grow(x.updates, len(x.parts)) // mutations point into it
	var previous *part
	for rest := x.parts; len(rest) > 0; {
		n := 1
		for n < len(rest) && comparePartitions(rest[0], rest[n]) == 0 {
			n++
		}
		parts := rest[:n]
		rest = rest[n:]
		update, err := x.readAndBuild(parts)
		if err != nil {
			return err
		}
		if len(update.Entries) == 0 {
			continue
		}
		if len(rest) > 0 {
			if err := x.keep(&update); err != nil {
				return err
			}
		}
		x.watch(&parts[0], len(update.Entries), 0)
		x.updates = append(x.updates, update)
		if last := len(x.mutations) - 1; last >= 0 && previous.table.Keyspace == parts[0].table.Keyspace && bytes.Equal(previous.key, update.Key) {
			x.mutations[last] = x.mutations[last][:len(x.mutations[last])+1]
		} else {
			x.mutations = append(x.mutations, x.updates[len(x.updates)-1:])
		}
		previous = &parts[0]
	}
	return nil
}

func (x *execution) readAndBuild(parts []part) (row.Update, error) {
	claim := x.req.Memory.Claim()
	defer claim.Release()
	stored, err := x.readLists(parts, &claim)
	if err != nil {
		return row.Update{}, err
	}
	return x.build(parts, stored)
}

// keep makes an update outlast the building of the next. The partitions of an IN list
// usually get the same entries, and share one copy of them.
func (x *execution) keep(update *row.Update) error {
	if last := len(x.updates) - 1; last >= 0 && bytes.Equal(x.updates[last].Entries, update.Entries) {
		update.Entries = x.updates[last].Entries
		return nil
	}
	if err := x.kept.Add(len(update.Entries)); err != nil {
		return err
	}
	update.Entries = bytes.Clone(update.Entries)
	return nil
}

// build makes the update of one partition, which is valid until the next is built.
func (x *execution) build(parts []part, stored *partition) (update row.Update, err error) {
	x.Reset()
	x.wroteNull = false
	x.buildBytes = 0
	x.positions.nextPartition()
	defer x.use(x.req.Values)
	for i := range parts {
		x.use(parts[i].values)
		if err := x.apply(&parts[i], stored); err != nil {
			return update, err
		}
	}
	x.entries = x.AppendEntries(x.entries[:0])
	update = row.Update{Table: parts[0].table.Storage, Key: parts[0].key, Entries: slices.Clip(x.entries)}
	return update, checkIndexedValues(parts[0].table, update.Entries)
}

// apply adds one statement's changes to the partition being built.
func (e *editor) apply(p *part, stored *partition) (err error) {
	e.timestamp, e.ttl = p.timestamp, p.ttl
	switch p.target {
	case wholePartition:
		e.DeletePartition(e.deletion())
	case rowSlices:
		for _, s := range p.slices {
			if err := e.makeRoom(1, len(s.Start)+len(s.End)); err != nil {
				return err
			}
			e.DeleteRange(s, e.deletion())
		}
	case staticRow:
		err = e.applyStatic(p, stored)
	case namedRows:
		for i := 0; i < len(p.rows) && err == nil; i++ {
			err = e.applyRow(p, p.rows[i], stored)
		}
	}
	return err
}

// applyRow also applies the static operations, which Cassandra repeats for each row.
func (e *editor) applyRow(p *part, r where.Row, stored *partition) error {
	if err := e.makeRoom(1, len(r.Clustering)+len(r.Spelling)); err != nil {
		return err
	}
	e.Row(r.Clustering)
	if p.deletesRows {
		e.DeleteRow(e.deletion())
		return nil
	}
	if r.Spelling != nil {
		e.Spelling(r.Spelling)
	}
	if p.marksRows {
		e.Marker(e.timestamp, e.ttl, e.req.Now)
	}
	if err := e.edit(p.regular, r.Clustering, stored); err != nil || len(p.static) == 0 {
		return err
	}
	return e.applyStatic(p, stored)
}

func (e *editor) applyStatic(p *part, stored *partition) error {
	e.Row(row.Static)
	return e.edit(p.static, row.Static, stored)
}

// send hands the mutations to the coordinator.
func (x *execution) send(logged bool) error {
	c, ctx, level := x.env.Coordinator, x.req.Context, x.req.Consistency
	switch {
	case len(x.mutations) == 0:
		return nil
	case x.incremented:
		x.req.Wrote = coordinator.WriteCounter
		return x.increment()
	case len(x.mutations) == 1:
		x.req.Wrote = coordinator.WriteSimple
		return c.Write(ctx, level, x.mutations[0])
	case logged:
		x.req.Wrote = coordinator.WriteBatch
	default:
		x.req.Wrote = coordinator.WriteUnloggedBatch
	}
	return c.Batch(ctx, level, x.mutations, logged)
}

// increment updates counters a partition at a time.
func (x *execution) increment() error {
	for applied, update := range x.updates {
		err := x.env.Coordinator.Increment(x.req.Context, x.req.Consistency, update)
		switch {
		case err == nil:
		case applied == 0, errors.Is(err, storage.ErrNoTable): // the server knows what went with a table
			return err
		default:
			return partlyApplied(err, x.req.Consistency)
		}
	}
	return nil
}

// partlyApplied returns the error of a counter request that failed after some of its partitions
// were counted. A refusal would have the driver send it again.
func partlyApplied(err error, level coordinator.Consistency) error {
	if _, failed := errors.AsType[*coordinator.Failure](err); failed {
		return err
	}
	return &cqlerr.Error{
		Code: cqlerr.CodeWriteTimeout, Consistency: uint16(level), Required: 1, WriteType: string(coordinator.WriteCounter),
		Message: "Some of the request's counters were updated, and then: " + err.Error(),
	}
}
