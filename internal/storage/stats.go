package storage

import (
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/stripe"
)

// MaxFilesPerRead is the last bucket of [TableStats.FilesPerRead], which also counts all above it.
const MaxFilesPerRead = 8

// tombstoneSampling is one in how many reads of a busy table have their tombstones counted.
const tombstoneSampling = 64

// TableStats describes a table's data on this node. Counts run from the node's start.
type TableStats struct {
	Table         *schema.Table
	Files         []FileStats
	MemtableBytes int64
	// Backlog is how far compaction is behind, from 0 to 1. Above 0, writers are slowed.
	Backlog     float64
	Compactions int // running now

	FlushedBytes, CompactedBytes int64 // written to SSTables by each

	// FilesPerRead counts the reads of one partition by how many SSTables they read.
	FilesPerRead [MaxFilesPerRead + 1]int64
	// FalsePositives counts the SSTables read for a partition that they did not have.
	FalsePositives int64
	Scans          int64 // reads of a range of partitions

	// SampledReads is how many reads of one partition had their tombstones and expired
	// cells counted, Tombstones their sum, and MaxTombstones the most in one.
	SampledReads, Tombstones, MaxTombstones int64
}

// FileStats describes a live SSTable.
type FileStats struct {
	compaction.File
	// Level is 1 if the file is in the largest run of a leveled table, and otherwise 0.
	Level int
	Path  string
	// Keep, unless nil, lists the only keys of the file that count. The others have been given up.
	Keep    row.KeyRanges
	Damaged bool // found to be, so far
}

// Kept estimates how much of one of the file's totals, such as its rows, lies in the keys that count.
func (f *FileStats) Kept(total int64) int64 {
	if f.Live >= f.Size {
		return total
	}
	return int64(float64(total) * float64(f.Live) / float64(f.Size))
}

// Counts reports whether a key is one that the file has not given up.
func (f *FileStats) Counts(key row.Key) bool { return f.Keep == nil || f.Keep.Contains(key) }

// Usage describes a store's memory and disk.
type Usage struct {
	MemtableBytes int64
	Cache         sstable.CacheStats
	DiskFull      bool
}

// Usage returns the store's present figures.
func (s *Store) Usage() Usage {
	return Usage{MemtableBytes: s.memtableBytes.Load(), Cache: s.cache.Stats(), DiskFull: s.diskFull.Load()}
}

// Stats returns a table's present figures.
func (s *Store) Stats(id row.TableID) (TableStats, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, err := s.table(id)
	if err != nil {
		return TableStats{}, err
	}
	v, c := t.view.Load(), &t.counts
	stats := TableStats{
		Table:          t.schema.Load(),
		Files:          s.describeFiles(t, v.files),
		MemtableBytes:  sizeOf(v.buffers),
		Backlog:        t.loadBacklog(),
		Compactions:    t.jobs,
		FlushedBytes:   c.flushedBytes.Load(),
		CompactedBytes: c.compactedBytes.Load(),
		FalsePositives: c.falsePositives.Load(),
		Scans:          c.scans.Load(),
		SampledReads:   c.sampledReads.Load(),
		Tombstones:     c.tombstones.Load(),
		MaxTombstones:  c.maxTombstones.Load(),
	}
	for i := range c.filesPerRead {
		stats.FilesPerRead[i] = c.filesPerRead[i].Load()
	}
	return stats, nil
}

func (s *Store) describeFiles(t *table, files []*file) (stats []FileStats) {
	levels := t.levels(files, 1)
	for i, described := range planned(files) {
		f := files[i]
		stats = append(stats, FileStats{File: described, Level: levels[f.id], Path: s.path(tablesDir, f.name), Keep: f.keep, Damaged: f.damaged.Load()})
	}
	return stats
}

// counts are a table's running totals. A usual read adds to just one of them.
type counts struct {
	filesPerRead                 [MaxFilesPerRead + 1]stripe.Counter
	falsePositives, scans        stripe.Counter
	sampledReads, tombstones     stripe.Counter
	maxTombstones                atomic.Int64
	flushedBytes, compactedBytes atomic.Int64
}

// noteRead counts a read of one partition, and reports whether to count its tombstones.
func (c *counts) noteRead(files int) (sample bool) {
	n := c.filesPerRead[min(files, MaxFilesPerRead)].Add(1)
	return n < tombstoneSampling || n%tombstoneSampling == 0
}

func (c *counts) noteTombstones(n int64) {
	c.sampledReads.Add(1)
	c.tombstones.Add(n)
	for most := c.maxTombstones.Load(); n > most && !c.maxTombstones.CompareAndSwap(most, n); {
		most = c.maxTombstones.Load()
	}
}

func (c *counts) reads() int64 {
	n := c.scans.Load()
	for i := range c.filesPerRead {
		n += c.filesPerRead[i].Load()
	}
	return n
}

func countTombstones(e *row.Entry, now int64) (n int64) {
	if kind := e.Kind(); kind == row.PartitionEntry || kind == row.BoundaryEntry {
		return 1
	}
	header, cells := row.DecodeBody(e.Body)
	if header.Deletion.Exists() {
		n++
	}
	for c := (row.Cell{}); cells.Next(&c); {
		if c.Dead(now) {
			n++
		}
	}
	return n
}
