package modify

import (
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// checkIndexedValues refuses a value that is too large for a plain index in Cassandra, where it
// would be a key. Ours could take it, but an application would then fail only once it moved there.
func checkIndexedValues(table *schema.Table, entries []byte) error {
	if len(entries) < schema.MaxKeySize {
		return nil
	}
	for _, index := range table.Indexes {
		if index.StorageAttached() {
			continue
		}
		column := table.ColumnByID(index.Column)
		for e, rest := new(row.Entry), entries; len(rest) > 0; {
			rest = e.Decode(rest)
			if size := indexedSize(index, column.Type, e); size >= schema.MaxKeySize {
				return cqlerr.Invalid("Cannot index value of size %d for index %s on %s(%s) (maximum allowed size=%d)",
					size, index.Name, table, column.Name, schema.MaxKeySize)
			}
		}
	}
	return nil
}

// indexedSize returns the size of what an entry gives an index on a column of type t.
func indexedSize(index *schema.Index, t *schema.Type, e *row.Entry) int {
	if kind := e.Kind(); kind != row.RowEntry && kind != row.ElementEntry {
		return 0
	}
	_, cells := row.DecodeBody(e.Body)
	for c := (row.Cell{}); cells.Next(&c); {
		switch {
		case c.Column != index.Column || c.Kind == row.Tombstone:
			continue
		case len(e.Path) == 0 || t.Kind == schema.KindList:
			return len(c.Value)
		}
		switch key, value, _ := t.Element(nil, e.ElementKey(), c.Value); {
		case index.Target == schema.IndexEntries:
			return len(key) + len(value)
		case index.Target == schema.IndexKeys || t.Kind == schema.KindSet:
			return len(key)
		default:
			return len(value)
		}
	}
	return 0
}
