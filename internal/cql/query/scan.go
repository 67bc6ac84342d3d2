package query

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tracing"
)

const (
	// rowsPerYield is how many rows a scan looks at before it lets the connection's
	// other requests go ahead, and between checks that it is still wanted.
	rowsPerYield = 512
	// rowsPerStretch is how many rows an aggregate or a sort looks at before the
	// tombstone limits count afresh, as they would for each page of a plain scan.
	rowsPerStretch = 10 * rowsPerYield
)

// read runs x.query and passes on its rows, until they end or the page does.
func (x *execution) read() error {
	if x.done {
		return nil
	}
	if err := x.yieldPeriodically(); err != nil {
		return err
	}
	source, err := x.open()
	if err != nil {
		return err
	}
	defer source.Close()
	return x.readFrom(source)
}

func (x *execution) readFrom(source row.Iterator) error {
	p := x.plan
	x.liveRows = 0
	x.reader.Reset(source, row.ReadOptions{
		Reverse: p.reverse, Now: x.req.Now, MaxTombstones: p.env.TombstoneFail,
		Dropped: p.dropped, Unfrozen: p.unfrozen, Wanted: x.wanted, Claim: &x.rowClaim,
	})
	for scratch := len(x.req.Scratch); !x.done; x.req.Scratch = x.req.Scratch[:scratch] {
		key := x.reader.NextPartition()
		if key == nil {
			break
		}
		x.key = append(x.key[:0], key...)
		if err := x.readPartition(); err != nil {
			return err
		}
	}
	return x.report()
}

func (x *execution) open() (row.Iterator, error) {
	p, q := x.plan, &x.query
	if p.virtual {
		return p.env.Virtual.Read(x.req, p.table, q)
	}
	if x.req.Stale != nil {
		return x.req.Stale(q), nil
	}
	x.hintLimit(q)
	return p.env.Coordinator.Read(x.req.Context, x.req.Consistency, q)
}

// hintLimit tells replicas how many rows the page still needs, where that is known.
func (x *execution) hintLimit(q *row.Query) {
	wanted := min(x.limit, x.pageEnd) - x.returned
	if q.Key != nil {
		wanted = min(wanted, x.partitionLimit)
	}
	q.Limit = 0
	if !x.plan.aggregates && (len(x.filters) == 0 || q.Lookup != nil) && wanted < unlimited-x.returned {
		q.Limit = wanted
	}
}

func (x *execution) readPartition() error {
	x.static, x.row, x.inPartition = x.reader.Static(), nil, 0
	x.keyValues = x.plan.table.PartitionValues(x.keyValues[:0], x.key)
	if err := x.yieldPeriodically(); err != nil || !x.passes(true) {
		return err
	}
	hasRows := x.from.key != nil && bytes.Equal(x.key, x.from.key)
	if hasRows {
		x.inPartition = x.from.inPartition
	}
	// One sign of life is all that DISTINCT needs of a partition.
	if !x.plan.distinct || x.static == nil {
		found, err := x.readRows()
		if err != nil {
			return err
		}
		hasRows = hasRows || found
	}
	x.row = nil
	if !hasRows && x.static != nil && x.plan.staticRows {
		if err := x.take(); err != nil {
			return err
		}
	}
	if x.plan.grouping != nil && x.group.open {
		return x.emitGroup(nil)
	}
	return nil
}

func (x *execution) readRows() (found bool, err error) {
	p, req := x.plan, x.req
	for scratch := len(req.Scratch); !x.partitionDone(); req.Scratch = req.Scratch[:scratch] {
		x.row = x.reader.Next()
		if x.row == nil {
			break
		}
		x.liveRows++
		if p.readsClustering {
			x.clusteringValues, req.Scratch = p.table.ClusteringValues(x.clusteringValues[:0], req.Scratch, x.row.Clustering, x.row.Spelling)
		}
		found = true
		err = x.yieldPeriodically()
		if err == nil && x.passes(false) {
			err = x.take()
		}
		if err != nil || p.distinct {
			break
		}
	}
	return found, err
}

func (x *execution) partitionDone() bool { return x.done || x.inPartition >= x.partitionLimit }

func (x *execution) yieldPeriodically() error {
	x.scanned++
	if x.scanned%rowsPerYield != 0 {
		return nil
	}
	if x.scanned%rowsPerStretch == 0 && (x.group != nil || x.sorter != nil) && x.reader.Tombstones <= x.plan.env.TombstoneFail {
		x.reader.Tombstones = 0
	}
	inline.Leave(x.req.Context)
	return x.req.Context.Err()
}

// passes applies the filters on the partition's own columns, or else those on the row's.
func (x *execution) passes(partition bool) bool {
	for i := range x.filters {
		if f := &x.filters[i]; f.Column.OfPartition() == partition && !f.Matches(x.value(f.Column)) {
			return false
		}
	}
	return true
}

// take passes on the current row, which matches.
func (x *execution) take() (err error) {
	for i, in := range x.plan.selection.inputs {
		switch {
		case in.metadata != nil:
			if x.inputs[i], err = in.metadata.read(x.req, in.column, x.holder(in.column), x.paths); err != nil {
				return err
			}
		case in.column != nil:
			x.inputs[i] = x.value(in.column)
		default:
			x.inputs[i] = nil
		}
	}
	if x.group != nil {
		return x.groupRow()
	}
	return x.emit(x.clustering())
}

// clustering returns that of the current row, or nil if it is the static row alone.
func (x *execution) clustering() []byte {
	if x.row == nil {
		return nil
	}
	return x.row.Clustering
}

// holder returns the row that has a column, which may be nil.
func (x *execution) holder(c *schema.Column) *row.Row {
	if c.Kind == schema.StaticColumn {
		return x.static
	}
	return x.row
}

func (x *execution) value(c *schema.Column) []byte {
	r := x.holder(c)
	switch {
	case c.Kind == schema.PartitionKeyColumn:
		return x.keyValues[c.Position]
	case r == nil:
		return nil
	case c.Kind == schema.ClusteringColumn:
		return x.clusteringValues[c.Position]
	default:
		return term.ColumnValue(x.req, c, r)
	}
}

// wants reports whether the plan reads an element of an unfrozen column.
func (x *execution) wants(column row.ColumnID, path []byte, _ int) bool {
	for i := range x.paths {
		if x.paths[i].contains(column, path) {
			return true
		}
	}
	return x.plan.selection.whole[column]
}

// report returns the fault that ended a read, or else warns of its tombstones.
func (x *execution) report() error {
	const advice = "Deleted and expired cells are read until compaction purges them, after gc_grace_seconds. " +
		"The usual causes are a table used as a queue, and writes of null"
	env, tombstones := x.plan.env, x.reader.Tombstones
	err := x.reader.Err()
	switch {
	case errors.Is(err, row.ErrTooManyTombstones):
		return &cqlerr.Error{
			Code: cqlerr.CodeReadFailure, Consistency: uint16(x.req.Consistency), Required: 1,
			Failed: []netip.Addr{x.req.Address.Addr()},
			Message: fmt.Sprintf("Operation failed - READ_TOO_MANY_TOMBSTONES: scanned over %d tombstones in %s; query aborted. %s",
				env.TombstoneFail, x.place(), advice),
		}
	case err != nil:
		return err
	case env.TombstoneWarn > 0 && tombstones > env.TombstoneWarn && !x.warned:
		x.warned = true
		x.req.Warn("Read %d live rows and %d tombstone cells in %s. %s", x.liveRows, tombstones, x.place(), advice)
	}
	if trace := tracing.From(x.req.Context); trace != nil {
		trace.Add("Read %d live rows and %d tombstone cells", x.liveRows, tombstones)
	}
	return nil
}

// place names the table and the partition that was read last.
func (x *execution) place() string {
	const maxValueLength = 100
	values := make([]string, len(x.keyValues))
	for i, c := range x.plan.table.PartitionKey {
		values[i] = fmt.Sprintf("%s = %.*s", c.Name, maxValueLength, value.Literal(c.Type, x.keyValues[i]))
	}
	return fmt.Sprintf("table %s, at the partition where %s", x.plan.table, strings.Join(values, " and "))
}
