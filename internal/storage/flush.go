package storage

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	flushCheckInterval = time.Second
	flushRetryDelay    = 250 * time.Millisecond

	// A flush writes as many files at once as there are cores, within these bounds. Small ones mostly wait for the disk.
	minFlushWorkers = 4
	maxFlushWorkers = 32
	// flushFileBytes is the size above which a flush is cut however large the table, so that cores can share it.
	flushFileBytes = 64 << 20
	// memtableOverhead is about how many times larger rows are in a memtable than in a file.
	memtableOverhead = 2
	// maxFlushDepth keeps a flush from being more than 64 files.
	maxFlushDepth = 3
)

// Flush writes the memtables of the given tables, or of all, to SSTables. It passes over tables that are gone.
func (s *Store) Flush(ctx context.Context, ids ...row.TableID) error {
	return s.operate(ctx, func(ctx context.Context) error {
		tables, _ := s.tables(ids)
		s.flushMu.Lock()
		defer s.flushMu.Unlock()
		return s.flush(ctx, tables)
	})
}

// tables looks up the given tables, or returns all if none is given. With an error it returns those that exist.
func (s *Store) tables(ids []row.TableID) (tables []*table, missing error) {
	if len(ids) == 0 {
		return s.catalog.Load().list(), nil
	}
	for id := range setOf(ids) {
		t, err := s.table(id)
		if err != nil {
			missing = err
			continue
		}
		tables = append(tables, t)
	}
	return tables, missing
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
// failed, and as many of the largest as bring the memtables well under their threshold.
// On a full disk it returns all, since SSTables are smaller than the log they free.
func (s *Store) dueForFlush(diskFull bool) (due []*table) {
	type candidate struct {
		table *table
		size  int64
	}
	var rest []candidate
	end := s.Tail()
	var excess int64
	if used := s.memtableBytes.Load(); used > s.budget.flushAt {
		excess = used - s.budget.flushTo
	}
	s.mu.Lock()
	for b := range s.eachBuffer {
		t := b.table
		buffers := t.view.Load().buffers
		switch {
		case b != buffers[0]:
		case diskFull, b != t.active.Load(), b.start+Position(s.budget.log) < end:
			due = append(due, t)
			excess -= sizeOf(buffers)
		case excess > 0:
			rest = append(rest, candidate{t, b.Size()})
		}
	}
	s.mu.Unlock()
	slices.SortFunc(rest, func(a, b candidate) int { return cmp.Compare(b.size, a.size) })
	for ; excess > 0 && len(rest) > 0; rest = rest[1:] {
		due = append(due, rest[0].table)
		excess -= rest[0].size
	}
	return due
}

// oldestUnflushed returns where the oldest memtable starts in the log, if there is any.
func (s *Store) oldestUnflushed() (start Position, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := range s.eachBuffer {
		return b.start, true
	}
	return 0, false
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
	err := s.writeFlushes(ctx, edits)
	if err == nil {
		// Were the manifest to name a position that a crash can take from the log, later
		// writes would reuse it and be skipped. A mutation could also survive in part.
		err = s.Sync(ctx, edits[0].flushedTo)
	}
	if err != nil {
		s.discardEdits(edits)
		return err
	}
	for _, e := range edits {
		e.table.counts.flushedBytes.Add(bytesOf(e.created))
	}
	return s.commit(edits...)
}

// writeFlushes gives each edit a file for each of its shards, and writes those side by side.
func (s *Store) writeFlushes(ctx context.Context, edits []*edit) error {
	var mu sync.Mutex // guards the edits' files
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(min(max(runtime.GOMAXPROCS(0), minFlushWorkers), maxFlushWorkers))
	for _, e := range edits {
		for _, shard := range compaction.Shards(s.flushDepth(e)) {
			workers.Go(func() error {
				files, err := s.flushShard(ctx, e, shard)
				mu.Lock()
				defer mu.Unlock()
				e.created = append(e.created, files...)
				return err
			})
		}
	}
	return workers.Wait()
}

// flushBytes estimates the size of a flush's files.
func flushBytes(e *edit) int64 { return sizeOf(e.buffers) / memtableOverhead }

func (s *Store) flushDepth(e *edit) int {
	if !s.newFormats() {
		return 0
	}
	layout := s.layout(e.table.schema.Load(), e.table.view.Load().bytes)
	layout.FileBytes = min(layout.FileBytes, flushFileBytes)
	return min(layout.DepthFor(compaction.Shard{}, flushBytes(e)), maxFlushDepth)
}

func (s *Store) flushShard(ctx context.Context, e *edit, shard compaction.Shard) ([]*file, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	var sources []row.Iterator
	for _, b := range e.buffers {
		sources = append(sources, b.RangeCursor(shard.Keys()))
	}
	files, err := s.rewrite(ctx, e, sources, &output{depth: shard.Depth, minor: e.table.isMinor(flushBytes(e), 0)})
	if errors.Is(err, ErrNoTable) {
		return nil, nil // the commit passes over the table
	}
	return files, err
}
