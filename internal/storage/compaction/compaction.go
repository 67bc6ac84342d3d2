// Package compaction decides which SSTables of a table to merge next.
//
// A strategy is a pure function from file metadata and a time to a Job; the store runs the job and
// asks again. Following Pick until it has nothing to offer always ends, and keeps the files of each
// level above 0 disjoint. Files need no preparation when a table changes strategy: the size-tiered
// and time-window strategies ignore levels and write to level 0, where any overlap is allowed.
package compaction

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// File is a live SSTable.
type File struct {
	ID    uint64
	Level int
	*sstable.Metadata
}

// Kind says what a job does with its inputs.
type Kind uint8

// The kinds of job.
const (
	Merge Kind = iota // rewrite the inputs as one sorted run
	Move              // change the inputs' level, without reading them
	Drop              // delete the inputs, without reading them
)

// String returns the kind as a verb.
func (k Kind) String() string { return [...]string{"merge", "move", "drop"}[k] }

// Job is one step of compaction.
type Job struct {
	Kind   Kind
	Inputs []File
	// Level is where the output goes.
	Level int
	// MaxFileSize is the size at which the output is split. Zero asks for one file.
	MaxFileSize int64
}

// Limits tell a strategy what it may treat as garbage.
type Limits struct {
	// Now is the time in seconds.
	Now int64
	// GCBefore is the time in seconds before which deletions and expiries have served their grace.
	GCBefore int64
	// OldestUnflushed is the lowest write timestamp that the table holds outside its SSTables, or
	// math.MaxInt64 if there is none.
	OldestUnflushed int64
}

// Pick returns the most useful job, if there is one. No other job of the table may be running.
func Pick(o schema.Compaction, files []File, limits Limits) (Job, bool) {
	if o.Disabled {
		return Job{}, false
	}
	if dead := expired(files, limits); len(dead) > 0 {
		return Job{Kind: Drop, Inputs: dead}, true
	}
	var job Job
	switch o.Strategy {
	case schema.SizeTiered:
		job.Inputs = pickTier(o, files)
	case schema.Leveled:
		job = newLevels(o, files).pick()
	case schema.TimeWindow:
		job.Inputs = pickWindow(o, files, limits.Now)
	}
	if len(job.Inputs) == 0 {
		job = pickGarbage(o, files, limits)
	}
	return job, len(job.Inputs) > 0
}

// Major returns the jobs of a full compaction. Their inputs are disjoint and cover every file.
func Major(o schema.Compaction, files []File) []Job {
	if len(files) == 0 {
		return nil
	}
	switch o.Strategy {
	case schema.Leveled:
		return []Job{{Inputs: files, Level: levelFor(o, totalSize(files)), MaxFileSize: o.SSTableBytes}}
	case schema.TimeWindow:
		var jobs []Job
		for _, window := range windows(o, files) {
			jobs = append(jobs, Job{Inputs: window})
		}
		return jobs
	default:
		return []Job{{Inputs: files}}
	}
}

// Writers are slowed once this many files wait to be merged, and stopped at the second number.
// The gap lets flushes go on while one long merge runs.
const (
	slowAtFiles = 32
	stopAtFiles = 128
)

// Backlog says how far compaction has fallen behind, from 0 (writers need not wait) to 1 (they
// should stop). It is above 0 only when Pick has a job.
func Backlog(o schema.Compaction, files []File) float64 {
	if o.Disabled || len(files) <= slowAtFiles {
		return 0
	}
	waiting := 0
	switch o.Strategy {
	case schema.SizeTiered:
		waiting = crowded(o, files)
	case schema.Leveled:
		waiting = crowded(o, newLevels(o, files).files[0])
	case schema.TimeWindow:
		for _, window := range windows(o, files) {
			waiting += crowded(o, window)
		}
	}
	return min(1, max(0, float64(waiting-slowAtFiles)/(stopAtFiles-slowAtFiles)))
}

func totalSize(files []File) int64 {
	var size int64
	for _, f := range files {
		size += f.Size
	}
	return size
}

// bySize returns a copy of files, smallest first.
func bySize(files []File) []File {
	return slices.SortedFunc(slices.Values(files), func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.ID, b.ID))
	})
}
