package row

import (
	"bytes"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/codec"
)

// A Header is what a row's body holds ahead of its cells. An element's body is
// an empty header and one cell.
type Header struct {
	Deletion Deletion
	// Spelling is the clustering as it was written, where the sortable encoding
	// loses something, such as a decimal's scale.
	Spelling []byte
}

const (
	hasDeletion = 1 << iota
	hasSpelling
)

const (
	cellKindMask  = 0b011
	sameTimestamp = 0b100 // as the cell before, which is usual within a row
)

// A BodyWriter encodes the body of a row or an element.
type BodyWriter struct {
	Body      []byte
	cells     int
	timestamp int64
}

// NewBody starts a body at the end of dst.
func NewBody(dst []byte, h Header) BodyWriter {
	flags := len(dst)
	dst = append(dst, 0)
	if h.Deletion.Exists() {
		dst = AppendDeletion(dst, h.Deletion)
		dst[flags] |= hasDeletion
	}
	if len(h.Spelling) > 0 {
		dst = codec.AppendBytes(dst, h.Spelling)
		dst[flags] |= hasSpelling
	}
	return BodyWriter{Body: dst}
}

// Add appends a cell. Cells must come in column order.
func (w *BodyWriter) Add(c *Cell) {
	b := binary.AppendUvarint(w.Body, uint64(c.Column))
	if w.cells > 0 && c.Timestamp == w.timestamp {
		b = append(b, byte(c.Kind)|sameTimestamp)
	} else {
		b = binary.BigEndian.AppendUint64(append(b, byte(c.Kind)), uint64(c.Timestamp))
	}
	switch c.Kind {
	case Tombstone:
		b = binary.AppendUvarint(b, uint64(c.Expiry))
	case Expiring:
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(c.Expiry)), uint64(c.TTL))
		b = codec.AppendBytes(b, c.Value)
	case Live, Counter:
		b = codec.AppendBytes(b, c.Value)
	}
	w.Body, w.timestamp = b, c.Timestamp
	w.cells++
}

// Cells steps through the cells of a body.
type Cells struct {
	rest      []byte
	timestamp int64
}

// DecodeBody opens the body of a row or an element.
func DecodeBody(body []byte) (h Header, cells Cells) {
	flags, rest := body[0], body[1:]
	if flags&hasDeletion != 0 {
		h.Deletion, rest = CutDeletion(rest)
	}
	if flags&hasSpelling != 0 {
		h.Spelling, rest = cutField(rest)
	}
	return h, Cells{rest: rest}
}

// Next decodes the next cell into c, or reports that none is left. An empty
// value is not nil.
func (cs *Cells) Next(c *Cell) bool {
	if len(cs.rest) == 0 {
		return false
	}
	column, b := cutUvarint(cs.rest)
	flags, b := b[0], b[1:]
	if flags&sameTimestamp == 0 {
		cs.timestamp, b = cutInt64(b)
	}
	kind := CellKind(flags & cellKindMask)
	var expiry, ttl uint64
	var value []byte
	switch kind {
	case Tombstone:
		expiry, b = cutUvarint(b)
	case Expiring:
		expiry, b = cutUvarint(b)
		ttl, b = cutUvarint(b)
		value, b = cutField(b)
	case Live, Counter:
		value, b = cutField(b)
	}
	c.Column, c.Kind, c.Timestamp = ColumnID(column), kind, cs.timestamp
	c.TTL, c.Expiry, c.Value, c.Key = int64(ttl), int64(expiry), value, nil
	cs.rest = b
	return true
}

// MergeBodies appends the reconciliation of two versions of one entry. Range
// tombstones depend on their neighbours, so boundaries are left to Merge.
func MergeBodies(dst []byte, kind EntryKind, a, b []byte) []byte {
	if kind == PartitionEntry {
		x, _ := CutDeletion(a)
		y, _ := CutDeletion(b)
		return AppendDeletion(dst, x.Merge(y))
	}
	header, as := DecodeBody(a)
	other, bs := DecodeBody(b)
	w := NewBody(dst, header.merge(other))
	var x, y Cell
	hasX, hasY := as.Next(&x), bs.Next(&y)
	for hasX || hasY {
		switch {
		case !hasY || hasX && x.Column < y.Column:
			w.Add(&x)
			hasX = as.Next(&x)
		case !hasX || y.Column < x.Column:
			w.Add(&y)
			hasY = bs.Next(&y)
		default:
			merged := mergeCells(&x, &y)
			w.Add(&merged)
			hasX, hasY = as.Next(&x), bs.Next(&y)
		}
	}
	return w.Body
}

func (h Header) merge(other Header) Header {
	h.Deletion = h.Deletion.Merge(other.Deletion)
	if bytes.Compare(other.Spelling, h.Spelling) > 0 {
		h.Spelling = other.Spelling
	}
	return h
}
