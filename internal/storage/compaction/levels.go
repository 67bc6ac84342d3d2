package compaction

import (
	"bytes"
	"slices"
	"sort"
)

// Levels describes a leveled table as levels from 1 up to at most so many, by file id. The files of a level do
// not overlap, and the last level is the largest. It goes by keys, since the first release did not cut files at shards.
func Levels(files []File, most int) map[uint64]int {
	rest := slices.SortedFunc(slices.Values(files), func(a, b File) int { return bytes.Compare(a.Last, b.Last) })
	var runs []map[uint64]bool
	for len(rest) > 0 && len(runs) < most {
		run := largestRun(rest)
		if len(runs) > 0 && len(run) < 2 {
			break
		}
		runs = append(runs, run)
		rest = slices.DeleteFunc(rest, func(f File) bool { return run[f.ID] })
	}
	levels := map[uint64]int{}
	for i, run := range runs {
		for id := range run {
			levels[id] = len(runs) - i
		}
	}
	return levels
}

// largestRun returns the files that have the most live bytes without overlapping. They must come in the order of their last keys.
func largestRun(files []File) map[uint64]bool {
	endingBefore := func(f File) int {
		return sort.Search(len(files), func(i int) bool { return bytes.Compare(files[i].Last, f.First) >= 0 })
	}
	best := make([]int64, len(files)+1) // the bytes of the largest run among the first so many
	for i, f := range files {
		best[i+1] = max(best[i], best[endingBefore(f)]+f.Live)
	}
	run := map[uint64]bool{}
	for n := len(files); n > 0; {
		if best[n] == best[n-1] {
			n--
			continue
		}
		run[files[n-1].ID] = true
		n = endingBefore(files[n-1])
	}
	return run
}
