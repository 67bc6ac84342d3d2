package store

import (
	"errors"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// A Change is a decoded Outcome.
type Change struct {
	Table    *catalog.Table
	Old, New item.Item
}

// NewChange decodes the outcome of a write to a table.
func NewChange(t *catalog.Table, o Outcome) (Change, error) {
	old, errOld := o.Old.Item()
	next, errNew := o.New.Item()
	return Change{Table: t, Old: old, New: next}, errors.Join(errOld, errNew)
}

// IndexWrites returns the entry that the change removes from an index, and the
// one that it writes there. Either is nil if there is no need.
func (c Change) IndexWrites(x *catalog.Index) (removed, written item.Item) {
	removed, written = c.Table.Entry(x, c.Old), c.Table.Entry(x, c.New)
	switch {
	case removed.Equal(written):
		return nil, nil
	case removed != nil && written != nil && x.Keys.Of(removed).Equal(x.Keys.Of(written)):
		return nil, written
	}
	return removed, written
}

// indexUpdates stamps entries with the item's version, so that they may arrive
// in any order and any number of times.
func (s *Store) indexUpdates(c Change, x *catalog.Index, version int64) (updates []row.Update) {
	removed, written := c.IndexWrites(x)
	if removed != nil {
		updates = append(updates, placeOf(c.Table, x, removed).update(s.cell(valueColumn, nil, version)))
	}
	if written != nil {
		updates = append(updates, placeOf(c.Table, x, written).update(s.cell(valueColumn, item.Store(written), version)))
	}
	return updates
}
