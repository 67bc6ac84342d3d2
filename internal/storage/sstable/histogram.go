package sstable

import (
	"cmp"
	"slices"
)

// maxBins limits a histogram.
const maxBins = 64

// Histogram counts tombstones and expiring cells by the second at which they count as deleted.
// When it runs out of bins it joins neighbours under the later time, so it never overstates what
// is dead.
type Histogram []Bin

// Bin counts the deletions after the previous bin's time, up to its own.
type Bin struct {
	Time  int64
	Count int64
}

// Before returns at most the number of deletions before a time.
func (h Histogram) Before(time int64) int64 {
	var n int64
	for _, bin := range h {
		if bin.Time < time {
			n += bin.Count
		}
	}
	return n
}

// histogramBuilder rounds times up to a multiple of a power of two, which it raises whenever the
// bins overflow. Each bin remembers the latest time that it really saw.
type histogramBuilder struct {
	bins  Histogram
	shift uint
}

func (b *histogramBuilder) add(time int64) {
	i, found := slices.BinarySearchFunc(b.bins, time>>b.shift, func(bin Bin, slot int64) int {
		return cmp.Compare(bin.Time>>b.shift, slot)
	})
	if found {
		b.bins[i] = Bin{max(b.bins[i].Time, time), b.bins[i].Count + 1}
		return
	}
	b.bins = slices.Insert(b.bins, i, Bin{time, 1})
	for len(b.bins) > maxBins {
		b.shift++
		joined := b.bins[:1]
		for _, bin := range b.bins[1:] {
			if last := &joined[len(joined)-1]; last.Time>>b.shift == bin.Time>>b.shift {
				*last = Bin{bin.Time, last.Count + bin.Count}
			} else {
				joined = append(joined, bin)
			}
		}
		b.bins = joined
	}
}
