package row

import (
	"bytes"
	"encoding/binary"
	"iter"
	"sort"

	"github.com/anillodb/anillo/internal/codec"
)

// An Update is encoded entries, in ascending order, for one partition.
type Update struct {
	Table   TableID
	Key     Key
	Entries []byte
}

// A Mutation is updates under one token. It is one log record, and is applied
// and seen atomically.
type Mutation []Update

// Token returns the token that the updates share.
func (m Mutation) Token() int64 { return m[0].Key.Token() }

// Size returns the bytes of keys and entries.
func (m Mutation) Size() (size int) {
	for i := range m {
		size += len(m[i].Key) + len(m[i].Entries)
	}
	return size
}

// AppendMutation appends m in the encoding that logs and peers share.
func AppendMutation(dst []byte, m Mutation) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(m)))
	for i := range m {
		dst = codec.AppendBytes(codec.AppendBytes(append(dst, m[i].Table[:]...), m[i].Key), m[i].Entries)
	}
	return dst
}

// ReadMutation appends to dst the updates that AppendMutation wrote. They alias
// the reader's buffer.
func ReadMutation(dst Mutation, r *codec.Reader) Mutation {
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		dst = append(dst, Update{Table: r.ID(), Key: r.Bytes(), Entries: r.Bytes()})
	}
	return dst
}

// NewCursor returns a cursor over one partition's encoded entries.
func NewCursor(key Key, entries []byte) Cursor {
	c := &updateCursor{only: [1]Update{{Key: key, Entries: entries}}}
	c.updates = c.only[:]
	return c
}

// Partitions returns a cursor over updates that are in key order, one to a key.
// Like any cursor, it is also the Iterator of all that it holds.
func Partitions(updates []Update) Cursor { return &updateCursor{updates: updates} }

type updateCursor struct {
	updates []Update
	only    [1]Update
	entries []byte
	rest    []byte
	entry   Entry
	gaps    []gap // the partition's index, built by its first Seek
	at      int   // the gap that Prev steps back from
}

// A gap is the place before an entry, or after the last.
type gap struct {
	offset int
	open   Deletion
}

func (c *updateCursor) NextPartition() (key Key) {
	c.entries, c.gaps = nil, c.gaps[:0]
	if len(c.updates) > 0 {
		key, c.entries, c.updates = c.updates[0].Key, c.updates[0].Entries, c.updates[1:]
	}
	c.rest = c.entries
	return key
}

func (c *updateCursor) HasHead() bool { return true }
func (c *updateCursor) Err() error    { return nil }
func (c *updateCursor) Close()        {}

func (c *updateCursor) SkipElements(_, _ []byte) {}

func (c *updateCursor) Next() *Entry {
	if len(c.rest) == 0 {
		return nil
	}
	c.rest = c.entry.Decode(c.rest)
	return &c.entry
}

func (c *updateCursor) Prev() *Entry {
	if c.at == 0 {
		return nil
	}
	c.at--
	return c.entryAt(c.at)
}

func (c *updateCursor) entryAt(i int) *Entry {
	c.entry.Decode(c.entries[c.gaps[i].offset:])
	return &c.entry
}

func (c *updateCursor) Seek(clustering []byte) Deletion {
	if len(c.gaps) == 0 {
		c.index()
	}
	c.at = sort.Search(len(c.gaps)-1, func(i int) bool {
		return bytes.Compare(c.entryAt(i).Clustering, clustering) >= 0
	})
	c.rest = c.entries[c.gaps[c.at].offset:]
	return c.gaps[c.at].open
}

func (c *updateCursor) index() {
	var g gap
	c.rest, c.gaps = c.entries, append(c.gaps, g)
	for e := c.Next(); e != nil; e = c.Next() {
		if g.offset = len(c.entries) - len(c.rest); e.Kind() == BoundaryEntry {
			g.open = DecodeBoundary(e.Body).After
		}
		c.gaps = append(c.gaps, g)
	}
}

// Chunks cuts a forward iterator into updates of about maxBytes that can each be
// applied alone, so that a partition of any size can be streamed. An update is
// valid until the next. The caller checks the iterator's error.
func Chunks(it Iterator, table TableID, maxBytes int) iter.Seq[Update] {
	return func(yield func(Update) bool) {
		var chunk []byte
		for key := it.NextPartition(); key != nil; key = it.NextPartition() {
			var open Deletion
			chunk = chunk[:0]
			for e := it.Next(); e != nil; e = it.Next() {
				if len(chunk) >= maxBytes {
					end, start := cutBefore(e, open)
					if !yield(Update{Table: table, Key: key, Entries: append(chunk, end...)}) {
						return
					}
					chunk = append(chunk[:0], start...)
					if e.Kind() == BoundaryEntry {
						open = DecodeBoundary(e.Body).After
						continue
					}
				}
				if chunk = AppendEntry(chunk, e); e.Kind() == BoundaryEntry {
					open = DecodeBoundary(e.Body).After
				}
			}
			if it.Err() != nil || len(chunk) > 0 && !yield(Update{Table: table, Key: key, Entries: chunk}) {
				return
			}
		}
	}
}

// cutBefore returns the entries that close the open range tombstone in one
// chunk and reopen it in the next. If e is a boundary, they are its two halves.
func cutBefore(e *Entry, open Deletion) (end, start []byte) {
	if e.Kind() == BoundaryEntry {
		return appendBoundaryEntry(nil, e.Clustering, Boundary{Before: open}),
			appendBoundaryEntry(nil, e.Clustering, Boundary{After: DecodeBoundary(e.Body).After})
	}
	if !open.Exists() {
		return nil, nil
	}
	around := RowSlice(e.Clustering)
	return appendBoundaryEntry(nil, around.End, Boundary{Before: open}),
		appendBoundaryEntry(nil, around.Start, Boundary{After: open})
}

func appendBoundaryEntry(dst, bound []byte, b Boundary) []byte {
	if b == (Boundary{}) {
		return dst
	}
	return AppendEntry(dst, &Entry{Clustering: bound, Body: AppendBoundary(nil, b)})
}
