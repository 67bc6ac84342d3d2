package store

import (
	"errors"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// An Outcome is an item before and after a write. Either may be missing.
type Outcome struct {
	Old, New item.Stored

	decodedOld, decodedNew item.Item // nil until they are known
}

func (o *Outcome) setNew(it item.Item) {
	o.New = item.Store(it)
	o.decodedNew = it
}

func (o *Outcome) oldItem() (it item.Item, err error) {
	if o.decodedOld == nil {
		o.decodedOld, err = o.Old.Item()
	}
	return o.decodedOld, err
}

func (o *Outcome) newItem() (it item.Item, err error) {
	if o.decodedNew == nil {
		o.decodedNew, err = o.New.Item()
	}
	return o.decodedNew, err
}

// A Change is a decoded Outcome.
type Change struct {
	Table    *catalog.Table
	Old, New item.Item

	stored item.Stored // New, as it is stored
}

// NewChange decodes the outcome of a write to a table.
func NewChange(t *catalog.Table, o Outcome) (Change, error) { return o.change(t) }

func (o *Outcome) change(t *catalog.Table) (Change, error) {
	old, errOld := o.oldItem()
	next, errNew := o.newItem()
	return Change{Table: t, Old: old, New: next, stored: o.New}, errors.Join(errOld, errNew)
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

// An indexEntry is the writing of one entry of an index, or its removal if it has no value.
type indexEntry struct {
	place
	value item.Stored
}

// appendEntries appends what the change does to an index.
func (c Change) appendEntries(entries []indexEntry, x *catalog.Index) []indexEntry {
	removed, written := c.IndexWrites(x)
	if removed != nil {
		entries = append(entries, indexEntry{place: placeOf(c.Table, x, removed)})
	}
	if written == nil {
		return entries
	}
	value := c.stored
	if len(written) < len(c.New) {
		value = item.Store(written)
	}
	return append(entries, indexEntry{place: placeOf(c.Table, x, written), value: value})
}

// entryUpdates stamps entries with the item's version, so that they may arrive
// in any order and any number of times.
func (s *Store) entryUpdates(entries []indexEntry, version int64) []row.Update {
	updates := make([]row.Update, len(entries))
	for i, e := range entries {
		updates[i] = e.update(s.cell(valueColumn, e.value, version))
	}
	return updates
}

// indexUpdates returns the writes that a change, of a version, makes to an index.
func (s *Store) indexUpdates(c Change, x *catalog.Index, version int64) []row.Update {
	return s.entryUpdates(c.appendEntries(nil, x), version)
}
