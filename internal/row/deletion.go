package row

import "encoding/binary"

// A Deletion covers the writes whose timestamp is no later than its own. The
// zero value covers nothing.
type Deletion struct {
	Timestamp int64
	DeletedAt int64 // when it was made, which starts its grace period
}

// Exists reports whether d is a deletion at all.
func (d Deletion) Exists() bool { return d.DeletedAt != 0 }

// Covers reports whether d deletes a write with this timestamp.
func (d Deletion) Covers(timestamp int64) bool { return d.Exists() && timestamp <= d.Timestamp }

// Merge returns the stronger of two deletions.
func (d Deletion) Merge(other Deletion) Deletion {
	switch {
	case !other.Exists():
		return d
	case !d.Exists(), other.Timestamp > d.Timestamp,
		other.Timestamp == d.Timestamp && other.DeletedAt > d.DeletedAt:
		return other
	}
	return d
}

// AppendDeletion appends d. Alone, it is the body of a PartitionEntry.
func AppendDeletion(dst []byte, d Deletion) []byte {
	dst = binary.AppendUvarint(dst, uint64(d.DeletedAt))
	if !d.Exists() {
		return dst
	}
	return binary.BigEndian.AppendUint64(dst, uint64(d.Timestamp))
}

// CutDeletion decodes the deletion at the start of b.
func CutDeletion(b []byte) (d Deletion, rest []byte) {
	deletedAt, rest := cutUvarint(b)
	if d.DeletedAt = int64(deletedAt); d.Exists() {
		d.Timestamp, rest = cutInt64(rest)
	}
	return d, rest
}

// A Boundary is a point where the range tombstone in force changes. It names
// the deletions on both sides, so that it reads the same in both directions.
type Boundary struct{ Before, After Deletion }

// crossing returns the boundary that a scan crosses from one deletion to the next.
func crossing(from, to Deletion, reverse bool) Boundary {
	if reverse {
		return Boundary{Before: to, After: from}
	}
	return Boundary{Before: from, After: to}
}

// Beyond returns the deletion in force once a scan has crossed the boundary.
func (b Boundary) Beyond(reverse bool) Deletion {
	if reverse {
		return b.Before
	}
	return b.After
}

// AppendBoundary appends the body of a BoundaryEntry.
func AppendBoundary(dst []byte, b Boundary) []byte {
	return AppendDeletion(AppendDeletion(dst, b.Before), b.After)
}

// DecodeBoundary decodes the body of a BoundaryEntry.
func DecodeBoundary(body []byte) (b Boundary) {
	b.Before, body = CutDeletion(body)
	b.After, _ = CutDeletion(body)
	return b
}
