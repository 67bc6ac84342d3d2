package row

import (
	"bytes"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/codec"
)

// A clustering ends with one of these bytes. Each of its components begins with
// a byte between At and After, so a prefix's bounds enclose all that extends it.
const (
	Before byte = 0x20 // a bound before everything with this prefix
	At     byte = 0x38 // the row with exactly these components
	After  byte = 0x60 // a bound after everything with this prefix

	staticByte byte = 0x10
)

// Static is the clustering of a partition's static row.
var Static = []byte{staticByte}

// An Entry is the unit that is stored, merged and sent. Its position tells its kind.
type Entry struct {
	Clustering []byte
	Path       []byte // empty except for an element: see AppendPath
	Body       []byte
}

// EntryKind tells what an entry's body holds.
type EntryKind uint8

// The kinds of entry.
const (
	PartitionEntry EntryKind = iota // a Deletion of the whole partition
	RowEntry                        // a Header and cells, of the static row too
	ElementEntry                    // one cell of an unfrozen collection or user type
	BoundaryEntry                   // a Boundary between range tombstones
)

// Kind returns the entry's kind.
func (e *Entry) Kind() EntryKind {
	switch {
	case len(e.Path) > 0:
		return ElementEntry
	case len(e.Clustering) == 0:
		return PartitionEntry
	case IsBound(e.Clustering):
		return BoundaryEntry
	}
	return RowEntry
}

// IsBound reports whether a clustering lies between rows.
func IsBound(clustering []byte) bool {
	n := len(clustering)
	return n > 0 && (clustering[n-1] == Before || clustering[n-1] == After)
}

// IsHead reports whether a clustering belongs to the partition's head: its
// tombstone and static row, which lead in either direction.
func IsHead(clustering []byte) bool { return len(clustering) == 0 || clustering[0] == staticByte }

// AppendBound appends the bound, Before or After, that adjoins a row.
func AppendBound(dst, clustering []byte, side byte) []byte {
	return append(append(dst, clustering[:len(clustering)-1]...), side)
}

const pathColumnSize = 4

// AppendPath appends the Path of the element that has this key in a column.
func AppendPath(dst []byte, column ColumnID, key []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(column)), key...)
}

// ElementKey returns an element's key: its Path without the column.
func (e *Entry) ElementKey() []byte { return e.Path[pathColumnSize:] }

// Compare orders two entries as an iterator yields them. In reverse the head
// still leads, and a row still precedes its elements.
func Compare(a, b *Entry, reverse bool) int {
	c := bytes.Compare(a.Clustering, b.Clustering)
	switch {
	case c == 0:
		return bytes.Compare(a.Path, b.Path)
	case reverse && !IsHead(a.Clustering) && !IsHead(b.Clustering):
		return -c
	}
	return c
}

// AppendEntry appends an entry in the encoding that logs and peers share.
func AppendEntry(dst []byte, e *Entry) []byte {
	return codec.AppendBytes(codec.AppendBytes(codec.AppendBytes(dst, e.Clustering), e.Path), e.Body)
}

// Decode sets e to the first of the encoded entries and returns the rest.
func (e *Entry) Decode(entries []byte) (rest []byte) {
	e.Clustering, rest = cutField(entries)
	e.Path, rest = cutField(rest)
	e.Body, rest = cutField(rest)
	return rest
}

// CopyFrom makes e a copy of other, reusing e's memory.
func (e *Entry) CopyFrom(other *Entry) {
	e.Clustering = append(e.Clustering[:0], other.Clustering...)
	e.Path = append(e.Path[:0], other.Path...)
	e.Body = append(e.Body[:0], other.Body...)
}

func cutField(b []byte) (field, rest []byte) {
	n, b := cutUvarint(b)
	return b[:n:n], b[n:]
}

func cutUvarint(b []byte) (uint64, []byte) {
	if b[0] < 0x80 {
		return uint64(b[0]), b[1:]
	}
	v, n := binary.Uvarint(b)
	return v, b[n:]
}

func cutInt64(b []byte) (int64, []byte) { return int64(binary.BigEndian.Uint64(b)), b[8:] }
