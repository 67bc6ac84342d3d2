package item

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// AppendKey appends bytes that identify a value of an ordered type and sort as it does.
func AppendKey(dst []byte, v Value) []byte {
	if v.Type != Number {
		return append(dst, v.Text...)
	}
	d := split(v.Text)
	dst = append(dst, byte(2+d.sign))
	magnitude := len(dst)
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(d.exponent-minExponent)), d.digits...)
	if d.sign < 0 {
		dst = append(dst, 0) // inverted, it puts -0.1 after -0.11
		for i := magnitude; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

// FromKey undoes AppendKey.
func FromKey(t Type, key []byte) Value {
	const headerBytes = 3
	if t != Number || len(key) < headerBytes {
		return Value{Type: t, Text: string(key)}
	}
	d, magnitude := decimal{sign: int(key[0]) - 2}, slices.Clone(key[1:])
	if d.sign < 0 {
		for i := range magnitude {
			magnitude[i] = ^magnitude[i]
		}
	}
	d.exponent, d.digits = int(binary.BigEndian.Uint16(magnitude))+minExponent, strings.TrimSuffix(string(magnitude[2:]), "\x00")
	return Value{Type: Number, Text: d.String()}
}

const componentMarker = 0x40

// AppendComponent appends a value as one of several in a key. It ends the value with a zero,
// and escapes the zeros within it, so that it sorts before any longer value whatever follows it.
func AppendComponent(dst []byte, v Value) []byte {
	dst = append(dst, componentMarker)
	for _, b := range AppendKey(make([]byte, 0, 64), v) {
		dst = append(dst, b)
		if b == 0 {
			dst = append(dst, 0xFF)
		}
	}
	return append(dst, 0)
}

// SplitComponents undoes AppendComponent, and returns each value as AppendKey gives it.
// The last is incomplete if the key has been cut.
func SplitComponents(key []byte) (values [][]byte) {
	for _, component := range bytes.Split(key[1:], []byte{0, componentMarker}) {
		component = bytes.TrimSuffix(component, []byte{0})
		values = append(values, bytes.ReplaceAll(component, []byte{0, 0xFF}, []byte{0}))
	}
	return values
}

// PrefixEnd returns the least string greater than all that begin with prefix,
// or false if there is none.
func PrefixEnd(prefix string) (string, bool) {
	for strings.HasSuffix(prefix, "\xff") {
		prefix = prefix[:len(prefix)-1]
	}
	if prefix == "" {
		return "", false
	}
	end := []byte(prefix)
	end[len(end)-1]++
	return string(end), true
}
