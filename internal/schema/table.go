package schema

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	json "github.com/go-json-experiment/json/v1"
	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// ColumnKind is the part that a column plays in its table.
type ColumnKind uint8

// The kinds of column, in the order that SELECT * lists them.
const (
	PartitionKeyColumn ColumnKind = iota + 1
	ClusteringColumn
	StaticColumn
	RegularColumn
)

// String returns the kind as system_schema.columns spells it.
func (k ColumnKind) String() string {
	switch k {
	case PartitionKeyColumn:
		return "partition_key"
	case ClusteringColumn:
		return "clustering"
	case StaticColumn:
		return "static"
	default:
		return "regular"
	}
}

// Column is one column of a table.
type Column struct {
	// ID names the column in stored cells. The table assigns it, counting from 1.
	ID   row.ColumnID `json:"id"`
	Name string       `json:"name"`
	Type *Type        `json:"type"`
	Kind ColumnKind   `json:"kind"`
	// Position is the column's index in the table's list of its kind. The table assigns it.
	Position int `json:"-"`
	// Descending is set on a clustering column that sorts from high to low.
	Descending bool `json:"descending,omitzero"`
}

// OfPartition reports whether all the rows of a partition share the column's value.
func (c *Column) OfPartition() bool { return c.Kind == PartitionKeyColumn || c.Kind == StaticColumn }

// InPrimaryKey reports whether the column is a partition key or clustering column.
func (c *Column) InPrimaryKey() bool { return c.Kind <= ClusteringColumn }

// DroppedColumn remembers a column that ALTER TABLE removed.
type DroppedColumn struct {
	Column
	// At is the time of the drop, in microseconds.
	At int64 `json:"at"`
}

// Table is one version of a table's definition. To alter it, change a copy made by [Table.Clone]
// or [Table.WithColumns] and put that in a [Change].
type Table struct {
	// ID stays the same for the table's whole life.
	ID row.TableID `json:"id"`
	// Storage addresses the table's data. TRUNCATE replaces it, so older log records, hints and
	// Paxos state find no table.
	Storage  row.TableID `json:"storage"`
	Keyspace string      `json:"keyspace"`
	Name     string      `json:"name"`

	// Columns lists every column as SELECT * does: the primary key in order, then the static and
	// the regular columns, each by name. The four lists below are parts of it.
	Columns      []*Column `json:"columns"`
	PartitionKey []*Column `json:"-"`
	Clustering   []*Column `json:"-"`
	Static       []*Column `json:"-"`
	Regular      []*Column `json:"-"`
	// LastColumn is the highest column id ever given out.
	LastColumn row.ColumnID    `json:"last_column"`
	Dropped    []DroppedColumn `json:"dropped,omitzero"`

	Indexes []*Index `json:"indexes,omitzero"`
	// Derived is an index whose terms the table's front door computes, by the function that its Class
	// names. Queries do not see it. It belongs to feature level 4.
	Derived *Index  `json:"derived_index,omitzero"`
	Options Options `json:"options"`
	// Extension belongs to the front door that made the table: DynamoDB keeps its description here.
	Extension json.RawMessage `json:"extension,omitzero"`
	// Local is set on tables that each node keeps for itself: they are not replicated, repaired
	// or moved.
	Local bool `json:"-"`

	byID []*Column
}

// NewTable returns a table with default options. Key columns come in key order; only Name, Type,
// Kind and Descending need be set. Columns get the ids 1, 2, 3... in the order given.
func NewTable(id row.TableID, keyspace, name string, columns ...Column) *Table {
	t := &Table{ID: id, Storage: id, Keyspace: keyspace, Name: name, Options: DefaultOptions()}
	return t.WithColumns(columns)
}

// LocalTable describes a node-local internal table, such as the one for hints. It has no columns,
// since its owner encodes keys and cells, and no grace period.
func LocalTable(name string) *Table {
	t := NewTable(FixedID("system", name), "system", name)
	t.Local = true
	t.Options.GCGraceSeconds = 0
	return t
}

// FixedID returns the id of a built-in table, which is the same on every node.
func FixedID(keyspace, name string) row.TableID {
	return row.TableID(uuid.NewMD5(uuid.Nil, []byte(keyspace+"."+name)))
}

// Clone returns a copy whose own fields may be assigned. Slices and maps are still shared.
func (t *Table) Clone() *Table {
	clone := *t
	return &clone
}

// WithColumns returns a copy of the table that has exactly these columns. Those without an id are
// new, and get one.
func (t *Table) WithColumns(columns []Column) *Table {
	t = t.Clone()
	t.Columns = make([]*Column, len(columns))
	for i, c := range columns {
		if c.ID == 0 {
			t.LastColumn++
			c.ID = t.LastColumn
		}
		t.Columns[i] = &c
	}
	t.arrange()
	return t
}

// WithoutColumn returns a copy of the table from which c was dropped at this time, in microseconds.
func (t *Table) WithoutColumn(c *Column, at int64) *Table {
	t = t.WithColumns(slices.DeleteFunc(t.CopyColumns(), func(other Column) bool { return other.ID == c.ID }))
	t.Dropped = slices.DeleteFunc(slices.Clone(t.Dropped), func(d DroppedColumn) bool { return d.Name == c.Name })
	t.Dropped = append(t.Dropped, DroppedColumn{Column: *c, At: at})
	return t
}

// CopyColumns returns copies of the columns, to be edited and handed to [Table.WithColumns].
func (t *Table) CopyColumns() []Column {
	columns := make([]Column, len(t.Columns))
	for i, c := range t.Columns {
		columns[i] = *c
	}
	return columns
}

// arrange sorts Columns and derives everything that follows from it.
func (t *Table) arrange() {
	slices.SortStableFunc(t.Columns, func(a, b *Column) int {
		if a.Kind != b.Kind || a.InPrimaryKey() {
			return cmp.Compare(a.Kind, b.Kind)
		}
		return cmp.Compare(a.Name, b.Name)
	})
	t.byID = make([]*Column, t.LastColumn+1)
	rest := t.Columns
	take := func(kind ColumnKind) []*Column {
		n := 0
		for ; n < len(rest) && rest[n].Kind == kind; n++ {
			rest[n].Position = n
			t.byID[rest[n].ID] = rest[n]
		}
		part := rest[:n:n]
		rest = rest[n:]
		return part
	}
	t.PartitionKey = take(PartitionKeyColumn)
	t.Clustering = take(ClusteringColumn)
	t.Static = take(StaticColumn)
	t.Regular = take(RegularColumn)
}

// UnmarshalJSON reads a table and restores the fields that are derived from its columns.
func (t *Table) UnmarshalJSON(data []byte) error {
	type fields Table
	if err := codec.UnmarshalStrict(data, (*fields)(t)); err != nil {
		return err
	}
	for _, c := range t.Columns {
		if c == nil || c.Type == nil || c.ID > t.LastColumn {
			return fmt.Errorf("table %s has a malformed column", t)
		}
	}
	t.arrange()
	return nil
}

// Column returns the column with this name, or nil.
func (t *Table) Column(name string) *Column {
	for _, c := range t.Columns {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// ColumnByID returns the column with this id, or nil if it was dropped or is not known yet.
func (t *Table) ColumnByID(id row.ColumnID) *Column {
	if int(id) >= len(t.byID) {
		return nil
	}
	return t.byID[id]
}

// WasDropped reports whether a column once had this id and has it no more. Dropped cannot tell, since
// it has only the last column of each name. An id that is not known yet belongs to a later schema.
func (t *Table) WasDropped(id row.ColumnID) bool {
	return id != row.Marker && id <= t.LastColumn && t.ColumnByID(id) == nil
}

// IsCounter reports whether the columns outside the primary key are counters: all are, or none.
// A table whose counters have all been dropped still counts.
func (t *Table) IsCounter() bool {
	if n := len(t.Columns); n > 0 && t.Columns[n-1].Type.Kind == KindCounter {
		return true
	}
	return len(t.Dropped) > 0 && t.Dropped[0].Type.Kind == KindCounter
}

// Truncated returns a copy of the table with no data: it and its indexes get storage ids from newID.
func (t *Table) Truncated(newID func() row.TableID) *Table {
	t = t.Clone()
	t.Storage = newID()
	t.Indexes = slices.Clone(t.Indexes)
	for i, old := range t.Indexes {
		index := *old
		index.Storage = newID()
		t.Indexes[i] = &index
	}
	if t.Derived != nil {
		t.Derived = new(*t.Derived)
		t.Derived.Storage = newID()
	}
	return t
}

// SameDefinition reports whether two tables differ in no more than their storage ids.
func (t *Table) SameDefinition(other *Table) bool {
	none := func() row.TableID { return row.TableID{} }
	return reflect.DeepEqual(t.Truncated(none), other.Truncated(none))
}

// String returns the table's name with its keyspace.
func (t *Table) String() string { return t.Keyspace + "." + t.Name }
