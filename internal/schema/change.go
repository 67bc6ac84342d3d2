package schema

import (
	"fmt"

	"github.com/anillodb/anillo/internal/row"
)

// QualifiedName names a table or a type.
type QualifiedName struct {
	Keyspace string `json:"keyspace"`
	Name     string `json:"name"`
}

// Change is one atomic step from a snapshot to the next, as the metadata log records it. It holds
// results, not statements: whoever makes it has checked it against the snapshot that it follows.
// Drops apply first. Then each definition is added, or replaces the one with its name.
type Change struct {
	DropKeyspaces []string        `json:"drop_keyspaces,omitzero"`
	DropTables    []QualifiedName `json:"drop_tables,omitzero"`
	DropTypes     []QualifiedName `json:"drop_types,omitzero"`

	// Keyspaces carry settings only: one that exists keeps its tables and types.
	Keyspaces []*Keyspace `json:"keyspaces,omitzero"`
	Types     []*Type     `json:"types,omitzero"`
	Tables    []*Table    `json:"tables,omitzero"`
}

// Empty reports whether c changes nothing.
func (c *Change) Empty() bool {
	return len(c.DropKeyspaces)+len(c.DropTables)+len(c.DropTypes)+len(c.Keyspaces)+len(c.Types)+len(c.Tables) == 0
}

// Apply returns the snapshot that follows s, at a cost that follows the change. Tables that the
// change does not name are shared, so comparing pointers tells what changed.
func (s *Snapshot) Apply(c *Change) (*Snapshot, error) {
	e := editor{next: *s, copied: map[string]*Keyspace{}}
	e.next.Version++
	if len(c.DropKeyspaces)+len(c.DropTypes)+len(c.Types) > 0 {
		e.next.typesAt = e.next.Version
	}
	for _, name := range c.DropKeyspaces {
		e.dropKeyspace(name)
	}
	for _, name := range c.DropTables {
		k := e.keyspace(name.Keyspace)
		e.forget(k, name.Name)
		k.Tables = k.Tables.Without(name.Name)
	}
	for _, name := range c.DropTypes {
		k := e.keyspace(name.Keyspace)
		k.Types = k.Types.Without(name.Name)
	}
	for _, k := range c.Keyspaces {
		e.putKeyspace(k)
	}
	for _, t := range c.Types {
		k := e.keyspace(t.Keyspace)
		k.Types = k.Types.With(t.Name, t)
	}
	for _, t := range c.Tables {
		e.putTable(t)
	}
	if e.err != nil {
		return nil, e.err
	}
	return new(e.next), nil
}

// editor builds a snapshot, copying each keyspace on first touch. Its error is sticky.
type editor struct {
	next   Snapshot
	copied map[string]*Keyspace
	err    error
}

// keyspace returns a copy of the keyspace that may be changed.
func (e *editor) keyspace(name string) *Keyspace {
	if k := e.copied[name]; k != nil {
		return k
	}
	var k Keyspace
	if old := e.next.Keyspace(name); old != nil {
		k = *old
	} else {
		e.err = fmt.Errorf("schema change names keyspace %q, which does not exist", name)
	}
	e.copied[name] = &k
	e.next.keyspaces = e.next.keyspaces.With(name, &k)
	return &k
}

func (e *editor) dropKeyspace(name string) {
	k := e.keyspace(name)
	for table := range k.Tables.Keys() {
		e.forget(k, table)
	}
	e.next.keyspaces = e.next.keyspaces.Without(name)
	delete(e.copied, name)
}

func (e *editor) putKeyspace(settings *Keyspace) {
	if e.next.Keyspace(settings.Name) == nil {
		e.next.keyspaces = e.next.keyspaces.With(settings.Name, new(Keyspace))
	}
	k := e.keyspace(settings.Name)
	contents := *k
	*k = *settings
	k.Tables, k.Types, k.indexed = contents.Tables, contents.Types, contents.indexed
}

func (e *editor) putTable(t *Table) {
	k := e.keyspace(t.Keyspace)
	e.forget(k, t.Name)
	k.Tables = k.Tables.With(t.Name, t)
	e.store(t.Storage, t)
	for _, x := range t.AllIndexes() {
		e.store(x.Storage, t.entriesOf(x))
	}
	for _, x := range t.Indexes {
		k.indexed = k.indexed.With(x.Name, t)
	}
}

func (e *editor) store(id row.TableID, t *Table) {
	if other := e.next.Stored(id); other != nil {
		e.err = fmt.Errorf("tables %s and %s have the same storage id", other, t)
	}
	e.next.stored = e.next.stored.With(id, t)
}

// forget removes the storage ids and the index names of a table, if there is one of this name.
func (e *editor) forget(k *Keyspace, name string) {
	t := k.Tables.Get(name)
	if t == nil {
		return
	}
	e.next.stored = e.next.stored.Without(t.Storage)
	for _, x := range t.AllIndexes() {
		e.next.stored = e.next.stored.Without(x.Storage)
	}
	for _, x := range t.Indexes {
		if k.indexed.Get(x.Name) == t {
			k.indexed = k.indexed.Without(x.Name)
		}
	}
}
