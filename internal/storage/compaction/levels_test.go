package compaction

import (
	"fmt"
	"math"
	"testing"
)

// The first release stops writers if it finds many files in level 0.
func TestLevelsAreFoundInFilesThatWereNotCutAtShards(t *testing.T) {
	var files []File
	counts := []int{0: 1, 1: 100, 2: 1000}
	for _, count := range counts {
		width := math.MaxUint64 / uint64(count)
		for i := range uint64(count) {
			f := fileOf(Shard{}, 160*megabyte)
			f.ID = uint64(len(files))
			f.First, f.Last = keyAt(i*width), keyAt((i+1)*width-1)
			f.Depth = GuessDepth(f.Metadata, DefaultMinFileBytes)
			files = append(files, f)
		}
	}
	for most, want := range map[int]string{1: "map[0:101 1:1000]", 4: "map[0:1 1:100 2:1000]"} {
		levels, sizes := Levels(files, most), map[int]int{}
		for _, f := range files {
			sizes[levels[f.ID]]++
		}
		if got := fmt.Sprint(sizes); got != want {
			t.Errorf("in at most %d levels the files are %s, want %s", most, got, want)
		}
	}
}
