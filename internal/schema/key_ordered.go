package schema

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strings"
)

// Every ordered value starts with a marker. The end of a run of inner values
// sorts before all of them.
const (
	markEnd   = 0x38
	markNull  = 0x3E
	markEmpty = 0x3F
	markValue = 0x40
	// markEmptyLast replaces markEmpty in a descending clustering column.
	markEmptyLast = 0x41
)

const (
	signBit = 0x80
	// longVarint is the first varint length that does not fit in its header.
	longVarint = 0x7F
)

// The first byte of an ordered decimal.
const (
	decimalNegative = iota
	decimalZero
	decimalPositive
)

// AppendOrdered appends an encoding of v, a valid value of type t, such that
// bytes.Compare on encodings agrees with Compare on values. No encoding is a
// prefix of another, so they may be concatenated, or inverted to descend.
// docs/formats/keys.md gives the bytes.
func AppendOrdered(dst []byte, t *Type, v []byte) []byte {
	switch {
	case v == nil:
		return append(dst, markNull)
	case len(v) == 0:
		return append(dst, markEmpty)
	}
	dst = append(dst, markValue)
	if !t.fits(v) { // a stored value that is not of its type must not stop an index's build
		return appendEscaped(dst, v)
	}
	switch t.Kind {
	case KindTinyint, KindSmallint, KindInt, KindBigint, KindCounter, KindTimestamp:
		return append(append(dst, v[0]^signBit), v[1:]...)
	case KindDate, KindTime:
		return append(dst, v...)
	case KindBoolean:
		return append(dst, min(v[0], 1))
	case KindFloat, KindDouble:
		return appendOrderedFloat(dst, v)
	case KindVarint:
		return appendOrderedVarint(dst, v)
	case KindDecimal:
		return appendOrderedDecimal(dst, v)
	case KindUUID:
		return appendOrderedUUID(dst, v)
	case KindTimeUUID:
		dst = binary.BigEndian.AppendUint64(dst, uint64(UUIDTicks(v)))
		return binary.BigEndian.AppendUint64(dst, binary.BigEndian.Uint64(v[8:])^signBits)
	case KindList, KindSet, KindMap, KindVector, KindTuple, KindUser:
		return appendOrderedParts(dst, t, v)
	default:
		return appendEscaped(dst, v)
	}
}

// fits reports whether v has a size that a value of type t can have.
func (t *Type) fits(v []byte) bool {
	const scaleSize = 4
	if t.Kind == KindDecimal {
		return len(v) >= scaleSize
	}
	width := t.Width()
	return width == 0 || width == len(v)
}

// signBits flips each of eight bytes between signed and unsigned order.
const signBits = 0x8080808080808080

// appendEscaped writes each zero byte as 00 FF and ends with 00 00.
func appendEscaped(dst, v []byte) []byte {
	for {
		i := bytes.IndexByte(v, 0)
		if i < 0 {
			return append(append(dst, v...), 0, 0)
		}
		dst = append(append(dst, v[:i+1]...), 0xFF)
		v = v[i+1:]
	}
}

var quietNaN = map[int]string{4: "\x7f\xc0\x00\x00", 8: "\x7f\xf8\x00\x00\x00\x00\x00\x00"}

func appendOrderedFloat(dst, v []byte) []byte {
	start := len(dst)
	if math.IsNaN(Float64(v)) {
		dst = append(dst, quietNaN[len(v)]...)
	} else {
		dst = append(dst, v...)
	}
	if dst[start] >= signBit {
		invert(dst[start:])
	} else {
		dst[start] ^= signBit
	}
	return dst
}

// appendOrderedVarint leads with sign and length, since among numbers of one
// sign and length the two's complement bytes are already in order.
func appendOrderedVarint(dst, v []byte) []byte {
	for len(v) > 1 && v[0] == byte(int8(v[1])>>7) {
		v = v[1:]
	}
	start := len(dst)
	dst = append(dst, signBit|byte(min(len(v), longVarint)))
	if len(v) >= longVarint {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(v)))
	}
	if v[0] >= signBit {
		invert(dst[start:])
	}
	return append(dst, v...)
}

// appendOrderedDecimal writes the number as ±0.digits × 10^exponent.
func appendOrderedDecimal(dst, v []byte) []byte {
	unscaled, scale := SplitDecimal(v)
	dst = append(dst, byte(decimalZero+unscaled.Sign()))
	if unscaled.Sign() == 0 {
		return dst
	}
	start := len(dst)
	digits := new(big.Int).Abs(unscaled).String()
	exponent := int64(len(digits)) - int64(scale)
	dst = binary.BigEndian.AppendUint64(dst, uint64(exponent^math.MinInt64))
	dst = append(append(dst, strings.TrimRight(digits, "0")...), 0)
	if unscaled.Sign() < 0 {
		invert(dst[start:])
	}
	return dst
}

// appendOrderedUUID moves the version to the front.
func appendOrderedUUID(dst, v []byte) []byte {
	high, version := binary.BigEndian.Uint64(v), uint64(v[6]>>4)
	if version == 1 {
		high = uint64(UUIDTicks(v))
	} else {
		high = high>>16<<12 | high&0x0FFF
	}
	return append(binary.BigEndian.AppendUint64(dst, version<<60|high), v[8:]...)
}

// appendOrderedParts leaves out trailing nulls, so that a key stays the same
// when its user type gains a field.
func appendOrderedParts(dst []byte, t *Type, v []byte) []byte {
	end := len(dst)
	p := t.Parts(v)
	for p.Next() {
		if dst = AppendOrdered(dst, p.Type, p.Value); p.Value != nil {
			end = len(dst)
		}
	}
	return append(dst[:end], markEnd)
}
