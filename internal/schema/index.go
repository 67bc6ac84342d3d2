package schema

import (
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// IndexTarget is the part of a column's value that an index covers.
type IndexTarget uint8

// The targets of an index.
const (
	IndexWhole   IndexTarget = iota // a simple value, or FULL of a frozen collection
	IndexValues                     // the elements of a list or set, or the values of a map
	IndexKeys                       // the keys of a map
	IndexEntries                    // the key and value pairs of a map
)

// Index is a secondary index on one column. Each node indexes the rows that it holds.
type Index struct {
	Name string `json:"name"`
	// Storage addresses the index's entries. TRUNCATE replaces it along with the table's.
	Storage row.TableID  `json:"storage"`
	Column  row.ColumnID `json:"column"`
	Target  IndexTarget  `json:"target"`
	// Class is what followed USING: a name of the storage-attached index, or empty for a plain one.
	Class string `json:"class,omitzero"`
	// Options holds WITH OPTIONS as written: similarity_function, case_sensitive, normalize, ascii.
	Options map[string]string `json:"options,omitzero"`
}

// StorageAttached reports whether the index was created USING 'sai', which lets queries use it for
// ranges and nearest neighbours as well as for equality.
func (x *Index) StorageAttached() bool { return x.Class != "" }

// Index returns the table's index with this name, or nil.
func (t *Table) Index(name string) *Index {
	for _, x := range t.Indexes {
		if x.Name == name {
			return x
		}
	}
	return nil
}

// AllIndexes returns the table's indexes, with the derived one.
func (t *Table) AllIndexes() []*Index {
	if t.Derived == nil {
		return t.Indexes
	}
	return append(slices.Clip(t.Indexes), t.Derived)
}

// entriesOf describes the node-local table that holds an index's entries.
func (t *Table) entriesOf(x *Index) *Table {
	entries := NewTable(x.Storage, t.Keyspace, t.Name+"."+x.Name)
	entries.Local = true
	entries.Options.GCGraceSeconds = 0
	entries.Options.Compression = t.Options.Compression
	return entries
}
