package storage

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// Cleanup deletes the partitions of some tables that lie in none of their ranges, and passes over
// tables that are gone. All files of a table change in one step, so no tombstone goes before what it
// covers. With the new formats that step changes only the manifest: a file that has other keys too stays
// on disk until it is next compacted. Before them, such files are rewritten.
func (s *Store) Cleanup(ctx context.Context, keep map[row.TableID][]row.KeyRange) error {
	return s.operate(ctx, func(ctx context.Context) error {
		defer s.emptyTrash()
		var pending []*cleanup
		for id, ranges := range keep {
			t, err := s.table(id)
			drop := row.Union(ranges...).Complement()
			if err == nil && len(drop) > 0 {
				pending = append(pending, &cleanup{table: t, drop: drop, trimmed: map[*file]*file{}})
			}
		}
		if err := s.flushOutside(ctx, pending); err != nil {
			return err
		}
		if !s.newFormats() {
			return s.rewriteTables(ctx, pending)
		}
		for len(pending) > 0 {
			var err error
			pending, err = s.trimTables(ctx, pending)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A cleanup is one table's part of a [Store.Cleanup].
type cleanup struct {
	table *table
	drop  row.KeyRanges
	// trimmed remembers what becomes of each file, since a compaction may make the cleanup start again.
	trimmed map[*file]*file
}

// flushOutside flushes the tables whose memtables have keys that are to go.
func (s *Store) flushOutside(ctx context.Context, cleanups []*cleanup) error {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	var tables []*table
	for _, c := range cleanups {
		if v := c.table.view.Load(); v != nil && slices.ContainsFunc(v.buffers, c.touches) {
			tables = append(tables, c.table)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	return s.flush(ctx, tables)
}

func (c *cleanup) touches(b *buffer) bool {
	return slices.ContainsFunc(c.drop, func(keys row.KeyRange) bool { return hasKey(b.RangeCursor(keys)) })
}

// trimTables commits the cleanups together, and returns those that a compaction has overtaken.
func (s *Store) trimTables(ctx context.Context, cleanups []*cleanup) (again []*cleanup, err error) {
	var edits []*edit
	var planned []*cleanup
	for _, c := range cleanups {
		v := c.table.acquireView()
		if v == nil {
			continue
		}
		defer s.releaseView(v)
		e := c.plan(ctx, v.files)
		if len(e.removed) > 0 {
			edits = append(edits, e)
			planned = append(planned, c)
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if err := s.commit(edits...); err != nil {
		return nil, err
	}
	for i, e := range edits {
		if e.overtaken {
			again = append(again, planned[i])
		}
	}
	return again, nil
}

func (c *cleanup) plan(ctx context.Context, files []*file) *edit {
	e := &edit{table: c.table}
	for _, f := range files {
		after, known := c.trimmed[f]
		if !known {
			after = f.trim(ctx, c.drop)
			c.trimmed[f] = after
		}
		if after == f {
			continue
		}
		e.removed = append(e.removed, f)
		if after != nil {
			e.trimmed = append(e.trimmed, after)
		}
	}
	return e
}

// rewriteTables is trimTables for a manifest that cannot describe a trimmed file.
func (s *Store) rewriteTables(ctx context.Context, cleanups []*cleanup) error {
	for _, c := range cleanups {
		v := c.table.acquireView()
		if v == nil {
			continue
		}
		untouched := len(c.plan(ctx, v.files).removed) == 0
		s.releaseView(v)
		if untouched {
			continue
		}
		err := s.maintain(ctx, c.table.id, func(ctx context.Context, m *maintenance) error { return s.rewriteTrimmed(ctx, c.plan(ctx, m.files)) })
		if err != nil && !errors.Is(err, ErrNoTable) {
			return err
		}
	}
	return nil
}

func (s *Store) rewriteTrimmed(ctx context.Context, e *edit) error {
	for _, f := range e.trimmed {
		copies, err := s.copyKept(ctx, e, f)
		if err != nil {
			s.discardFiles(e.created)
			return err
		}
		e.created = append(e.created, copies...)
	}
	e.trimmed = nil
	return s.commitOne(e)
}

// copyKept writes the keys that a trimmed file keeps to a new one. It purges nothing.
func (s *Store) copyKept(ctx context.Context, e *edit, f *file) ([]*file, error) {
	it := s.paced(ctx, e, f.Stream(row.KeyRange{}))
	defer it.Close()
	return s.writeFiles(e.table, it, &output{depth: f.depth})
}
