package compaction

import (
	"bytes"
	"math"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

const (
	// DefaultMinFileBytes is the size up to which no file is cut.
	DefaultMinFileBytes = 32 << 20
	// A file is cut once it is more than one part in filesPerTable of its table, or more than maxFileBytes.
	filesPerTable = 256
	maxFileBytes  = 4 << 30
	// filesPerJob is how many of the largest files a job may read, so it needs 1/32 of the table in free space.
	filesPerJob = 8
	// spreadPartitions is so many partitions that they do not all fall into one child of their shard by chance.
	spreadPartitions = 64
)

// A Layout says how a table's files are cut.
type Layout struct {
	// FileBytes is the size above which a file is cut. Zero keeps the whole ring in one shard.
	FileBytes int64
	// shortBy is how much less than usual a job may read, for lack of space.
	shortBy int64
}

// LayoutFor returns the layout of a table that holds tableBytes on this node.
func LayoutFor(o schema.Compaction, tableBytes, minFileBytes int64) Layout {
	size := min(max(tableBytes/filesPerTable, minFileBytes), maxFileBytes)
	if o.Strategy == schema.Leveled {
		size = min(size, o.SSTableBytes)
	}
	return Layout{FileBytes: size}
}

// Level1Layout returns the layout that the first release expects: it cuts only the files of leveled tables.
func Level1Layout(o schema.Compaction) Layout {
	if o.Strategy == schema.Leveled {
		return Layout{FileBytes: o.SSTableBytes}
	}
	return Layout{}
}

// JobBytes returns how much a job may read. Only a single partition, or a file that was never cut, makes one read more.
func (l Layout) JobBytes() int64 {
	if l.FileBytes == 0 {
		return math.MaxInt64
	}
	return filesPerJob*l.FileBytes - l.shortBy
}

// within returns the layout whose jobs fit some room, or come as close as two files allow.
func (l Layout) within(room int64) Layout {
	l.shortBy = max(filesPerJob*l.FileBytes-max(room, 2*l.FileBytes), 0)
	return l
}

// DepthFor returns the depth at which to cut so many bytes, if they are spread evenly over a shard.
func (l Layout) DepthFor(from Shard, size int64) int {
	depth := from.Depth
	for ; l.FileBytes > 0 && size > l.FileBytes && depth < MaxDepth; size /= children {
		depth++
	}
	return depth
}

// merge returns the job that merges files of a shard. The output stays there unless it is too large for one file.
func (l Layout) merge(shard Shard, files []File) Job {
	job := Job{Inputs: files, Depth: shard.Depth}
	if size := liveSize(files); l.FileBytes > 0 && size > l.FileBytes {
		// A node of a large cluster has data in few places, so the cuts are counted from where the keys are.
		job.Depth = l.DepthFor(enclosing(files), size)
	}
	return job
}

func enclosing(files []File) Shard {
	first, last := files[0].First, files[0].Last
	for _, f := range files[1:] {
		if bytes.Compare(f.First, first) < 0 {
			first = f.First
		}
		if bytes.Compare(f.Last, last) > 0 {
			last = f.Last
		}
	}
	return Enclosing(first, last)
}

// GuessDepth places a file whose depth nobody has recorded. A small one with few keys goes to the
// whole ring's shard, where it meets others to merge with.
func GuessDepth(m *sstable.Metadata, minFileBytes int64) int {
	if m.Partitions < spreadPartitions && m.Size < minFileBytes/children {
		return 0
	}
	return Enclosing(m.First, m.Last).Depth
}
