package sstable

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// unpacker turns a data block's streams back into entries. One that is reused stops allocating.
type unpacker struct {
	streams           [streams][]byte
	timestamp, expiry int64
	entries           int // in the fragments yet to come
	size              int // of the whole block, once unpacked
	malformed         bool

	key, clustering, body []byte
}

func (u *unpacker) get(stream int) uint64 {
	if s := u.streams[stream]; len(s) > 0 && s[0] < 0x80 {
		u.streams[stream] = s[1:]
		return uint64(s[0])
	}
	return u.getLong(stream)
}

func (u *unpacker) getLong(stream int) uint64 {
	n, size := binary.Uvarint(u.streams[stream])
	if size <= 0 {
		u.malformed = true
		return 0
	}
	u.streams[stream] = u.streams[stream][size:]
	return n
}

func (u *unpacker) take(stream int, n uint64) (b []byte) {
	s := u.streams[stream]
	if n > uint64(len(s)) {
		u.malformed = true
		return nil
	}
	u.streams[stream] = s[n:]
	return s[:n]
}

func (u *unpacker) getBytes(stream int) []byte { return u.take(stream, u.get(lengthStream)) }

func (u *unpacker) getTime(last *int64) int64 {
	zigzag := u.get(timeStream)
	*last += int64(zigzag>>1) ^ -int64(zigzag&1)
	return *last
}

// A selection is what a read of one partition wants of a block: that partition's head, and what
// lies from one clustering up to another. The zero value is the whole block.
type selection struct {
	key      row.Key
	from, to []byte // nil for no bound
}

// end returns a clustering that no selected entry is beyond.
func (s selection) end() []byte {
	if s.to == nil {
		return row.Whole.End
	}
	return s.to
}

func selectionOf(q *row.Query) selection {
	switch {
	case q.Slices == nil:
		return selection{key: q.Key}
	case len(q.Slices) == 0:
		return selection{q.Key, nil, row.Whole.Start}
	}
	return selection{q.Key, q.Slices[0].Start, q.Slices[len(q.Slices)-1].End}
}

// unpack fills b from the contents of a data block, and reports whether those are well formed.
func (u *unpacker) unpack(b *block, contents []byte, only selection) bool {
	r := codec.NewReader(contents)
	place, fragments, entries, size := r.Uvarint(), r.Count(), r.Count(), r.Uvarint()
	for i := range u.streams {
		u.streams[i] = r.Bytes()
	}
	if r.Err() != nil || fragments == 0 || size > maxBlockBytes {
		return false
	}
	u.timestamp, u.expiry = 0, 0
	u.clustering = u.clustering[:0]
	u.malformed = false
	u.entries = entries
	u.size = int(size)
	b.number = int(place >> 1)
	b.last = place&1 != 0
	b.data = slices.Grow(b.data[:0], u.size)
	b.tokens = slices.Grow(b.tokens[:0], fragments)
	b.fragments = slices.Grow(b.fragments[:0], fragments)
	b.entries = slices.Grow(b.entries[:0], entries)
	for ; fragments > 0 && !u.malformed; fragments-- {
		f, hashed := u.getFragment()
		switch {
		case only.key == nil:
			u.unpackFragment(b, &f, hashed)
		case isKey(f.key, hashed, only.key):
			f.key = only.key
			u.unpackSelection(b, &f, only)
			return !u.malformed
		default:
			for range f.entries {
				u.skipEntry(u.getClustering())
			}
		}
	}
	return !u.malformed
}

// getFragment returns the head of the next fragment. If hashed is set, the key lacks its token.
func (u *unpacker) getFragment() (f fragmentHead, hashed bool) {
	hashed = u.get(fragmentStream) == 0
	f.key = u.getBytes(keyStream)
	r := codec.NewReader(u.streams[fragmentStream])
	f.readCounts(r)
	u.streams[fragmentStream] = r.Rest()
	if r.Err() != nil || f.entries == 0 || f.entries > u.entries {
		u.malformed = true
		f.entries = 0
	}
	u.entries -= f.entries
	return f, hashed
}

// isKey reports whether a fragment's key, as it is stored, is key.
func isKey(stored []byte, hashed bool, key row.Key) bool {
	if !hashed {
		return bytes.Equal(stored, key)
	}
	return len(key) >= tokenBytes && bytes.Equal(stored, key.Raw()) && key.Token() == row.Token(stored)
}

func (u *unpacker) unpackFragment(b *block, f *fragmentHead, hashed bool) {
	if hashed {
		u.key = row.AppendKey(u.key[:0], f.key)
		f.key = u.key
	}
	b.addFragment(f, len(b.entries))
	for i := 0; i < f.entries && !u.malformed; i++ {
		u.addEntry(b, u.getClustering())
	}
}

// unpackSelection unpacks part of a fragment. Beside the selection it keeps the boundaries, which tell
// a seek what is deleted, and an entry on either side, which stops a scan short of the next block.
func (u *unpacker) unpackSelection(b *block, f *fragmentHead, only selection) {
	pastHead := false
	for i := 0; i < f.entries && !u.malformed; i++ {
		clustering := u.getClustering()
		if pastHead && !row.IsBound(clustering) && bytes.Compare(clustering, only.from) < 0 {
			u.skipEntry(clustering)
			continue
		}
		u.addEntry(b, clustering)
		pastHead = !row.IsHead(clustering)
		if only.to != nil && bytes.Compare(clustering, only.to) >= 0 {
			f.flags &^= continues
			break
		}
	}
	f.entries = len(b.entries)
	b.addFragment(f, 0)
}

func (b *block) addFragment(f *fragmentHead, firstEntry int) {
	b.tokens = append(b.tokens, tokenOf(f.key))
	b.fragments = append(b.fragments, fragment{uint32(len(b.data)), uint32(firstEntry)})
	b.data = f.appendCounts(codec.AppendBytes(b.data, f.key))
}

// addEntry unpacks the rest of the entry that has this clustering.
func (u *unpacker) addEntry(b *block, clustering []byte) {
	e := row.Entry{Clustering: clustering}
	switch e.Kind() {
	case row.PartitionEntry:
		u.body = row.AppendDeletion(u.body[:0], u.getDeletion())
	case row.BoundaryEntry:
		u.body = row.AppendBoundary(u.body[:0], row.Boundary{Before: u.getDeletion(), After: u.getDeletion()})
	case row.RowEntry, row.ElementEntry:
		e.Path = u.getRow()
	}
	e.Body = u.body
	b.entries = append(b.entries, uint32(len(b.data)))
	b.data = row.AppendEntry(b.data, &e)
	if len(b.data) > u.size {
		u.malformed = true
	}
}

// skipEntry steps over the rest of the entry that has this clustering.
func (u *unpacker) skipEntry(clustering []byte) {
	switch {
	case len(clustering) == 0:
		u.getDeletion()
	case row.IsBound(clustering):
		u.getDeletion()
		u.getDeletion()
	default:
		u.getRowHeader()
		var c row.Cell
		for shape := u.get(shapeStream); shape != 0; shape = u.get(shapeStream) {
			u.getCell(&c, shape)
		}
	}
}

func (u *unpacker) getClustering() []byte {
	end := byte(u.get(shapeStream))
	if end == 0 {
		return nil
	}
	shared := u.get(shapeStream)
	if shared > uint64(len(u.clustering)) {
		u.malformed = true
		return nil
	}
	u.clustering = append(append(u.clustering[:shared], u.take(keyStream, u.get(shapeStream))...), end)
	return u.clustering
}

func (u *unpacker) getDeletion() row.Deletion {
	if u.get(shapeStream) == 0 {
		return row.Deletion{}
	}
	return row.Deletion{Timestamp: u.getTime(&u.timestamp), DeletedAt: u.getTime(&u.expiry)}
}

// getRow sets the body to that of a row or an element, and returns its path.
func (u *unpacker) getRow() (path []byte) {
	path, header := u.getRowHeader()
	w := row.NewBody(u.body[:0], header)
	var c row.Cell
	for shape := u.get(shapeStream); shape != 0; shape = u.get(shapeStream) {
		u.getCell(&c, shape)
		w.Add(&c)
	}
	u.body = w.Body
	return path
}

func (u *unpacker) getRowHeader() (path []byte, header row.Header) {
	flags := u.get(shapeStream)
	if flags&hasPath != 0 {
		path = u.getBytes(keyStream)
	}
	if flags&hasDeletion != 0 {
		header.Deletion = u.getDeletion()
	}
	if flags&hasSpelling != 0 {
		header.Spelling = u.getBytes(valueStream)
	}
	return path, header
}

func (u *unpacker) getCell(c *row.Cell, shape uint64) {
	c.Column = row.ColumnID(shape>>cellShapeBits - 1)
	c.Kind = row.CellKind(shape & cellKindMask)
	c.Timestamp = u.timestamp
	if shape&sameTimestamp == 0 {
		c.Timestamp = u.getTime(&u.timestamp)
	}
	if c.Kind == row.Expiring {
		c.TTL = int64(u.get(shapeStream))
	}
	if c.Kind == row.Expiring || c.Kind == row.Tombstone {
		c.Expiry = u.getTime(&u.expiry)
	}
	if c.Kind != row.Tombstone {
		c.Value = u.getBytes(valueStream)
	}
}
