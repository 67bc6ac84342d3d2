package schema

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// Errors that Parts reports for a malformed value.
var (
	ErrShortValue = errors.New("not enough bytes")
	ErrLongValue  = errors.New("extraneous bytes")
)

// Parts walks the inner values of a collection, tuple, user type or vector in
// its protocol encoding, without copying. A map yields key, value, key, value.
// A tuple or user type may end before its last field.
type Parts struct {
	// Index, Type and Value describe the current part. A null Value is nil.
	Index int
	Type  *Type
	Value []byte
	// Err says why Next stopped early, or that bytes were left over.
	Err error

	outer *Type
	rest  []byte
	count int
}

// Parts returns a walker over v, a value of type t. Null has no parts.
func (t *Type) Parts(v []byte) Parts {
	p := Parts{Index: -1, outer: t, rest: v}
	switch {
	case len(v) == 0:
	case t.Kind == KindVector:
		p.count = t.Dimension
	case !t.IsCollection():
		p.count = len(t.Elems)
	case len(v) < 4 || v[0] >= 0x80:
		p.Err = ErrShortValue
	default:
		p.count, p.rest = int(binary.BigEndian.Uint32(v))*len(t.Elems), v[4:]
	}
	return p
}

// Next advances to the next part and reports whether there is one.
func (p *Parts) Next() bool {
	if p.Err != nil {
		return false
	}
	if p.Index+1 == p.count {
		if len(p.rest) > 0 {
			p.Err = ErrLongValue
		}
		return false
	}
	if len(p.rest) == 0 && (p.outer.Kind == KindTuple || p.outer.Kind == KindUser) {
		return false
	}
	p.Index++
	p.Type = p.outer.Elems[p.Index%len(p.outer.Elems)]
	size, ok := p.size()
	switch {
	case !ok || size > len(p.rest):
		p.Err = ErrShortValue
		return false
	case size < 0:
		p.Value = nil
	default:
		p.Value, p.rest = p.rest[:size:size], p.rest[size:]
	}
	return true
}

// size consumes the length of the next part.
func (p *Parts) size() (size int, ok bool) {
	if p.outer.Kind != KindVector {
		if len(p.rest) < 4 {
			return 0, false
		}
		size, p.rest = int(int32(binary.BigEndian.Uint32(p.rest))), p.rest[4:]
		return size, true
	}
	if stride := p.Type.Stride(); stride > 0 {
		return stride, true
	}
	u, n := Vint(p.rest)
	p.rest = p.rest[n:]
	return int(u), n > 0 && u <= uint64(len(p.rest))
}

// AppendPart appends one inner value of a value of type t. A collection's
// count, which comes first, is the caller's to write.
func (t *Type) AppendPart(dst, part []byte) []byte {
	switch {
	case t.Kind == KindVector:
		if t.Elems[0].Stride() == 0 {
			dst = AppendVint(dst, uint64(len(part)))
		}
	case part == nil:
		dst = append(dst, 0xFF, 0xFF, 0xFF, 0xFF)
	default:
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(part)))
	}
	return append(dst, part...)
}

// AppendValue appends the value of type t that has the given parts.
func (t *Type) AppendValue(dst []byte, parts ...[]byte) []byte {
	if t.IsCollection() {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(parts)/len(t.Elems)))
	}
	for _, part := range parts {
		dst = t.AppendPart(dst, part)
	}
	return dst
}

// Width returns the size in bytes of every non-empty value of t, or 0 if it varies.
func (t *Type) Width() int {
	switch t.Kind {
	case KindBoolean, KindTinyint:
		return 1
	case KindSmallint:
		return 2
	case KindInt, KindFloat, KindDate:
		return 4
	case KindBigint, KindCounter, KindDouble, KindTimestamp, KindTime:
		return 8
	case KindUUID, KindTimeUUID:
		return 16
	default:
		return 0
	}
}

// Stride returns the room that a value of t takes in a vector, or 0 if it is
// written with its length. Cassandra does that for some fixed-width types too.
func (t *Type) Stride() int {
	switch t.Kind {
	case KindTinyint, KindSmallint, KindDate, KindTime, KindCounter:
		return 0
	case KindVector:
		return t.Dimension * t.Elems[0].Stride()
	default:
		return t.Width()
	}
}

// AppendVint appends the protocol's unsigned variable-length integer: the
// first byte has one leading 1 bit for each byte that follows.
func AppendVint(dst []byte, u uint64) []byte {
	extra := min((bits.Len64(u|1)-1)/7, 8)
	dst = append(dst, ^byte(0xFF>>extra)|byte(u>>(8*extra)))
	for i := extra - 1; i >= 0; i-- {
		dst = append(dst, byte(u>>(8*i)))
	}
	return dst
}

// Vint reads what AppendVint wrote and returns its size, or 0 if b is too short.
func Vint(b []byte) (u uint64, size int) {
	if len(b) == 0 {
		return 0, 0
	}
	extra := bits.LeadingZeros8(^b[0])
	if len(b) <= extra {
		return 0, 0
	}
	u = uint64(b[0] & (0xFF >> extra))
	for _, c := range b[1 : 1+extra] {
		u = u<<8 | uint64(c)
	}
	return u, 1 + extra
}
