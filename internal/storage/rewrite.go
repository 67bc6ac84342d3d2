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

// An output says how the files of a flush or a compaction are written.
type output struct {
	depth int // there is a file for each shard of this depth
	// minor says that the files hold little of what the table has for their tokens. Nearly every
	// read must rule them out, and a tighter Bloom filter costs them few bytes.
	minor   bool
	written atomic.Int64 // bytes of finished files
}

const (
	minorShare        = 8  // one part in so many of the table
	minorFilterFactor = 10 // how many times rarer a minor file's false positives are
)

// isMinor judges output of so many bytes over a shard of some depth.
func (t *table) isMinor(size int64, depth int) bool {
	v := t.view.Load()
	return v != nil && size < compaction.ShareOf(v.bytes, depth)/minorShare
}

// rewrite merges and closes the sources, which read the edit's buffers or removed files, and writes
// what is worth keeping. Flushes and compactions both end here, so they purge by the same rule.
func (s *Store) rewrite(ctx context.Context, e *edit, sources []row.Iterator, out *output) ([]*file, error) {
	def := e.table.schema.Load()
	purge := row.PurgeOptions{
		Now:             s.ExpiryTime(),
		Before:          s.purgeBefore(def),
		BeforeIn:        s.purgeBeforeIn(def),
		OldestElsewhere: s.oldestOutside(e),
	}
	if len(def.Dropped) > 0 {
		purge.Dropped = def.WasDropped
	}
	it := row.Purge(s.paced(ctx, e, row.Merge(false, sources...)), purge)
	defer it.Close()
	return s.writeFiles(e.table, it, out)
}

func (s *Store) writeFiles(t *table, it row.Iterator, out *output) (files []*file, err error) {
	for shard := (shardIterator{Iterator: it, depth: out.depth}); shard.advance(); {
		f, err := s.writeFile(t, &shard, out.minor)
		if err != nil {
			s.discardFiles(files)
			return nil, err
		}
		if f == nil {
			continue
		}
		f.depth = out.depth
		files = append(files, f)
		out.written.Add(f.meta.Size)
	}
	if err := it.Err(); err != nil {
		s.discardFiles(files)
		return nil, err
	}
	return files, nil
}

// writeFile returns nil if there is nothing to write.
func (s *Store) writeFile(t *table, it row.Iterator, minor bool) (*file, error) {
	def := t.schema.Load()
	id, name := s.nextFile(def)
	options := s.fileOptions(def)
	if minor && options.FalsePositiveChance < 1 {
		options.FalsePositiveChance /= minorFilterFactor
	}
	meta, err := sstable.Write(s.cfg.FS, s.path(tablesDir, name), it, options)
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
