package sstable

import (
	"encoding/binary"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// On disk a data block's entries are dealt into streams of like fields, with clusterings and times
// as differences from those before. Rows of a table mostly share one shape, which then compresses
// to next to nothing; left between the values it would cost a dozen bytes a row. The cache holds
// blocks unpacked, so reads that hit it pay nothing for this.
const (
	fragmentStream = iota // the count, flags and open range tombstone of each fragment
	shapeStream           // columns, kinds and other small numbers that repeat from row to row
	lengthStream          // of keys, paths and values
	keyStream             // partition keys, clusterings and paths
	timeStream            // timestamps and expiry times
	valueStream
	streams
)

// A cell's shape is its column + 1 above these bits. Zero ends a row's cells.
const (
	cellKindMask  = 0b011
	sameTimestamp = 0b100
	cellShapeBits = 3
)

// The flags of a row's or an element's shape.
const (
	hasPath = 1 << iota
	hasDeletion
	hasSpelling
)

// packer is a data block in the making.
type packer struct {
	number, fragments, entries int
	size                       int // once unpacked, without the open fragment's head

	streams           [streams][]byte
	clustering        []byte // of the entry before
	timestamp, expiry int64  // the last ones written
	buf               []byte
}

func (p *packer) put(stream int, n uint64) {
	p.streams[stream] = binary.AppendUvarint(p.streams[stream], n)
}

func (p *packer) putBytes(stream int, b []byte) {
	p.put(lengthStream, uint64(len(b)))
	p.streams[stream] = append(p.streams[stream], b...)
}

func (p *packer) putTime(last *int64, time int64) {
	p.streams[timeStream], *last = binary.AppendVarint(p.streams[timeStream], time-*last), time
}

// startFragment adds a key, without its token if that is the usual hash.
func (p *packer) startFragment(key row.Key) {
	if key.Token() == row.Token(key.Raw()) {
		p.put(fragmentStream, 0)
		p.putBytes(keyStream, key.Raw())
	} else {
		p.put(fragmentStream, 1)
		p.putBytes(keyStream, key)
	}
}

func (p *packer) endFragment(f *fragmentHead) {
	p.buf = f.appendCounts(p.buf[:0])
	p.streams[fragmentStream] = append(p.streams[fragmentStream], p.buf...)
	p.size += fieldSize(f.key) + len(p.buf)
	p.fragments++
}

func fieldSize(b []byte) int {
	size := len(b) + 1
	for n := len(b); n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

func entrySize(e *row.Entry) int {
	return fieldSize(e.Clustering) + fieldSize(e.Path) + fieldSize(e.Body)
}

func (p *packer) add(e *row.Entry) {
	p.entries++
	p.size += entrySize(e)
	p.putClustering(e.Clustering)
	switch e.Kind() {
	case row.PartitionEntry:
		d, _ := row.CutDeletion(e.Body)
		p.putDeletion(d)
	case row.BoundaryEntry:
		b := row.DecodeBoundary(e.Body)
		p.putDeletion(b.Before)
		p.putDeletion(b.After)
	case row.RowEntry, row.ElementEntry:
		p.putRow(e)
	}
}

// putClustering writes a clustering's last byte, or 0 if it is empty, and then the rest as what it
// shares with the one before and what it adds.
func (p *packer) putClustering(clustering []byte) {
	if len(clustering) == 0 {
		p.put(shapeStream, 0)
		return
	}
	n, shared := len(clustering)-1, 0
	for shared < min(n, len(p.clustering)) && clustering[shared] == p.clustering[shared] {
		shared++
	}
	p.put(shapeStream, uint64(clustering[n]))
	p.put(shapeStream, uint64(shared))
	p.put(shapeStream, uint64(n-shared))
	p.streams[keyStream] = append(p.streams[keyStream], clustering[shared:n]...)
	p.clustering = append(p.clustering[:shared], clustering[shared:]...)
}

func (p *packer) putDeletion(d row.Deletion) {
	p.streams[shapeStream] = codec.AppendBool(p.streams[shapeStream], d.Exists())
	if d.Exists() {
		p.putTime(&p.timestamp, d.Timestamp)
		p.putTime(&p.expiry, d.DeletedAt)
	}
}

func (p *packer) putRow(e *row.Entry) {
	header, cells := row.DecodeBody(e.Body)
	flags := len(p.streams[shapeStream])
	p.put(shapeStream, 0)
	if len(e.Path) > 0 {
		p.streams[shapeStream][flags] |= hasPath
		p.putBytes(keyStream, e.Path)
	}
	if header.Deletion.Exists() {
		p.streams[shapeStream][flags] |= hasDeletion
		p.putDeletion(header.Deletion)
	}
	if len(header.Spelling) > 0 {
		p.streams[shapeStream][flags] |= hasSpelling
		p.putBytes(valueStream, header.Spelling)
	}
	for c := (row.Cell{}); cells.Next(&c); {
		p.putCell(&c)
	}
	p.put(shapeStream, 0)
}

func (p *packer) putCell(c *row.Cell) {
	shape := (uint64(c.Column)+1)<<cellShapeBits | uint64(c.Kind)
	if c.Timestamp == p.timestamp {
		shape |= sameTimestamp
	} else {
		p.putTime(&p.timestamp, c.Timestamp)
	}
	p.put(shapeStream, shape)
	if c.Kind == row.Expiring {
		p.put(shapeStream, uint64(c.TTL))
	}
	if c.Kind == row.Expiring || c.Kind == row.Tombstone {
		p.putTime(&p.expiry, c.Expiry)
	}
	if c.Kind != row.Tombstone {
		p.putBytes(valueStream, c.Value)
	}
}

// finish returns the block, valid until the packer is next used, and starts another.
func (p *packer) finish(last bool) []byte {
	place := p.number << 1
	if last {
		place |= 1
	}
	b := p.buf[:0]
	for _, n := range [...]int{place, p.fragments, p.entries, p.size} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for i, stream := range p.streams {
		b, p.streams[i] = codec.AppendBytes(b, stream), stream[:0]
	}
	*p = packer{number: p.number + 1, streams: p.streams, clustering: p.clustering[:0], buf: b}
	return b
}
