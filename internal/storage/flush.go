package storage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	flushCheckInterval = time.Second
	flushRetryDelay    = 250 * time.Millisecond
)

// Flush writes the memtables of the given tables, or of all, to SSTables.
func (s *Store) Flush(ctx context.Context, ids ...row.TableID) error {
	return s.operate(ctx, func(ctx context.Context) error {
		tables, err := s.tables(ids)
		if err != nil {
			return err
		}
		s.flushMu.Lock()
		defer s.flushMu.Unlock()
		return s.flush(ctx, tables)
	})
}

// tables looks up the given tables, or returns all if none is given.
func (s *Store) tables(ids []row.TableID) (tables []*table, err error) {
	if len(ids) == 0 {
		return s.catalog.Load().list(), nil
	}
	for _, id := range ids {
		t, err := s.table(id)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, nil
}

// flushAsNeeded is the flusher's round.
func (s *Store) flushAsNeeded() {
	s.flushMu.Lock()
	err := s.retireDropped()
	if due := s.dueForFlush(s.checkDisk()); len(due) > 0 {
		err = errors.Join(err, s.flush(s.ctx, due))
		s.wakeFlusher.Wake() // more may have become due meanwhile
	}
	s.flushMu.Unlock()

	var before error
	s.change(func() {
		before = s.flushErr
		s.flushErr = s.classify(err)
	})
	if err != nil && s.ctx.Err() == nil {
		if before == nil {
			s.cfg.Logger.Error("flush failed; it is retried until it succeeds", "error", err)
		}
		_ = wait.Sleep(s.ctx, flushRetryDelay) // cut short only by Close
	}
}

// dueForFlush returns the tables that hold back old log, those whose last flush
// failed, and as many of the largest as bring the memtables under their threshold.
// On a full disk it returns all, since SSTables are smaller than the log they free.
func (s *Store) dueForFlush(diskFull bool) (due []*table) {
	type candidate struct {
		table *table
		size  int64
	}
	var rest []candidate
	excess, end := s.memtableBytes.Load()-s.budget.flushAt, s.Tail()
	for _, t := range s.catalog.Load().tables {
		buffers := t.view.Load().buffers
		size := sizeOf(buffers)
		switch {
		case len(buffers) == 0:
		case diskFull, buffers[0] != t.active.Load(), buffers[0].start+Position(s.budget.log) < end:
			due = append(due, t)
			excess -= size
		default:
			rest = append(rest, candidate{t, size})
		}
	}
	slices.SortFunc(rest, func(a, b candidate) int { return cmp.Compare(b.size, a.size) })
	for ; excess > 0 && len(rest) > 0; rest = rest[1:] {
		due = append(due, rest[0].table)
		excess -= rest[0].size
	}
	return due
}

// oldestUnflushed returns where the oldest memtable starts in the log, if there is any.
func (s *Store) oldestUnflushed() (start Position, ok bool) {
	for _, t := range s.catalog.Load().tables {
		if buffers := t.view.Load().buffers; len(buffers) > 0 && (!ok || buffers[0].start < start) {
			start = buffers[0].start
			ok = true
		}
	}
	return start, ok
}

// flush writes the tables' memtables to SSTables. The caller holds flushMu.
func (s *Store) flush(ctx context.Context, tables []*table) error {
	edits, _ := s.freeze(tables)
	return s.flushFrozen(ctx, edits)
}

// freeze ends the tables' memtables at one log position, and returns the edits that will replace them.
func (s *Store) freeze(tables []*table) (edits []*edit, cut Position) {
	s.gate.Pause(func() {
		cut = s.Tail()
		for _, t := range tables {
			if v := t.view.Load(); v != nil && len(v.buffers) > 0 {
				t.active.Store(nil)
				edits = append(edits, &edit{table: t, buffers: v.buffers, flushedTo: cut})
			}
		}
	})
	return edits, cut
}

// flushFrozen writes the edits' files and commits them together.
func (s *Store) flushFrozen(ctx context.Context, edits []*edit) error {
	if len(edits) == 0 {
		return nil
	}
	var err error
	for _, e := range edits {
		var sources []row.Iterator
		for _, b := range e.buffers {
			sources = append(sources, b.RangeCursor(row.KeyRange{}))
		}
		err = s.rewrite(ctx, e, sources, 0)
		if err != nil && !errors.Is(err, ErrNoTable) {
			break
		}
		err = nil
	}
	if err == nil {
		// Were the manifest to name a position that a crash can take from the log, later
		// writes would reuse it and be skipped. A mutation could also survive in part.
		err = s.Sync(ctx, edits[0].flushedTo)
	}
	if err != nil {
		for _, e := range edits {
			s.discardFiles(e.created)
		}
		return err
	}
	for _, e := range edits {
		e.table.counts.flushedBytes.Add(bytesOf(e.created))
	}
	return s.commit(edits...)
}
