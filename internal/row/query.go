package row

import (
	"bytes"
	"slices"

	"github.com/anillodb/anillo/internal/budget"
)

// A Slice holds the rows between two bounds, each of which ends in Before or After.
type Slice struct{ Start, End []byte }

// Whole is the slice that holds every row.
var Whole = Slice{Start: []byte{Before}, End: []byte{After}}

// RowSlice returns the slice that holds just this row.
func RowSlice(clustering []byte) Slice {
	n := len(clustering)
	bounds := AppendBound(AppendBound(make([]byte, 0, 2*n), clustering, Before), clustering, After)
	return Slice{Start: bounds[:n:n], End: bounds[n:]}
}

// Empty reports whether the slice can hold no row.
func (s Slice) Empty() bool { return bytes.Compare(s.Start, s.End) >= 0 }

// Coalesce sorts slices in place, drops the empty ones and joins those that
// touch, as a Query needs them.
func Coalesce(all []Slice) []Slice {
	slices.SortFunc(all, func(a, b Slice) int { return bytes.Compare(a.Start, b.Start) })
	joined := all[:0]
	for _, s := range all {
		switch last := len(joined) - 1; {
		case s.Empty():
		case last < 0 || bytes.Compare(s.Start, joined[last].End) > 0:
			joined = append(joined, s)
		case bytes.Compare(s.End, joined[last].End) > 0:
			joined[last].End = s.End
		}
	}
	return joined
}

// A Query selects entries of one table. Each partition's head is always selected.
type Query struct {
	Table TableID
	Key   Key      // one partition; if nil, Range applies
	Range KeyRange // partitions, always in ascending order
	// Slices are ascending and coalesced, also in reverse. Nil selects every
	// row; empty but not nil, none.
	Slices  []Slice
	Reverse bool
	// Resume is a clustering to continue after, in the partition that Key or
	// Range.Start names.
	Resume []byte
	// From, if it has a clustering, is where an earlier page ended in that partition. The
	// elements before it are left out: those of its own row, and static ones.
	From  Entry
	Limit int   // how many live rows the reader expects to want; zero if unknown
	Now   int64 // the time at which expiry is judged
	// Point promises that the query names single rows, so that it needs no watch on its progress.
	Point bool
	// Lookup, if set, lets a replica leave out the rows that an index rules out.
	Lookup *Lookup
	// Memory, if set, counts what the read allocates on this node. The read may then fail with budget.ErrShort.
	Memory *budget.Reservation
}

// Resumes reports whether Resume and From apply to a partition.
func (q *Query) Resumes(key Key) bool { return q.Key != nil || bytes.Equal(key, q.Range.Start) }

// A Lookup asks for the rows that have a term of a secondary index within bounds.
// Other rows may come too, so the reader filters what it gets.
type Lookup struct {
	Index TableID
	Terms Slice // each bound is a term, or nothing, and then Before or After
}

// A Cursor moves over the stored entries of some partitions. What it returns is
// valid until it next moves, and a key until the next partition.
type Cursor interface {
	// NextPartition moves to before the first entry of the next partition, and
	// returns nil after the last.
	NextPartition() Key
	// HasHead reports whether the partition may have a tombstone or static
	// entries. False spares a seeking read a visit to the partition's start.
	HasHead() bool
	// Seek moves to before the first entry whose clustering is not less than the
	// given one, and returns the range tombstone in force at that gap.
	Seek(clustering []byte) Deletion
	// SkipElements, after Next has returned an element of a row, may step over more of that row's
	// elements: those whose path is less than before, or any if that is nil.
	SkipElements(clustering, before []byte)
	// Next steps over the following entry, or returns nil at the partition's end.
	Next() *Entry
	// Prev steps back over the preceding entry, or returns nil at the
	// partition's start. It is only called after Seek or Prev.
	Prev() *Entry
	// Err returns the fault, if any, that ended the cursor early.
	Err() error
	// Close releases the cursor, which must not be used or closed again.
	Close()
}

// An Iterator yields partitions in key order, and their entries in the order of
// Compare. A partition may turn out to have none, and may be left unfinished.
// Range tombstones that open in a partition also close in it. An entry is valid
// until the next call, and a key until the next partition.
type Iterator interface {
	// NextPartition returns nil after the last partition.
	NextPartition() Key
	// Next returns nil, and keeps doing so, at the partition's end.
	Next() *Entry
	// Err returns the fault, if any, that ended the iterator early.
	Err() error
	// Close releases the iterator, which must not be used or closed again.
	Close()
}
