package modify

import (
	"bytes"
	"slices"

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

// transaction is a request with conditions: a compare-and-set on one partition.
type transaction struct {
	*execution
	table *schema.Table
	read  *reading

	guarded map[string]guardKind // what is asked of each row, by clustering
	tests   []test

	// The outcome of the last decision.
	seen    *partition
	applied bool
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
	query := &t.read.query
	if query.Slices = row.Coalesce(query.Slices); len(query.Slices) == 0 {
		// The first row tells a partition without static cells from none at all.
		query.Slices, query.Limit = nil, 1
	}
	err := x.env.Coordinator.CAS(x.req.Context, coordinator.CAS{
		Table: t.table.Storage, Key: first.key, Read: query,
		Serial: x.req.Serial, Commit: x.req.Consistency, Decide: t.decide,
	})
	if x.watch(first, len(x.entries)); err == nil {
		t.report(res, inBatch)
	}
	return err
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
		t.read.addColumns(bound.column)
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

func (t *transaction) decide(current row.Iterator, timestamp int64) (m row.Mutation, err error) {
	if t.seen, err = t.read.load(current); err != nil {
		return nil, err
	}
	if t.applied = t.holds(); !t.applied {
		return nil, nil
	}
	// List elements follow the order of ballots too, whatever the nodes' clocks say.
	t.positions = listPositions{tick: max(timestamp*ticksPerMicrosecond, t.env.Tick())}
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
func (t *transaction) report(res *statement.Result, inBatch bool) {
	res.Columns = []statement.Column{term.For(t.table, &schema.Column{Name: "[applied]", Type: schema.Boolean})}
	rows := t.seen.rows
	if len(rows) == 0 && t.seen.static != nil {
		rows = []*row.Row{{}}
	}
	if t.applied || len(rows) == 0 {
		res.AddRow(value.Bool(t.applied))
		return
	}
	columns := t.reportedColumns(inBatch)
	for _, column := range columns {
		res.Columns = append(res.Columns, term.For(t.table, column))
	}
	keyValues := t.table.PartitionValues(nil, t.read.query.Key)
	for _, r := range rows {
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
