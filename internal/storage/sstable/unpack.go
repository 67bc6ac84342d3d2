package sstable

import (
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// unpacker turns a data block's streams back into entries. One that is reused stops allocating.
type unpacker struct {
	streams           [streams][]byte
	timestamp, expiry int64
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

// unpack fills b from the contents of a data block, and reports whether those are well formed.
func (u *unpacker) unpack(b *block, contents []byte) bool {
	r := codec.NewReader(contents)
	place, fragments, entries, size := r.Uvarint(), r.Count(), r.Count(), r.Uvarint()
	for i := range u.streams {
		u.streams[i] = r.Bytes()
	}
	if r.Err() != nil || fragments == 0 || size > maxBlockBytes {
		return false
	}
	u.timestamp, u.expiry, u.clustering, u.malformed = 0, 0, u.clustering[:0], false
	b.number, b.last = int(place>>1), place&1 != 0
	b.data = slices.Grow(b.data[:0], int(size))
	b.tokens = slices.Grow(b.tokens[:0], fragments)
	b.fragments = slices.Grow(b.fragments[:0], fragments)
	b.entries = slices.Grow(b.entries[:0], entries)
	for range fragments {
		f := u.getFragment()
		if f.entries == 0 || f.entries > entries-len(b.entries) {
			return false
		}
		b.tokens = append(b.tokens, tokenOf(f.key))
		b.fragments = append(b.fragments, fragment{uint32(len(b.data)), uint32(len(b.entries))})
		b.data = f.appendCounts(codec.AppendBytes(b.data, f.key))
		for range f.entries {
			b.entries = append(b.entries, uint32(len(b.data)))
			if b.data = u.appendEntry(b.data); u.malformed || len(b.data) > int(size) {
				return false
			}
		}
	}
	return true
}

func (u *unpacker) getFragment() (f fragmentHead) {
	hashed := u.get(fragmentStream) == 0
	if f.key = u.getBytes(keyStream); hashed {
		u.key = row.AppendKey(u.key[:0], f.key)
		f.key = u.key
	}
	r := codec.NewReader(u.streams[fragmentStream])
	f.readCounts(r)
	u.malformed, u.streams[fragmentStream] = u.malformed || r.Err() != nil, r.Rest()
	return f
}

func (u *unpacker) appendEntry(dst []byte) []byte {
	e := row.Entry{Clustering: u.getClustering()}
	switch e.Kind() {
	case row.PartitionEntry:
		u.body = row.AppendDeletion(u.body[:0], u.getDeletion())
	case row.BoundaryEntry:
		u.body = row.AppendBoundary(u.body[:0], row.Boundary{Before: u.getDeletion(), After: u.getDeletion()})
	case row.RowEntry, row.ElementEntry:
		e.Path = u.getRow()
	}
	e.Body = u.body
	return row.AppendEntry(dst, &e)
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
	var header row.Header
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
	w := row.NewBody(u.body[:0], header)
	var c row.Cell
	for shape := u.get(shapeStream); shape != 0; shape = u.get(shapeStream) {
		c.Column, c.Kind, c.Timestamp = row.ColumnID(shape>>cellShapeBits-1), row.CellKind(shape&cellKindMask), u.timestamp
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
		w.Add(&c)
	}
	u.body = w.Body
	return path
}
