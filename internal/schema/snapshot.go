package schema

import (
	"iter"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/persistent"
	"github.com/anillodb/anillo/internal/row"
)

// Snapshot is the whole schema at one moment. The zero value is the empty schema.
type Snapshot struct {
	// Version counts the changes applied, so it is the same on every node that has applied them.
	Version uint64

	keyspaces persistent.Map[string, *Keyspace]
	stored    persistent.Map[row.TableID, *Table]
	typesAt   uint64 // the latest Version that may have changed a user type
}

// Keyspace returns the keyspace with this name, or nil.
func (s *Snapshot) Keyspace(name string) *Keyspace { return s.keyspaces.Get(name) }

// Keyspaces returns every keyspace, in order of name.
func (s *Snapshot) Keyspaces() []*Keyspace { return sortedValues(s.keyspaces) }

// Table returns the table with this name, or nil.
func (s *Snapshot) Table(keyspace, name string) *Table {
	if k := s.keyspaces.Get(keyspace); k != nil {
		return k.Tables.Get(name)
	}
	return nil
}

// Tables returns every table, in order of keyspace and name.
func (s *Snapshot) Tables() []*Table {
	var tables []*Table
	for _, k := range s.Keyspaces() {
		tables = append(tables, k.SortedTables()...)
	}
	return tables
}

// Type returns the user type with this name, unfrozen, or nil.
func (s *Snapshot) Type(keyspace, name string) *Type {
	if k := s.keyspaces.Get(keyspace); k != nil {
		return k.Types.Get(name)
	}
	return nil
}

// Stored returns the table whose data has this storage id, or nil if that data was dropped or
// truncated. For an index's id it returns the node-local table of the index's entries.
func (s *Snapshot) Stored(id row.TableID) *Table { return s.stored.Get(id) }

// StoredUpdates removes from m the updates of tables that have been dropped or truncated, and the
// malformed ones that an earlier release may have accepted.
func (s *Snapshot) StoredUpdates(m row.Mutation) row.Mutation {
	return slices.DeleteFunc(m, func(u row.Update) bool { return s.Stored(u.Table) == nil || u.Validate(false) != nil })
}

// StoredTables returns all that storage must hold, in no order: every table, and a table for each index.
func (s *Snapshot) StoredTables() []*Table {
	return slices.AppendSeq(make([]*Table, 0, s.stored.Len()), s.stored.Values())
}

// StoredSince yields, in no order, the old and the new version of each stored table that is not as
// in old. One that is created or dropped has nil for the other. The cost follows the difference.
func (s *Snapshot) StoredSince(old *Snapshot) iter.Seq2[*Table, *Table] {
	return s.stored.Since(old.stored)
}

// KeyspacesSince is StoredSince for keyspaces. One differs if any of its tables or types does.
func (s *Snapshot) KeyspacesSince(old *Snapshot) iter.Seq2[*Keyspace, *Keyspace] {
	return s.keyspaces.Since(old.keyspaces)
}

// Keeps reports whether these tables of an earlier version, and all user types, are as they were then.
func (s *Snapshot) Keeps(version uint64, tables []*Table) bool {
	return s.typesAt <= version && !slices.ContainsFunc(tables, func(t *Table) bool { return s.Stored(t.Storage) != t })
}

// savedSnapshot is a snapshot as JSON: the change that builds it from nothing.
type savedSnapshot struct {
	Version uint64 `json:"version"`
	Change
}

// MarshalJSON writes the snapshot. Equal snapshots give equal bytes.
func (s *Snapshot) MarshalJSON() ([]byte, error) {
	saved := savedSnapshot{Version: s.Version, Change: Change{Keyspaces: s.Keyspaces(), Tables: s.Tables()}}
	for _, k := range saved.Keyspaces {
		saved.Types = append(saved.Types, k.SortedTypes()...)
	}
	return json.Marshal(saved)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	var saved savedSnapshot
	if err := codec.UnmarshalStrict(data, &saved); err != nil {
		return err
	}
	built, err := new(Snapshot).Apply(&saved.Change)
	if err != nil {
		return err
	}
	*s = *built
	s.Version = saved.Version
	s.typesAt = saved.Version
	return nil
}
