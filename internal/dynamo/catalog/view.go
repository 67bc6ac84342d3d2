package catalog

import (
	"fmt"
	"slices"
	"sync"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
)

// A view decodes the definitions of one namespace of one schema as they are asked for.
type view struct {
	schema    *schema.Snapshot
	namespace string
	rewinds   uint64 // changes only together with the schema

	tables  sync.Map // by name
	streams sync.Map // by id
	others  sync.Map // the views of the other namespaces, in that of the default one
}

func newView(s *metadata.State, namespace string) *view {
	return &view{schema: s.Schema, namespace: namespace, rewinds: s.Rewinds(schema.NamespaceKeyspace(namespace))}
}

// in returns the view of a namespace in the same state.
func (v *view) in(s *metadata.State, namespace string) *view {
	if namespace == v.namespace {
		return v
	}
	if other, ok := v.others.Load(namespace); ok {
		return other.(*view)
	}
	other := newView(s, namespace)
	if v.schema.Keyspace(other.keyspace()) != nil { // clients can name any number that do not exist
		v.others.Store(namespace, other)
	}
	return other
}

func (v *view) keyspace() string { return schema.NamespaceKeyspace(v.namespace) }

// description is what a table's Extension holds.
type description struct {
	*Table
	StreamLabel string `json:"stream,omitzero"`
}

// decode reads an Extension. This package wrote it, and the metadata log checks it.
func decode(stored *schema.Table, into any) {
	if err := json.Unmarshal(stored.Extension, into); err != nil {
		panic(fmt.Sprintf("catalog: the definition of %s: %v", stored.Name, err))
	}
}

func (v *view) table(name string) *Table {
	if t, ok := v.tables.Load(name); ok {
		return t.(*Table)
	}
	stored := v.schema.Table(v.keyspace(), name)
	if stored == nil || !defines(stored) {
		return nil
	}
	d := description{Table: &Table{ID: stored.Storage, Namespace: v.namespace, Rewinds: v.rewinds}}
	decode(stored, &d)
	for _, x := range d.Indexes {
		x.ID = v.schema.Table(stored.Keyspace, name+indexInfix+x.Name).Storage
	}
	d.Stream = v.stream(name + streamInfix + d.StreamLabel)
	v.tables.Store(name, d.Table)
	return d.Table
}

func (v *view) stream(name string) *Stream {
	stored := v.schema.Table(v.keyspace(), name)
	if stored == nil {
		return nil
	}
	s := &Stream{ID: stored.Storage, Namespace: v.namespace, Rewinds: v.rewinds}
	decode(stored, s)
	return s
}

func (v *view) names(keep func(name string) bool) (names []string) {
	if keyspace := v.schema.Keyspace(v.keyspace()); keyspace != nil && keyspace.Internal {
		for name := range keyspace.Tables.Keys() {
			if keep(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}
