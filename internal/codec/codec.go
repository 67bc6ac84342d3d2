// Package codec holds the primitives of our binary formats that encoding/binary
// lacks: length-prefixed fields, and a reader that keeps its first error so that
// a decoder checks once, at its end.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed reports input that ends early or holds an impossible length.
var ErrMalformed = errors.New("malformed or truncated encoding")

// AppendBytes appends b after its length.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendString appends s after its length.
func AppendString(dst []byte, s string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// AppendBool appends one byte.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// A Reader consumes fields from a buffer. Slices that it returns alias the
// buffer. After an error every method returns a zero value.
type Reader struct {
	buf []byte
	err error
}

// NewReader returns a reader of b.
func NewReader(b []byte) *Reader { return &Reader{buf: b} }

// Err returns the first error met.
func (r *Reader) Err() error { return r.err }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.buf) }

func (r *Reader) fail() { r.buf, r.err = nil, ErrMalformed }

func (r *Reader) skipVarint(n int) {
	if n <= 0 {
		r.fail()
		return
	}
	r.buf = r.buf[n:]
}

// Uvarint reads an unsigned variable-length integer.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.buf)
	r.skipVarint(n)
	return v
}

// Varint reads a signed variable-length integer.
func (r *Reader) Varint() int64 {
	v, n := binary.Varint(r.buf)
	r.skipVarint(n)
	return v
}

// Count reads the length of a sequence whose members take at least a byte each,
// so the result is safe to allocate by.
func (r *Reader) Count() int {
	n := r.Uvarint()
	if n > uint64(len(r.buf)) {
		r.fail()
		return 0
	}
	return int(n)
}

// Fixed reads n bytes.
func (r *Reader) Fixed(n int) []byte {
	if n < 0 || n > len(r.buf) {
		r.fail()
		return nil
	}
	b := r.buf[:n:n]
	r.buf = r.buf[n:]
	return b
}

// ID reads a 16-byte identifier.
func (r *Reader) ID() (id [16]byte) {
	copy(id[:], r.Fixed(len(id)))
	return id
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if b := r.Fixed(1); b != nil {
		return b[0]
	}
	return 0
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint32 reads four big-endian bytes.
func (r *Reader) Uint32() uint32 {
	if b := r.Fixed(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// Uint64 reads eight big-endian bytes.
func (r *Reader) Uint64() uint64 {
	if b := r.Fixed(8); b != nil {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Bytes reads what AppendBytes wrote. An empty field reads as nil.
func (r *Reader) Bytes() []byte {
	if n := r.Count(); n > 0 {
		return r.Fixed(n)
	}
	return nil
}

// String reads what AppendString wrote.
func (r *Reader) String() string { return string(r.Bytes()) }

// Rest reads all that remains.
func (r *Reader) Rest() []byte { return r.Fixed(len(r.buf)) }
