package storage

import (
	"context"

	"github.com/anillodb/anillo/internal/row"
)

// A Snapshot is the SSTables that hold some tables as of one log position. Its
// files stay on disk until it is closed, whatever is compacted or dropped meanwhile.
type Snapshot struct {
	// Position divides the writes: the files have all before it and none after.
	Position Position
	Files    map[row.TableID][]FileStats

	store  *Store
	pinned []*file
}

// Snapshot flushes the given tables, or all, and pins their SSTables.
func (s *Store) Snapshot(ctx context.Context, ids ...row.TableID) (*Snapshot, error) {
	snapshot := &Snapshot{Files: map[row.TableID][]FileStats{}, store: s}
	err := s.operate(ctx, func(ctx context.Context) error {
		tables, err := s.tables(ids)
		if err != nil {
			return err
		}
		s.flushMu.Lock() // until the files are pinned, so that no later write joins them
		defer s.flushMu.Unlock()
		edits, cut := s.freeze(tables)
		if err := s.flushFrozen(ctx, edits); err != nil {
			return err
		}
		// Even with nothing to flush: were a crash to take the position from the log, later writes would lie before it.
		if err := s.Sync(ctx, cut); err != nil {
			return err
		}
		snapshot.Position = cut
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, t := range tables {
			if !t.dropped.Load() {
				files := t.view.Load().files
				snapshot.Files[t.id] = s.describeFiles(t, files)
				snapshot.pinned = append(snapshot.pinned, files...)
			}
		}
		retainFiles(snapshot.pinned)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// Close lets go of the files.
func (s *Snapshot) Close() {
	s.store.releaseFiles(s.pinned)
	s.pinned = nil
}
