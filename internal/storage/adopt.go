package storage

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/row"
)

// An Orphan is a synced SSTable that belongs to no store.
type Orphan struct {
	Path string
	// Keep, unless nil, lists the only keys of the file that are to count.
	Keep []row.KeyRange
}

// Adopt moves SSTables from elsewhere on the store's volume into tables, in one step.
func (s *Store) Adopt(ctx context.Context, orphans map[row.TableID][]Orphan) error {
	return s.operate(ctx, func(ctx context.Context) error {
		var edits []*edit
		for id, files := range orphans {
			t, err := s.table(id)
			e := &edit{table: t, adopts: true}
			if err == nil {
				edits = append(edits, e)
				err = s.moveAllIn(ctx, e, files)
			}
			if err != nil {
				s.discardEdits(edits)
				return err
			}
		}
		return s.commit(edits...)
	})
}

// moveAllIn adds orphans to an edit. After an error that has those which were moved.
func (s *Store) moveAllIn(ctx context.Context, e *edit, orphans []Orphan) error {
	for _, orphan := range orphans {
		whole, err := s.moveIn(e.table, orphan.Path)
		if err != nil {
			return err
		}
		kept := whole
		if orphan.Keep != nil {
			kept = whole.trim(ctx, row.Union(orphan.Keep...).Complement())
		}
		if kept == whole || kept != nil && s.newFormats() {
			e.created = append(e.created, kept)
			continue
		}
		var copies []*file
		if kept != nil {
			copies, err = s.copyKept(ctx, e, kept)
		}
		s.discardFiles([]*file{whole})
		if err != nil {
			return err
		}
		e.created = append(e.created, copies...)
	}
	return nil
}

func (s *Store) moveIn(t *table, from string) (*file, error) {
	id, name := s.nextFile(t.schema.Load())
	path := s.path(tablesDir, name)
	if err := s.cfg.FS.Rename(from, path); err != nil {
		return nil, err
	}
	f, err := s.openFile(id, name)
	if err != nil {
		return nil, errors.Join(err, s.cfg.FS.Remove(path))
	}
	s.guessDepth(f)
	return f, nil
}
