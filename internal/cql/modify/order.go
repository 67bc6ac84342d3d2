package modify

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/row"
)

// errNarrowRead ends a decision that needs to see all that it would overwrite.
var errNarrowRead = errors.New("the read does not cover the write")

// A footprint is what a conditional write overwrites in its partition.
type footprint struct {
	slices   []row.Slice
	columns  map[row.ColumnID]bool
	extended map[row.ColumnID]bool // the lists that it appends or prepends to
	// Whether it deletes rows, or the whole partition, with all their columns.
	deletesRows, deletesStatic bool
}

func footprintOf(parts []part) footprint {
	f := footprint{columns: map[row.ColumnID]bool{}, extended: map[row.ColumnID]bool{}}
	for i := range parts {
		p := &parts[i]
		for _, op := range slices.Concat(p.static, p.regular) {
			f.columns[op.column.ID] = true
			if op.extends {
				f.extended[op.column.ID] = true
			}
		}
		if p.marksRows {
			f.columns[row.Marker] = true
		}
		if p.deletesRows {
			f.deletesRows = true
		}
		if p.target == wholePartition {
			f.deletesStatic = true
			f.slices = append(f.slices, row.Whole)
		}
		f.slices = append(f.slices, p.slices...)
		for _, named := range p.rows {
			f.slices = append(f.slices, row.RowSlice(named.Clustering))
		}
	}
	return f
}

// predecessors passes on the entries of a read, and notes what a write to them must come after.
type predecessors struct {
	row.Iterator
	*footprint
	newest   int64 // of the cells and tombstones that the write can collide with
	lastTick int64 // of the positions in the lists that it extends
}

func (f *footprint) observe(current row.Iterator) *predecessors {
	return &predecessors{Iterator: current, footprint: f, newest: math.MinInt64}
}

func (p *predecessors) Next() *row.Entry {
	e := p.Iterator.Next()
	if e == nil {
		return nil
	}
	switch kind := e.Kind(); {
	case kind == row.PartitionEntry:
		d, _ := row.CutDeletion(e.Body)
		p.noteDeletion(d)
	case !row.IsHead(e.Clustering) && len(p.slices) == 0: // only the static row is written
	case kind == row.BoundaryEntry:
		p.noteDeletion(row.DecodeBoundary(e.Body).After)
	default:
		p.noteCells(e)
	}
	return e
}

func (p *predecessors) noteDeletion(d row.Deletion) {
	if d.Exists() {
		p.newest = max(p.newest, d.Timestamp)
	}
}

func (p *predecessors) noteCells(e *row.Entry) {
	header, cells := row.DecodeBody(e.Body)
	p.noteDeletion(header.Deletion)
	deleted := p.deletesRows
	if row.IsHead(e.Clustering) {
		deleted = p.deletesStatic
	}
	for c := (row.Cell{}); cells.Next(&c); {
		if deleted || p.columns[c.Column] {
			p.newest = max(p.newest, c.Timestamp)
		}
		if len(e.Path) > 0 && p.extended[c.Column] {
			p.lastTick = max(p.lastTick, tickOf(e.ElementKey()))
		}
	}
}

// farAhead reports whether a ballot is too far in the future to stamp cells with: they would
// outlive the plain writes and deletes that follow.
func farAhead(ballot int64, now time.Time) bool {
	return ballot > now.Add(statement.MaxClockLead).UnixMicro()
}

// timestamp returns the earliest time from now on that orders a write after its predecessors.
// The ballot is the latest, since no earlier conditional write has reached it.
func (p *predecessors) timestamp(ballot int64, now time.Time) int64 {
	if p.newest >= ballot {
		return ballot
	}
	return min(ballot, max(now.UnixMicro(), p.newest+1))
}
