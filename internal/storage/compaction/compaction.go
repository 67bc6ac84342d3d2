// Package compaction decides which SSTables of a table to merge next.
//
// Every file belongs to a [Shard] that holds all its keys. Flushes make files of wide shards. Files
// of one shard and of similar size are merged, and an output that is too large is cut among the
// shards below, so files stay small and no job needs more than a small part of the table's size in
// free space. The strategies differ in when they also merge a whole shard into one run.
//
// A strategy is a pure function from file metadata and a time to a Job; the store runs the job and
// asks again. Following Pick until it has nothing to offer always ends. Files need no preparation
// when a table changes strategy, and any jobs with different inputs may run side by side.
package compaction

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// File is a live SSTable.
type File struct {
	ID uint64
	// Depth is that of the file's shard.
	Depth int
	// Live is the file's size, less an estimate of what lies in ranges that have been given up.
	Live int64
	*sstable.Metadata
}

// Kind says what a job does with its inputs.
type Kind uint8

// The kinds of job.
const (
	Merge Kind = iota // rewrite the inputs as one sorted run
	Drop              // delete the inputs, without reading them
)

// String returns the kind as a verb.
func (k Kind) String() string { return [...]string{"merge", "drop"}[k] }

// Job is one step of compaction.
type Job struct {
	Kind   Kind
	Inputs []File
	// Depth is that of the shards into which the output is cut.
	Depth int
	// Consolidates says that the inputs are all the files within a shard.
	Consolidates bool
}

// Limits tell a strategy how to cut files, what it may treat as garbage, and how much space it has.
type Limits struct {
	Layout
	// Now is the time in seconds.
	Now int64
	// LastFlush is the time in seconds at which the table last got files from a flush or from outside.
	LastFlush int64
	// GCBefore is the time in seconds before which deletions and expiries have served their grace.
	GCBefore int64
	// OldestElsewhere is the lowest write timestamp that the table holds outside the files that the
	// strategy is shown, or math.MaxInt64 if there is none.
	OldestElsewhere int64
	// Room is the most that a merge may read.
	Room int64
	// Memory is what a merge should hold at most, by [Memory]. Zero is no limit.
	Memory int64
	// Short says that the disk is short of space, so that ranges which were given up are worth a rewrite.
	Short bool
	// Reclaim says that overlap is too, though nobody knows how much of it is overwritten.
	Reclaim bool
}

// reclaimShare: a surplus of less than one part in so many is left alone even when space is short.
const reclaimShare = 64

type planner struct {
	schema.Compaction
	Limits
}

// Pick returns the most useful job for files that no other job is reading, if there is one.
func Pick(o schema.Compaction, files []File, limits Limits) (Job, bool) {
	if o.Disabled {
		return Job{}, false
	}
	if dead := expired(files, limits); len(dead) > 0 {
		return Job{Kind: Drop, Inputs: dead}, true
	}
	limits.Layout = limits.within(limits.Room)
	p := planner{o, limits}
	for i, group := range groups(o, files) {
		root := p.arrange(group)
		closed := o.Strategy == schema.TimeWindow && !isOpen(o, group, i == 0, limits)
		if job := p.pickIn(root, closed); len(job.Inputs) > 0 {
			return job, true
		}
	}
	if job := p.pickTrimmed(files); len(job.Inputs) > 0 {
		return job, true
	}
	job := p.pickGarbage(files)
	return job, len(job.Inputs) > 0
}

// groups returns the sets of files that are never merged with each other.
func groups(o schema.Compaction, files []File) [][]File {
	if o.Strategy == schema.TimeWindow {
		return windows(o, files)
	}
	return [][]File{files}
}

func (p *planner) pickIn(root *tree, closedWindow bool) Job {
	if !p.isDueForConsolidation(root, closedWindow) {
		return p.pickTier(root, p.MinThreshold)
	}
	// Reads pay for every file, so those that pile up meanwhile are merged first.
	if job := p.pickTier(root, 2*p.MinThreshold); len(job.Inputs) > 0 {
		return job
	}
	if job := p.consolidate(root); totalSize(job.Inputs) <= p.Room {
		return job
	}
	return p.pickTier(root, p.MinThreshold)
}

func (p *planner) isDueForConsolidation(root *tree, closedWindow bool) bool {
	if p.Reclaim && root.surplus() > root.run/reclaimShare {
		return true
	}
	// Ranges that were given up are no reason to rewrite a file while there is space.
	overlap := liveSize(root.allFiles()) - root.run
	if p.Strategy == schema.Leveled {
		// The shard that is merged has about twice the mean, so each byte is rewritten about Fanout times.
		return overlap > root.run/int64(2*max(p.Fanout, 2))
	}
	return closedWindow && overlap > 0
}

// NextMajor returns the next job of a compaction that rewrites all the files, of which there must be
// some. Unless the job is final, its output is among the files of the next call.
func NextMajor(o schema.Compaction, files []File, l Layout) (job Job, final bool) {
	return l.nextMajor(l.arrange(groups(o, files)[0]))
}

// Writers are slowed once this many files that may hold one partition wait to be merged, and stopped
// at the second number. The gap lets flushes go on while one long merge runs.
const (
	slowAtFiles = 32
	stopAtFiles = 128
)

// Backlog says how far compaction has fallen behind, from 0 (writers need not wait) to 1 (they
// should stop). It is above 0 only when Pick has a job, given room.
func Backlog(o schema.Compaction, files []File, l Layout) float64 {
	if o.Disabled || len(files) <= slowAtFiles {
		return 0
	}
	waiting := 0
	for _, group := range groups(o, files) {
		waiting += l.arrange(group).deepest(func(shard []File) int { return crowded(o, shard) })
	}
	return min(1, max(0, float64(waiting-slowAtFiles)/(stopAtFiles-slowAtFiles)))
}

// rowCopies is how often a merge holds a row while it reads one block and writes another.
const rowCopies = 6

// Memory estimates what a merge of some files holds: a row of each, and the copies of one.
func Memory(files []File) int64 {
	var sum, largest int64
	for _, f := range files {
		sum += f.LargestRow()
		largest = max(largest, f.LargestRow())
	}
	return sum + rowCopies*largest
}

func totalSize(files []File) (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

func liveSize(files []File) (size int64) {
	for _, f := range files {
		size += f.Live
	}
	return size
}

// bySize returns a copy of files, smallest first.
func bySize(files []File) []File {
	return slices.SortedFunc(slices.Values(files), func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Live, b.Live), cmp.Compare(a.ID, b.ID))
	})
}
