package schema

import (
	"fmt"
	"maps"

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

// Apply returns the snapshot that follows s. It copies only maps of pointers: tables that the
// change does not name are shared, so comparing pointers tells what changed.
func (s *Snapshot) Apply(c *Change) (*Snapshot, error) {
	e := editor{
		next:   Snapshot{Version: s.Version + 1, keyspaces: cloneMap(s.keyspaces), stored: cloneMap(s.stored)},
		copied: map[string]*Keyspace{},
	}
	for _, name := range c.DropKeyspaces {
		for _, t := range e.keyspace(name).Tables {
			e.forget(t)
		}
		delete(e.next.keyspaces, name)
		delete(e.copied, name)
	}
	for _, name := range c.DropTables {
		k := e.keyspace(name.Keyspace)
		e.forget(k.Tables[name.Name])
		delete(k.Tables, name.Name)
	}
	for _, name := range c.DropTypes {
		delete(e.keyspace(name.Keyspace).Types, name.Name)
	}
	for _, k := range c.Keyspaces {
		e.putKeyspace(k)
	}
	for _, t := range c.Types {
		e.keyspace(t.Keyspace).Types[t.Name] = t
	}
	for _, t := range c.Tables {
		e.putTable(t)
	}
	if e.err != nil {
		return nil, e.err
	}
	return &e.next, nil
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
	if old := e.next.keyspaces[name]; old != nil {
		k = *old
	} else {
		e.err = fmt.Errorf("schema change names keyspace %q, which does not exist", name)
	}
	k.Tables, k.Types = cloneMap(k.Tables), cloneMap(k.Types)
	e.copied[name], e.next.keyspaces[name] = &k, &k
	return &k
}

func (e *editor) putKeyspace(settings *Keyspace) {
	if e.next.keyspaces[settings.Name] == nil {
		e.next.keyspaces[settings.Name] = &Keyspace{}
	}
	k := e.keyspace(settings.Name)
	tables, types := k.Tables, k.Types
	*k = *settings
	k.Tables, k.Types = tables, types
}

func (e *editor) putTable(t *Table) {
	k := e.keyspace(t.Keyspace)
	e.forget(k.Tables[t.Name])
	k.Tables[t.Name] = t
	e.store(t.Storage, t)
	for _, x := range t.AllIndexes() {
		e.store(x.Storage, t.entriesOf(x))
	}
}

func (e *editor) store(id row.TableID, t *Table) {
	if other := e.next.stored[id]; other != nil {
		e.err = fmt.Errorf("tables %s and %s have the same storage id", other, t)
	}
	e.next.stored[id] = t
}

// forget removes the storage ids of a table, which may be nil.
func (e *editor) forget(t *Table) {
	if t == nil {
		return
	}
	delete(e.next.stored, t.Storage)
	for _, x := range t.AllIndexes() {
		delete(e.next.stored, x.Storage)
	}
}

// cloneMap is maps.Clone that never returns nil.
func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	if m == nil {
		return map[K]V{}
	}
	return maps.Clone(m)
}
