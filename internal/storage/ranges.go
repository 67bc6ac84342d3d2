package storage

import (
	"bytes"
	"slices"

	"github.com/anillodb/anillo/internal/row"
)

// coalesce returns ranges in order, with those that touch joined.
func coalesce(ranges []row.KeyRange) (joined []row.KeyRange) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b row.KeyRange) int { return bytes.Compare(a.Start, b.Start) }) {
		last := len(joined) - 1
		switch {
		case r.Empty():
		case last < 0 || !joined[last].Reaches(r.Start) && !bytes.Equal(joined[last].End, r.Start):
			joined = append(joined, r)
		case len(joined[last].End) > 0 && r.Reaches(joined[last].End):
			joined[last].End = r.End
		}
	}
	return joined
}

// complement returns the keys that are in none of some coalesced ranges.
func complement(ranges []row.KeyRange) (rest []row.KeyRange) {
	var start row.Key
	for _, r := range ranges {
		if len(r.Start) > 0 {
			rest = append(rest, row.KeyRange{Start: start, End: r.Start})
		}
		if len(r.End) == 0 {
			return rest
		}
		start = r.End
	}
	return append(rest, row.KeyRange{Start: start})
}

// intersect returns the keys that are in both of two lists of coalesced ranges.
func intersect(a, b []row.KeyRange) (both []row.KeyRange) {
	for len(a) > 0 && len(b) > 0 {
		if r := a[0].Intersect(b[0]); !r.Empty() {
			both = append(both, r)
		}
		if len(a[0].End) > 0 && b[0].Reaches(a[0].End) {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return both
}

// containsKey reports whether one of some coalesced ranges holds a key.
func containsKey(ranges []row.KeyRange, key row.Key) bool {
	i, _ := slices.BinarySearchFunc(ranges, key, func(r row.KeyRange, key row.Key) int {
		if r.Reaches(key) {
			return 1
		}
		return -1
	})
	return i < len(ranges) && ranges[i].Contains(key)
}
