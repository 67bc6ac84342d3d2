package schema

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strings"
)

// DecodeOrdered reads one value that AppendOrdered wrote at the front of src.
// The value is built at the end of buf, which is returned grown. It compares
// equal to the original, and is the same number if it is spelt differently.
func DecodeOrdered(buf []byte, t *Type, src []byte) (v, grown, rest []byte) {
	d := keyDecoder{src: src, out: buf}
	v = d.value(t)
	return v, d.out, d.src
}

// keyDecoder undoes AppendOrdered. A paging state can bring it bytes of a
// client's choosing, so it yields garbage for garbage but always stays in bounds.
type keyDecoder struct {
	src  []byte
	out  []byte
	mask byte // 0xFF while reading inverted bytes
}

func (d *keyDecoder) byte() byte {
	if len(d.src) == 0 {
		return 0
	}
	b := d.src[0] ^ d.mask
	d.src = d.src[1:]
	return b
}

func (d *keyDecoder) uint(size int) (u uint64) {
	for range size {
		u = u<<8 | uint64(d.byte())
	}
	return u
}

// copy moves n bytes to the output and returns them there.
func (d *keyDecoder) copy(n int) []byte {
	start, have := len(d.out), min(n, len(d.src))
	d.out = append(append(d.out, d.src[:have]...), make([]byte, n-have)...)
	d.src = d.src[have:]
	if d.mask != 0 {
		invert(d.out[start:])
	}
	return d.out[start:]
}

// value decodes a marker and what follows it.
func (d *keyDecoder) value(t *Type) []byte {
	switch d.byte() {
	case markValue:
		return d.body(t)
	case markEmpty:
		return []byte{}
	default:
		return nil
	}
}

func (d *keyDecoder) body(t *Type) []byte {
	start := len(d.out)
	switch t.Kind {
	case KindTinyint, KindSmallint, KindInt, KindBigint, KindCounter, KindTimestamp:
		d.copy(t.Width())[0] ^= signBit
	case KindDate, KindTime, KindBoolean:
		d.copy(t.Width())
	case KindFloat, KindDouble:
		if v := d.copy(t.Width()); v[0] < signBit {
			invert(v)
		} else {
			v[0] ^= signBit
		}
	case KindVarint:
		d.varint()
	case KindDecimal:
		d.decimal()
	case KindUUID:
		d.uuid()
	case KindTimeUUID:
		d.out = AppendUUIDTicks(d.out, int64(d.uint(8)))
		d.out = binary.BigEndian.AppendUint64(d.out, d.uint(8)^signBits)
	case KindList, KindSet, KindMap, KindVector, KindTuple, KindUser:
		d.parts(t)
	default:
		d.escaped()
	}
	return slices.Clip(d.out[start:])
}

// untilZero copies up to the next zero byte, which it consumes.
func (d *keyDecoder) untilZero() []byte {
	n := bytes.IndexByte(d.src, d.mask)
	if n < 0 {
		n = len(d.src)
	}
	run := d.copy(n)
	d.byte()
	return run
}

func (d *keyDecoder) escaped() {
	for d.untilZero(); d.byte() != 0; d.untilZero() {
		d.out = append(d.out, 0)
	}
}

func (d *keyDecoder) varint() {
	mask := d.mask
	header := d.byte()
	if header < signBit {
		header, d.mask = ^header, ^mask
	}
	size := uint64(header &^ signBit)
	if size == longVarint {
		size = d.uint(4)
	}
	d.mask = mask
	d.copy(int(min(size, uint64(len(d.src)))))
}

func (d *keyDecoder) decimal() {
	sign := d.byte()
	if sign == decimalZero {
		d.out = append(d.out, 0, 0, 0, 0, 0)
		return
	}
	mask, start := d.mask, len(d.out)
	if sign == decimalNegative {
		d.mask = ^mask
	}
	exponent := int64(d.uint(8)) ^ math.MinInt64
	digits := string(d.untilZero())
	d.mask = mask
	// Zeros that were trimmed come back if the scale would overflow without them.
	scale := int64(len(digits)) - exponent
	if zeros := math.MinInt32 - scale; zeros > 0 && zeros < MaxKeySize {
		digits, scale = digits+strings.Repeat("0", int(zeros)), math.MinInt32
	}
	unscaled, ok := new(big.Int).SetString(digits, 10)
	if !ok {
		unscaled = new(big.Int)
	}
	if sign == decimalNegative {
		unscaled.Neg(unscaled)
	}
	d.out = AppendDecimal(d.out[:start], unscaled, int32(scale))
}

func (d *keyDecoder) uuid() {
	high := d.uint(8)
	if version := high >> 60; version == 1 {
		d.out = AppendUUIDTicks(d.out, int64(high))
	} else {
		d.out = binary.BigEndian.AppendUint64(d.out, high>>12<<16|version<<12|high&0x0FFF)
	}
	d.copy(8)
}

func (d *keyDecoder) parts(t *Type) {
	start := len(d.out)
	var parts [][]byte
	for len(d.src) > 0 && d.src[0]^d.mask != markEnd {
		parts = append(parts, d.value(t.Elems[len(parts)%len(t.Elems)]))
	}
	d.byte()
	for !t.IsCollection() && len(parts) < len(t.Elems) {
		parts = append(parts, nil)
	}
	// The parts lie in the output: assemble after them, then move over them.
	end := len(d.out)
	d.out = t.AppendValue(d.out, parts...)
	d.out = append(d.out[:start], d.out[end:]...)
}
