package storage

import (
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// rewrite merges and closes the sources, which read the edit's buffers or removed files, and writes
// what is worth keeping to a file for each shard of a depth. Flushes and compactions both end here,
// so they purge by the same rule.
func (s *Store) rewrite(ctx context.Context, e *edit, sources []row.Iterator, depth int, written *atomic.Int64) ([]*file, error) {
	def := e.table.schema.Load()
	purge := row.PurgeOptions{
		Now:             s.ExpiryTime(),
		Before:          s.purgeBefore(def),
		OldestElsewhere: s.oldestOutside(e),
	}
	if len(def.Dropped) > 0 {
		purge.Dropped = def.WasDropped
	}
	it := row.Purge(s.paced(ctx, e, row.Merge(false, sources...)), purge)
	defer it.Close()
	return s.writeFiles(e.table, it, depth, written)
}

// writeFiles writes partitions to a file for each shard of a depth, and adds their sizes to written, which may be nil.
func (s *Store) writeFiles(t *table, it row.Iterator, depth int, written *atomic.Int64) (files []*file, err error) {
	for shard := (shardIterator{Iterator: it, depth: depth}); shard.advance(); {
		f, err := s.writeFile(t, &shard)
		if err != nil {
			s.discardFiles(files)
			return nil, err
		}
		if f == nil {
			continue
		}
		f.depth = depth
		files = append(files, f)
		if written != nil {
			written.Add(f.meta.Size)
		}
	}
	if err := it.Err(); err != nil {
		s.discardFiles(files)
		return nil, err
	}
	return files, nil
}

// writeFile returns nil if there is nothing to write.
func (s *Store) writeFile(t *table, it row.Iterator) (*file, error) {
	def := t.schema.Load()
	id, name := s.nextFile(def)
	meta, err := sstable.Write(s.cfg.FS, s.path(tablesDir, name), it, s.fileOptions(def))
	if err == nil && meta == nil {
		return nil, nil
	}
	var f *file
	if err == nil {
		f, err = s.openFile(id, name)
	}
	if err != nil {
		_ = s.cfg.FS.Remove(s.path(tablesDir, name)) // if it is left, the next start deletes it
	}
	return f, err
}

func (s *Store) fileOptions(def *schema.Table) sstable.Options {
	options := sstable.OptionsFor(def)
	options.NewFormat = s.newFormats()
	options.Now = s.cfg.Now().Unix()
	return options
}

// A shardIterator yields the partitions of one shard at a time.
type shardIterator struct {
	row.Iterator
	depth   int
	keys    row.KeyRange // of the present shard
	pending row.Key      // the source is at this partition, which has not been yielded
	ended   bool         // the source has no more
}

// advance moves on to the next shard that has a partition, and reports whether there is one.
func (it *shardIterator) advance() bool {
	it.peek()
	if it.pending != nil {
		it.keys = compaction.ShardAt(it.pending, it.depth).Keys()
	}
	return it.pending != nil
}

func (it *shardIterator) peek() {
	if it.pending == nil && !it.ended {
		it.pending = it.Iterator.NextPartition()
		it.ended = it.pending == nil
	}
}

func (it *shardIterator) NextPartition() row.Key {
	it.peek()
	key := it.pending
	if key == nil || !it.keys.Reaches(key) {
		return nil
	}
	it.pending = nil
	return key
}

// purgeBefore returns the time before which a table's tombstones have served their purpose.
func (s *Store) purgeBefore(def *schema.Table) int64 {
	before := s.ExpiryTime() - def.Options.GCGraceSeconds
	if s.cfg.PurgeBefore != nil {
		before = min(before, s.cfg.PurgeBefore(def))
	}
	return before
}

// oldestOutside returns the overlap check of an edit: the least timestamp that a
// partition may have in what the edit does not replace. It consults the view of
// the moment, so it sees what is written and flushed during a long compaction.
func (s *Store) oldestOutside(e *edit) func(row.Key) int64 {
	inputs := setOf(e.removed)
	counters := e.table.schema.Load().IsCounter()
	return func(key row.Key) int64 {
		v := e.table.acquireView()
		if v == nil {
			return math.MinInt64
		}
		defer s.releaseView(v)
		oldest := int64(math.MaxInt64)
		for _, b := range v.buffers {
			if !slices.Contains(e.buffers, b) {
				oldest = min(oldest, b.OldestIn(key))
			}
		}
		for _, r := range v.runs {
			if f := r.candidate(key); f != nil && !inputs[f] && f.meta.MinTimestamp < oldest && f.MayContain(s.ctx, key) {
				oldest = f.meta.MinTimestamp
			}
		}
		if counters && oldest != math.MaxInt64 {
			return math.MinInt64 // a counter's tombstone wins whatever the timestamps
		}
		return oldest
	}
}
