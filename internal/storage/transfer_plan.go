package storage

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

const (
	// A file may travel whole if minWholeShare of it is wanted, for as long as the unwanted bytes of a
	// table stay under one part in wasteShare of the wanted: they take room on the other disk too.
	minWholeShare = 0.5
	wasteShare    = 8
	// A part goes on to the end of such a file if that adds no more than stretchFactor times the file's size.
	stretchFactor = 4
)

// A share is what is wanted of one file. Sizes are estimated from tokens, which are spread evenly.
type share struct {
	*file
	wanted  row.KeyRanges // not empty
	density float64       // bytes for each token
}

// sharesOf leaves out the files that have none of a selection.
func sharesOf(files []*file, keys Selection) (shares []share) {
	for _, f := range files {
		counted := row.KeyRanges{{Start: keyAt(compaction.Position(f.meta.First)), End: keyAfter(compaction.Position(f.meta.Last))}}
		if f.keep != nil {
			counted = counted.Intersect(f.keep)
		}
		wanted := counted.Intersect(keys.Wanted)
		if len(wanted) > 0 {
			spread := max(width(counted.Intersect(keys.Held)), width(wanted))
			shares = append(shares, share{file: f, wanted: wanted, density: float64(f.live) / spread})
		}
	}
	return shares
}

func filesOf(shares []share) []*file {
	files := make([]*file, len(shares))
	for i, f := range shares {
		files[i] = f.file
	}
	return files
}

// bytesTo returns the wanted bytes up to and including a position.
func (f share) bytesTo(last uint64) (bytes float64) {
	for _, r := range f.wanted {
		from, to := positionsOf(r)
		if from <= last {
			bytes += f.density * (float64(min(to, last)-from) + 1)
		}
	}
	return bytes
}

// fraction returns how much of the file is wanted, from 0 to 1.
func (f share) fraction() float64 { return f.bytesTo(math.MaxUint64) / float64(max(f.meta.Size, 1)) }

func wantedBytes(shares []share, last uint64) (bytes float64) {
	for _, f := range shares {
		bytes += f.bytesTo(last)
	}
	return bytes
}

// partEnd returns the last position of a part of about partBytes, stretched so as not to cut a file that could travel whole.
func partEnd(shares []share, partBytes int64) uint64 {
	low, high := uint64(0), uint64(math.MaxUint64)
	if wantedBytes(shares, high) <= float64(partBytes) {
		return high
	}
	for low < high {
		middle := low + (high-low)/2
		if wantedBytes(shares, middle) < float64(partBytes) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	end := high
	for _, f := range shares {
		last := compaction.Position(f.meta.Last)
		straddles := compaction.Position(f.meta.First) <= high && last > end
		if straddles && f.fraction() >= minWholeShare && wantedBytes(shares, last) <= float64(partBytes+stretchFactor*f.meta.Size) {
			end = last
		}
	}
	return end
}

// chooseWhole divides a part's files into those that travel as they are, and those of which the wanted keys are written anew.
func (x *Exporter) chooseWhole(shares []share) (whole, cut []share) {
	x.allowance += int64(wantedBytes(shares, math.MaxUint64) / wasteShare)
	slices.SortFunc(shares, func(a, b share) int { return cmp.Compare(b.fraction(), a.fraction()) })
	for _, f := range shares {
		waste := int64((1 - f.fraction()) * float64(f.meta.Size))
		if !f.damaged.Load() && f.fraction() >= minWholeShare && waste <= x.allowance {
			x.allowance -= waste
			whole = append(whole, f)
		} else {
			cut = append(cut, f)
		}
	}
	return whole, cut
}

// keyAt returns the bound before the keys of a position, as [compaction.Position] counts them.
func keyAt(position uint64) row.Key { return binary.BigEndian.AppendUint64(nil, position) }

// keyAfter returns the bound that follows the keys of a position, which is open after the last.
func keyAfter(position uint64) row.Key {
	if position == math.MaxUint64 {
		return nil
	}
	return keyAt(position + 1)
}

func tokenAt(position uint64) int64 { return keyAt(position).Token() }

// positionsOf returns the first and the last position of a range.
func positionsOf(r row.KeyRange) (first, last uint64) {
	first = compaction.Position(r.Start)
	if len(r.End) == 0 {
		return first, math.MaxUint64
	}
	return first, max(first+1, compaction.Position(r.End)) - 1
}

// width counts the tokens of some ranges.
func width(ranges row.KeyRanges) (tokens float64) {
	for _, r := range ranges {
		first, last := positionsOf(r)
		tokens += float64(last-first) + 1
	}
	return tokens
}

// splitAfter divides ranges into the keys up to and including a position, and the others.
func splitAfter(ranges row.KeyRanges, last uint64) (before, after row.KeyRanges) {
	bound := keyAfter(last)
	if bound == nil {
		return ranges, nil
	}
	return ranges.Intersect(row.KeyRanges{{End: bound}}), ranges.Intersect(row.KeyRanges{{Start: bound}})
}
