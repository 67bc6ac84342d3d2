package where

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// findIndex returns an index that answers the restriction on one of its columns, or
// nil. A storage-attached one is preferred, since it combines with others of its kind.
func (r *restriction) findIndex(table *schema.Table) (found *schema.Index) {
	if r.subject == syntax.OfToken || r.subject == syntax.OfTuple && r.op != syntax.Equal {
		return nil
	}
	for _, index := range table.Indexes {
		column := table.ColumnByID(index.Column)
		if slices.Contains(r.columns, column) && r.answeredBy(index, column.Type) && (found == nil || index.StorageAttached()) {
			found = index
		}
	}
	return found
}

func (r *restriction) answeredBy(index *schema.Index, t *schema.Type) bool {
	switch {
	case r.subject == syntax.OfElement:
		return index.Target == schema.IndexEntries
	case r.op == syntax.Contains:
		return index.Target == schema.IndexValues
	case r.op == syntax.ContainsKey:
		return index.Target == schema.IndexKeys
	case index.Target != schema.IndexWhole:
		return false
	case r.op == syntax.Equal:
		return !index.StorageAttached() || t.Kind != schema.KindVector
	}
	return r.isSlice() && index.StorageAttached() && hasIndexedOrder(t)
}

// hasIndexedOrder reports the types on which Cassandra takes an indexed inequality.
func hasIndexedOrder(t *schema.Type) bool {
	return t.IsNative() && !slices.Contains(
		[]schema.Kind{schema.KindText, schema.KindASCII, schema.KindBoolean, schema.KindUUID}, t.Kind)
}

func (r *restriction) isIndexed() bool { return r.index != nil }

// answeredByIndexes reports whether indexes answer every restriction. A plain
// index answers one alone, while storage-attached ones combine.
func (rs restrictions) answeredByIndexes() bool {
	return !rs.any(func(r *restriction) bool {
		return r.index == nil || len(r.columns) > 1 || len(rs) > 1 && !r.index.StorageAttached()
	})
}
