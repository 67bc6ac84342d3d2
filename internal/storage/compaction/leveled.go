package compaction

import (
	"bytes"
	"math"
	"slices"
	"sort"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// levels arranges a table's files for the leveled strategy.
//
// Level n holds at most Fanout^n files' worth of data, but that limit binds only the bottom level.
// The levels above it shrink by Fanout from half the bottom's real size, and level 0 is emptied at
// topShare of it. So over nine tenths of the data is always in one sorted run, with room to spare
// for Bloom filters' mistakes. That bounds both obsolete data and the files that a read touches.
type levels struct {
	schema.Compaction
	files [][]File // by level, at least two; sorted by key
}

const topShare = 0.02

func newLevels(o schema.Compaction, files []File) levels {
	l := levels{Compaction: o, files: make([][]File, 2)}
	for _, f := range files {
		for len(l.files) <= f.Level {
			l.files = append(l.files, nil)
		}
		l.files[f.Level] = append(l.files[f.Level], f)
	}
	for _, level := range l.files {
		slices.SortStableFunc(level, func(a, b File) int { return bytes.Compare(a.First, b.First) })
	}
	return l
}

// fanout is at least 2, or levels would not grow.
func fanout(o schema.Compaction) float64 { return float64(max(2, o.Fanout)) }

// levelFor returns the first level that can hold size bytes.
func levelFor(o schema.Compaction, size int64) int {
	level := 1
	for capacity := float64(o.SSTableBytes) * fanout(o); capacity < float64(size); capacity *= fanout(o) {
		level++
	}
	return level
}

func (l levels) pick() Job {
	bottom := len(l.files) - 1
	if levelFor(l.Compaction, totalSize(l.files[bottom])) > bottom {
		return Job{Kind: Move, Inputs: l.files[bottom], Level: bottom + 1}
	}
	// Draining the deeper levels first lets level 0 gather a larger, cheaper batch. Reads pay
	// for every file there, so its files are tiered in the meantime.
	if level := l.fullest(); level > 0 {
		if tier := pickTier(l.Compaction, l.files[0]); len(tier) >= 2*l.MinThreshold {
			return Job{Inputs: tier}
		}
		return l.push(level, []File{l.cheapest(level)})
	}
	if l.topIsDue() {
		top := bySize(l.files[0])
		return l.push(0, top[:min(len(top), l.MaxThreshold)])
	}
	return Job{Inputs: pickTier(l.Compaction, l.files[0])}
}

// fullest returns the level above the bottom that is furthest over its share, or 0 if none is.
func (l levels) fullest() int {
	bottom := len(l.files) - 1
	share := float64(totalSize(l.files[bottom])) / 2
	fullest, worst := 0, 1.0
	for level := bottom - 1; level > 0; level-- {
		share /= fanout(l.Compaction)
		if load := float64(totalSize(l.files[level])) / share; load > worst {
			fullest, worst = level, load
		}
	}
	return fullest
}

// topIsDue reports whether level 0 is large enough to pay for rewriting level 1, and either has
// many files or is a noticeable part of the table.
func (l levels) topIsDue() bool {
	size := float64(totalSize(l.files[0]))
	if size == 0 || 2*fanout(l.Compaction)*size < float64(totalSize(l.files[1])) {
		return false
	}
	return len(l.files[0]) >= l.MinThreshold || size >= topShare*float64(totalSize(l.files[len(l.files)-1]))
}

// cheapest returns the file of a level that rewrites the fewest bytes below for each of its own.
func (l levels) cheapest(level int) File {
	var best File
	lowest := math.Inf(1)
	for _, f := range l.files[level] {
		if cost := float64(totalSize(l.within(level+1, f.First, f.Last))) / float64(f.Size); cost < lowest {
			best, lowest = f, cost
		}
	}
	return best
}

// within returns the files of a level above 0 that have keys from first to last.
func (l levels) within(level int, first, last row.Key) []File {
	files := l.files[level]
	from := sort.Search(len(files), func(i int) bool { return bytes.Compare(files[i].Last, first) >= 0 })
	to := sort.Search(len(files), func(i int) bool { return bytes.Compare(files[i].First, last) > 0 })
	return files[from:to]
}

// push returns the job that takes files from a level to the next.
func (l levels) push(level int, files []File) Job {
	first, last := files[0].First, files[0].Last
	for _, f := range files[1:] {
		if bytes.Compare(f.First, first) < 0 {
			first = f.First
		}
		if bytes.Compare(f.Last, last) > 0 {
			last = f.Last
		}
	}
	inputs := slices.Concat(files, l.within(level+1, first, last))
	if len(inputs) == 1 && (level > 0 || inputs[0].Size <= l.SSTableBytes) {
		return Job{Kind: Move, Inputs: inputs, Level: level + 1}
	}
	return Job{Inputs: inputs, Level: level + 1, MaxFileSize: l.SSTableBytes}
}
