package row

import (
	"bytes"
	"slices"
	"sort"
)

// KeyRanges is a set of keys, as ranges that are in order and do not overlap. The nil set is empty.
type KeyRanges []KeyRange

// AllKeys returns the set of every key.
func AllKeys() KeyRanges { return KeyRanges{{}} }

// Union returns the keys that are in any of some ranges, which may be in any order. Those that touch are joined.
func Union(ranges ...KeyRange) (set KeyRanges) {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b KeyRange) int { return bytes.Compare(a.Start, b.Start) })
	for _, next := range sorted {
		if next.Empty() {
			continue
		}
		last := len(set) - 1
		if last < 0 || len(set[last].End) > 0 && bytes.Compare(set[last].End, next.Start) < 0 {
			set = append(set, next)
		} else if set[last].endsBefore(next) {
			set[last].End = next.End
		}
	}
	return set
}

func (r KeyRange) endsBefore(other KeyRange) bool { return len(r.End) > 0 && other.Reaches(r.End) }

// Intersect returns the keys that are in both sets.
func (s KeyRanges) Intersect(other KeyRanges) (both KeyRanges) {
	for len(s) > 0 && len(other) > 0 {
		common := s[0].Intersect(other[0])
		if !common.Empty() {
			both = append(both, common)
		}
		if s[0].endsBefore(other[0]) {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

// Complement returns the keys that are not in the set.
func (s KeyRanges) Complement() (rest KeyRanges) {
	var start Key
	for _, r := range s {
		if len(r.Start) > 0 {
			rest = append(rest, KeyRange{Start: start, End: r.Start})
		}
		if len(r.End) == 0 {
			return rest
		}
		start = r.End
	}
	return append(rest, KeyRange{Start: start})
}

// Contains reports whether a key is in the set.
func (s KeyRanges) Contains(key Key) bool {
	i := sort.Search(len(s), func(i int) bool { return s[i].Reaches(key) })
	return i < len(s) && s[i].Contains(key)
}
