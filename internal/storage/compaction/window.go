package compaction

import (
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

// WindowStart returns the start, in seconds, of the time window that holds a file's newest write.
func WindowStart(o schema.Compaction, f File) int64 {
	seconds := floorDiv(f.MaxTimestamp, max(1, int64(time.Second/o.TimestampUnit)))
	return floorDiv(seconds, windowSeconds(o)) * windowSeconds(o)
}

func windowSeconds(o schema.Compaction) int64 { return max(1, int64(o.Window/time.Second)) }

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// windows groups files by time window, newest first.
func windows(o schema.Compaction, files []File) [][]File {
	byStart := map[int64][]File{}
	for _, f := range files {
		start := WindowStart(o, f)
		byStart[start] = append(byStart[start], f)
	}
	var all [][]File
	for _, start := range slices.Backward(slices.Sorted(maps.Keys(byStart))) {
		all = append(all, byStart[start])
	}
	return all
}

// isOpen reports whether a window can expect more flushes. Besides those that the clock has not
// passed, that is the newest one while files still arrive: a load of old data would otherwise
// rewrite the whole window after every flush.
func isOpen(o schema.Compaction, window []File, newest bool, limits Limits) bool {
	since := limits.Now - windowSeconds(o)
	return WindowStart(o, window[0]) > since || newest && limits.LastFlush > since
}
