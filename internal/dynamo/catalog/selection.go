package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/anillodb/anillo/internal/schema"
)

// A Selection is the tables, or the streams, of all namespaces that meet a condition. It looks only at those that
// have changed, so background work may ask for it often, however many there are.
type Selection[T any] struct {
	catalog *Catalog
	// find returns the name of the candidate that a table of the schema is part of, and its definition or nil.
	find func(v *view, stored string) (string, *T)
	keep func(*T) bool

	mu     sync.Mutex
	seen   *schema.Snapshot
	byName map[string]*T
	sorted []*T
}

// SelectTables returns the selection of the tables for which keep is true.
func (c *Catalog) SelectTables(keep func(*Table) bool) *Selection[Table] {
	find := func(v *view, stored string) (string, *Table) {
		name, _, _ := strings.Cut(stored, "/")
		return name, v.table(name)
	}
	return &Selection[Table]{catalog: c, find: find, keep: keep, seen: new(schema.Snapshot), byName: map[string]*Table{}}
}

// SelectStreams is SelectTables for streams.
func (c *Catalog) SelectStreams(keep func(*Stream) bool) *Selection[Stream] {
	find := func(v *view, stored string) (string, *Stream) {
		if !strings.Contains(stored, streamInfix) {
			return stored, nil
		}
		return stored, v.stream(stored)
	}
	return &Selection[Stream]{catalog: c, find: find, keep: keep, seen: new(schema.Snapshot), byName: map[string]*Stream{}}
}

// Members returns the latest definitions, in order of name. The caller must not change them.
func (s *Selection[T]) Members() []*T {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.catalog.cluster.State()
	for was, is := range state.Schema.StoredSince(s.seen) {
		stored := cmp.Or(was, is)
		namespace, ours := schema.NamespaceOf(stored.Keyspace)
		if !ours {
			continue
		}
		name, candidate := s.find(s.catalog.In(namespace).view(state), stored.Name)
		name = namespace + "/" + name
		switch {
		case candidate != nil && s.keep(candidate):
			s.byName[name] = candidate
			s.sorted = nil
		case s.byName[name] != nil:
			delete(s.byName, name)
			s.sorted = nil
		}
	}
	s.seen = state.Schema
	if s.sorted == nil {
		for _, name := range slices.Sorted(maps.Keys(s.byName)) {
			s.sorted = append(s.sorted, s.byName[name])
		}
	}
	return s.sorted
}
