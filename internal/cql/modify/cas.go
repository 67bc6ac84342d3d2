package modify

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// ticksPerMicrosecond converts a write timestamp to the time of a list position.
const ticksPerMicrosecond = 10

// spareElementBytes is how much of the collections that no condition needs is loaded all the same, so
// that a write which is not applied can show them without reading again.
const spareElementBytes = 64 << 10

// transaction is a request with conditions: a compare-and-set on one partition.
type transaction struct {
	*execution
	table *schema.Table
	read  *reading

	guarded map[string]guardKind // what is asked of each row, by clustering
	tests   []test

	written footprint
	// Whether the read covers all that is written, and whether it ends with the first live row.
	wide, firstRowOnly bool

	// The outcome of the last decision.
	seen      *partition
	seenClaim budget.Claim
	applied   bool
}

// writeIf writes the request's parts if all their conditions hold.
func (x *execution) writeIf(res *statement.Result, inBatch bool) error {
	if len(x.parts) == 0 {
		return cqlerr.Invalid("A conditional write must name a partition")
	}
	first := &x.parts[0]
	t := &transaction{execution: x, table: first.table, read: x.newReading(first), guarded: map[string]guardKind{}}
	for i := range x.parts {
		if !bytes.Equal(x.parts[i].key, first.key) {
			return cqlerr.Invalid("Batch with conditions cannot span multiple partitions")
		}
		if err := t.add(&x.parts[i]); err != nil {
			return err
		}
	}
	t.read.query.Slices = row.Coalesce(t.read.query.Slices)
	t.written = footprintOf(x.parts)
	t.wide = x.env.BallotsAhead.Load()
	t.seenClaim = x.req.Memory.Claim()
	err := t.run()
	if err == nil && t.widenForReport(inBatch) {
		err = t.run()
	}
	x.watch(first, len(x.entries), GuardTraits(first.table, len(x.parts)))
	if err != nil {
		return err
	}
	if t.applied {
		x.req.Wrote = coordinator.WriteCAS
	}
	return t.report(res, inBatch)
}

func (t *transaction) run() error {
	err := t.runOnce()
	if errors.Is(err, errNarrowRead) {
		t.wide = true
		err = t.runOnce()
	}
	return err
}

// widenForReport reports whether the write was not applied, and must show a collection that has
// not been loaded whole. It then asks for all that is shown.
func (t *transaction) widenForReport(inBatch bool) bool {
	if t.applied || len(t.read.skipped) == 0 {
		return false
	}
	columns := t.reportedColumns(inBatch)
	if !slices.ContainsFunc(columns, func(c *schema.Column) bool { return t.read.skipped[c.ID] }) {
		return false
	}
	for _, column := range columns {
		if t.read.columns[column.ID] {
			t.read.addElements(column, nil)
		}
	}
	return true
}

// lastRow returns the one row that is read, if none of its elements is tested, shown or written after.
func (t *transaction) lastRow() []byte {
	if len(t.guarded) != 1 || len(t.read.query.Slices) != 1 || len(t.read.elements) > 0 || t.wide || len(t.written.extended) > 0 {
		return nil
	}
	for clustering, kind := range t.guarded {
		if kind != ifNotExists && !row.IsHead([]byte(clustering)) {
			return []byte(clustering)
		}
	}
	return nil
}

func (t *transaction) runOnce() error {
	t.read.spare = spareElementBytes
	t.read.last = t.lastRow()
	query := t.read.query
	if t.wide {
		query.Slices = row.Coalesce(slices.Concat(query.Slices, t.written.slices))
	} else if len(t.written.extended) > 0 {
		query.Slices = row.Coalesce(slices.Concat(query.Slices, extendedRows(t.parts)))
	}
	t.firstRowOnly = len(query.Slices) == 0
	if t.firstRowOnly {
		// The first row tells a partition without static cells from none at all.
		query.Slices, query.Limit = nil, 1
	}
	return t.env.Coordinator.CAS(t.req.Context, coordinator.CAS{
		Table: query.Table, Key: query.Key, Read: &query, AllTombstones: t.wide,
		Serial: t.req.Serial, Commit: t.req.Consistency, Decide: t.decide,
	})
}

// extendedRows returns the rows that have a list appended or prepended to.
func extendedRows(parts []part) (rows []row.Slice) {
	for i := range parts {
		if p := &parts[i]; slices.ContainsFunc(p.regular, func(op operation) bool { return op.extends }) {
			for _, named := range p.rows {
				rows = append(rows, row.RowSlice(named.Clustering))
			}
		}
	}
	return rows
}

// add takes in a statement's conditions, and what they and its operations read.
func (t *transaction) add(p *part) error {
	t.read.addLists(p)
	if p.target != staticRow {
		t.read.addColumns(t.table.Regular...)
	}
	if len(p.static) > 0 {
		t.read.addColumns(t.table.Static...)
	}
	if p.guard == nil {
		return nil
	}
	clustering := row.Static
	switch {
	case p.target == wholePartition: // of a table without clustering columns
		clustering = []byte{row.At}
	case p.target == namedRows && len(p.rows) == 1:
		clustering = p.rows[0].Clustering
	}
	if p.guard.kind != ifColumns {
		return t.guard(clustering, p.guard.kind)
	}
	defer t.use(t.use(p.values))
	for i := range p.guard.conditions {
		bound, err := p.guard.conditions[i].bind(t.req, clustering)
		if err != nil {
			return err
		}
		t.tests = append(t.tests, bound)
		t.read.addElements(bound.column, bound.path())
		if err := t.guard(bound.clustering, ifColumns); err != nil {
			return err
		}
	}
	return nil
}

// guard records what is asked of a row. All statements must ask the same kind of thing.
func (t *transaction) guard(clustering []byte, kind guardKind) error {
	switch earlier, ok := t.guarded[string(clustering)]; {
	case !ok && !row.IsHead(clustering):
		t.read.addRow(clustering)
	case !ok || earlier == kind:
	case earlier != ifColumns && kind != ifColumns:
		return cqlerr.Invalid("Cannot mix IF EXISTS and IF NOT EXISTS conditions for the same row")
	case earlier == ifExists || kind == ifExists:
		return cqlerr.Invalid("Cannot mix IF conditions and IF EXISTS for the same row")
	default:
		return cqlerr.Invalid("Cannot mix IF conditions and IF NOT EXISTS for the same row")
	}
	t.guarded[string(clustering)] = kind
	return nil
}

func (t *transaction) holds() bool {
	for clustering, kind := range t.guarded {
		if exists := t.seen.row([]byte(clustering)) != nil; kind != ifColumns && exists != (kind == ifExists) {
			return false
		}
	}
	return !slices.ContainsFunc(t.tests, func(c test) bool { return !c.passes(t.req, t.seen) })
}

func (t *transaction) decide(current row.Iterator, ballot int64) (m row.Mutation, err error) {
	now := t.env.Coordinator.Now()
	ahead := farAhead(ballot, now)
	if t.env.BallotsAhead.Load() != ahead {
		t.env.BallotsAhead.Store(ahead)
	}
	before := t.written.observe(current)
	t.seenClaim.Release()
	if t.seen, err = t.read.load(before, t.firstRowOnly, &t.seenClaim); err != nil {
		return nil, err
	}
	if t.applied = t.holds(); !t.applied {
		return nil, nil
	}
	timestamp := ballot
	if ahead {
		if !t.wide {
			return nil, errNarrowRead
		}
		timestamp = before.timestamp(ballot, now)
	}
	// List elements follow the order of the writes, whatever the nodes' clocks say.
	t.positions = listPositions{tick: max(timestamp*ticksPerMicrosecond, before.lastTick+1)}
	for i := range t.parts {
		p := &t.parts[i]
		p.timestamp = timestamp
		// A conditional batch may clear a partition or a range, and fill it again.
		if p.target == rowSlices || p.target == wholePartition {
			p.timestamp--
		}
	}
	update, err := t.build(t.parts, t.seen)
	if err != nil || len(update.Entries) == 0 {
		return nil, err
	}
	return row.Mutation{update}, nil
}

// report says whether the write was applied and, if not, shows the rows in its way.
func (t *transaction) report(res *statement.Result, inBatch bool) error {
	res.Columns = []statement.Column{term.For(t.table, &schema.Column{Name: "[applied]", Type: schema.Boolean})}
	rows := t.seen.rows
	if len(rows) == 0 && t.seen.static != nil {
		rows = []*row.Row{{}}
	}
	if t.applied || len(rows) == 0 {
		res.AddRow(value.Bool(t.applied))
		return nil
	}
	columns := t.reportedColumns(inBatch)
	for _, column := range columns {
		res.Columns = append(res.Columns, term.For(t.table, column))
	}
	keyValues := t.table.PartitionValues(nil, t.read.query.Key)
	for _, r := range rows {
		if err := t.req.Memory.Take(r.Size() + cmp.Or(t.seen.static, &row.Row{}).Size()); err != nil {
			return err
		}
		clusteringValues, _ := t.table.ClusteringValues(nil, nil, r.Clustering, r.Spelling)
		res.Add(value.Bool(false))
		for _, column := range columns {
			switch {
			case column.Kind == schema.PartitionKeyColumn:
				res.Add(keyValues[column.Position])
			case column.Kind == schema.ClusteringColumn && column.Position < len(clusteringValues):
				res.Add(clusteringValues[column.Position])
			case column.Kind == schema.StaticColumn:
				res.Add(term.ColumnValue(t.req, column, t.seen.static))
			default:
				res.Add(term.ColumnValue(t.req, column, r))
			}
		}
		res.EndRow()
	}
	return nil
}

// reportedColumns are the tested ones, or all if a row's existence is in question.
func (t *transaction) reportedColumns(inBatch bool) (columns []*schema.Column) {
	for _, kind := range t.guarded {
		if kind != ifColumns {
			return t.table.Columns
		}
	}
	if inBatch {
		columns = slices.Concat(t.table.PartitionKey, t.table.Clustering)
	}
	for _, tested := range t.tests {
		if !slices.Contains(columns, tested.column) {
			columns = append(columns, tested.column)
		}
	}
	return columns
}
