package index

import (
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// extractor finds the terms in entries. One that is reused stops allocating.
type extractor struct {
	terms  [][]byte
	arena  []byte // holds the terms
	values [][]byte
	buf    []byte // holds decoded keys
}

// extract returns the terms of an entry's cells, other than tombstones. They are valid until the
// next call.
func (t *extractor) extract(x *index, key row.Key, e *row.Entry) [][]byte {
	t.terms, t.arena = t.terms[:0], t.arena[:0]
	if kind := e.Kind(); kind != row.RowEntry && kind != row.ElementEntry {
		return nil
	}
	_, cells := row.DecodeBody(e.Body)
	for c := (row.Cell{}); cells.Next(&c); {
		// Any cell keeps a row, and so its primary key, alive.
		if c.Kind != row.Tombstone && (c.Column == x.Column || x.column.InPrimaryKey()) {
			t.addCell(x, key, e, c.Value)
			break
		}
	}
	return t.terms
}

func (t *extractor) addCell(x *index, key row.Key, e *row.Entry, cell []byte) {
	switch typ := x.column.Type; {
	case x.derive != nil:
		if number, ok := x.derive(cell); ok {
			t.arena = appendNumber(t.arena, number)
			t.terms = append(t.terms, t.arena)
		}
	case x.column.Kind == schema.PartitionKeyColumn:
		t.values = x.table.PartitionValues(t.values[:0], key)
		t.addValue(x, t.values[x.column.Position])
	case x.column.Kind == schema.ClusteringColumn:
		t.values, t.buf = x.table.ClusteringValues(t.values[:0], t.buf[:0], e.Clustering, nil)
		if x.column.Position < len(t.values) { // the static row has none
			t.addValue(x, t.values[x.column.Position])
		}
	case len(e.Path) == 0:
		t.addValue(x, cell)
	case !typ.IsCollection(): // an element that does not belong to its column
	case typ.Kind == schema.KindList:
		t.addElement(x, nil, cell)
	default:
		var k, v []byte
		k, v, t.buf = typ.Element(t.buf[:0], e.ElementKey(), cell)
		if typ.Kind == schema.KindSet {
			v = k
		}
		t.addElement(x, k, v)
	}
}

// addValue adds the terms of a value that is stored whole.
func (t *extractor) addValue(x *index, v []byte) {
	if x.Target == schema.IndexWhole {
		t.addElement(x, nil, v)
		return
	}
	var key []byte
	for p := x.column.Type.Parts(v); p.Next(); {
		if x.column.Type.Kind == schema.KindMap && p.Index%2 == 0 {
			key = p.Value
		} else {
			t.addElement(x, key, p.Value)
		}
	}
}

func (t *extractor) addElement(x *index, key, value []byte) {
	if x.Target == schema.IndexKeys {
		value = key
	}
	start := len(t.arena)
	t.arena = x.AppendTerm(t.arena, x.column.Type, key, value)
	t.terms = append(t.terms, t.arena[start:])
}
