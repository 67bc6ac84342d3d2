package modify

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// operation is one change to one column.
type operation struct {
	column     *schema.Column
	apply      applyFunc
	key, value term.Term // a missing one is null
	field      int
	reads      bool // apply needs the stored row
	extends    bool // it appends or prepends to a list
}

// applyFunc writes an operation's cells, given its key and its value, which is not unset.
type applyFunc func(e *editor, op *operation, key, v []byte) error

// editor turns operations into the cells of one partition.
type editor struct {
	row.Builder
	req            *statement.Request
	timestamp, ttl int64
	lists          *row.Row // the row's lists so far, if an operation reads them
	positions      listPositions
	incremented    bool
	wroteNull      bool
	path           []byte
	// building covers the largest partition so far. The one in hand has come to buildBytes.
	building   budget.Claim
	buildBytes int
}

// makeRoom counts cells, and bytes in them, that are about to be written. Each is held as the builder has
// it, in the update, and as that is logged or sent.
func (e *editor) makeRoom(cells, bytes int) error {
	const cellBytes = 224
	e.buildBytes += cells*cellBytes + 2*bytes
	return e.building.Cover(e.buildBytes)
}

// cellsOf returns how many cells an operation makes of a value. Each element repeats its row's clustering.
func (op *operation) cellsOf(v []byte) int {
	if t := op.column.Type; op.key == nil && t.IsCollection() && t.MultiCell() {
		return 1 + value.Len(v)
	}
	return 1
}

// edit applies operations to the row last named to the builder.
func (e *editor) edit(ops []operation, clustering []byte, stored *partition) (err error) {
	e.lists = nil
	if anyReads(ops) {
		e.lists = &row.Row{Elements: slices.Clone(cmp.Or(stored.row(clustering), &row.Row{}).Elements)}
	}
	for i := range ops {
		op := &ops[i]
		var key, v []byte
		if op.key != nil {
			key, err = op.key.Eval(e.req)
		}
		if op.value != nil && err == nil {
			v, err = op.value.Eval(e.req)
		}
		if err != nil {
			return err
		}
		if value.IsUnset(v) {
			continue
		}
		cells := op.cellsOf(v)
		if err := e.makeRoom(cells, len(key)+len(v)+cells*len(clustering)); err != nil {
			return err
		}
		if err := op.apply(e, op, key, v); err != nil {
			return err
		}
	}
	return nil
}

func (e *editor) deletion() row.Deletion {
	return row.Deletion{Timestamp: e.timestamp, DeletedAt: e.req.Now}
}

// cell returns the cell that holds v, or a tombstone if v is null.
func (e *editor) cell(op *operation, v []byte) row.Cell {
	if v == nil {
		return row.NewTombstone(op.column.ID, e.deletion())
	}
	return row.NewCell(op.column.ID, v, e.timestamp, e.ttl, e.req.Now)
}

func setColumn(e *editor, op *operation, _, v []byte) error {
	t := op.column.Type
	e.wroteNull = e.wroteNull || v == nil && op.value != nil
	if !t.MultiCell() {
		e.Cell(e.cell(op, v))
		return nil
	}
	// The tombstone is a moment older, so that it spares the new elements.
	tombstone := e.cell(op, nil)
	tombstone.Timestamp--
	e.Cell(tombstone)
	if t.IsCollection() {
		return addToCollection(e, op, nil, v)
	}
	for p := t.Parts(v); p.Next(); {
		if p.Value != nil { // a tombstone here would beat a write of the field at the same timestamp
			e.putField(op, p.Index, p.Value)
		}
	}
	return nil
}

func deleteColumn(e *editor, op *operation, _, _ []byte) error {
	if op.column.Type.Kind == schema.KindCounter {
		e.Cell(row.NewCounterTombstone(op.column.ID, e.req.Now))
	} else {
		e.Cell(e.cell(op, nil))
	}
	return nil
}

func increment(e *editor, op *operation, _, v []byte) error {
	if len(v) == 0 {
		return cqlerr.Invalid("Invalid null value for counter increment")
	}
	e.Increment(op.column.ID, e.timestamp, schema.Int64(v))
	e.incremented = true
	return nil
}

func decrement(e *editor, op *operation, _, v []byte) error {
	switch n := schema.Int64(v); {
	case n == math.MinInt64:
		return cqlerr.Invalid("The negation of %d overflows supported counter precision (signed 8 bytes integer)", n)
	case len(v) > 0:
		v = e.req.Keep(binary.BigEndian.AppendUint64(e.req.Scratch, uint64(-n)))
	}
	return increment(e, op, nil, v)
}

func setField(e *editor, op *operation, _, v []byte) error {
	e.putField(op, op.field, v)
	return nil
}

func (e *editor) putField(op *operation, field int, v []byte) {
	e.path = schema.AppendFieldPath(e.path[:0], field)
	e.Element(e.path, e.cell(op, v))
}

// putEntry writes, or with a null value deletes, a map's entry or a set's member.
func (e *editor) putEntry(op *operation, key, v []byte) {
	t := op.column.Type
	if v != nil {
		v = t.ElementCell(key, v)
	}
	e.path = t.AppendElementPath(e.path[:0], key)
	e.Element(e.path, e.cell(op, v))
}

func addToCollection(e *editor, op *operation, _, v []byte) error {
	t := op.column.Type
	if t.Kind == schema.KindList {
		e.extendList(op, v, false)
		return nil
	}
	for p := t.Parts(v); p.Next(); {
		if key := p.Value; t.Kind == schema.KindSet {
			e.putEntry(op, key, []byte{})
		} else {
			p.Next()
			e.putEntry(op, key, p.Value)
		}
	}
	return nil
}

// setMapEntry also deletes a map's entry or a set's member, as the value is then null.
func setMapEntry(e *editor, op *operation, key, v []byte) error {
	what := "map key"
	if op.column.Type.Kind == schema.KindSet {
		what = "set element"
	}
	switch {
	case key == nil:
		return cqlerr.Invalid("Invalid null %s", what)
	case value.IsUnset(key):
		return cqlerr.Invalid("Invalid unset %s", what)
	}
	e.putEntry(op, key, v)
	return nil
}

func removeKeys(e *editor, op *operation, _, keys []byte) error {
	for p := op.value.Type().Parts(keys); p.Next(); {
		e.putEntry(op, p.Value, nil)
	}
	return nil
}
