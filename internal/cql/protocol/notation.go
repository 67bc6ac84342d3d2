package protocol

import (
	"encoding/binary"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
)

// The lengths that stand for a missing value.
const (
	nullLength  = -1
	unsetLength = -2
)

// AppendShort appends a [short].
func AppendShort(dst []byte, n int) []byte { return binary.BigEndian.AppendUint16(dst, uint16(n)) }

// AppendInt appends an [int].
func AppendInt(dst []byte, n int) []byte { return binary.BigEndian.AppendUint32(dst, uint32(n)) }

// AppendString appends a [string], cut short if it does not fit: error
// messages quote the client's values, which may be of any length.
func AppendString(dst []byte, s string) []byte {
	if len(s) > math.MaxUint16 {
		s = strings.ToValidUTF8(s[:math.MaxUint16], "")
	}
	return append(AppendShort(dst, len(s)), s...)
}

// AppendLongString appends a [long string].
func AppendLongString(dst []byte, s string) []byte { return append(AppendInt(dst, len(s)), s...) }

// AppendStrings appends a [string list].
func AppendStrings(dst []byte, list []string) []byte {
	dst = AppendShort(dst, len(list))
	for _, s := range list {
		dst = AppendString(dst, s)
	}
	return dst
}

// AppendStringMap appends a [string map].
func AppendStringMap(dst []byte, m map[string]string) []byte {
	return appendMap(dst, m, AppendString)
}

// AppendStringMultimap appends a [string multimap].
func AppendStringMultimap(dst []byte, m map[string][]string) []byte {
	return appendMap(dst, m, AppendStrings)
}

func appendMap[V any](dst []byte, m map[string]V, appendValue func([]byte, V) []byte) []byte {
	dst = AppendShort(dst, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		dst = appendValue(AppendString(dst, key), m[key])
	}
	return dst
}

// AppendBytes appends a [bytes] or a [value]: nil is null, and value.Unset is unset.
func AppendBytes(dst, b []byte) []byte {
	switch {
	case b == nil:
		return AppendInt(dst, nullLength)
	case value.IsUnset(b):
		return AppendInt(dst, unsetLength)
	}
	return append(AppendInt(dst, len(b)), b...)
}

// AppendShortBytes appends a [short bytes].
func AppendShortBytes(dst, b []byte) []byte { return append(AppendShort(dst, len(b)), b...) }

// AppendInet appends an [inet].
func AppendInet(dst []byte, addr netip.AddrPort) []byte {
	return AppendInt(appendAddr(dst, addr.Addr()), int(addr.Port()))
}

func appendAddr(dst []byte, addr netip.Addr) []byte {
	if !addr.IsValid() {
		addr = netip.IPv4Unspecified()
	}
	ip := addr.Unmap().AsSlice()
	return append(append(dst, byte(len(ip))), ip...)
}

// Reader decodes a message's body. After the first error every method returns
// a zero value, so callers check Err once, at the end.
type Reader struct {
	Version Version
	rest    []byte
	err     error
}

// NewReader returns a reader of body.
func NewReader(version Version, body []byte) Reader { return Reader{Version: version, rest: body} }

// Err returns the first error, a protocol error.
func (r *Reader) Err() error { return r.err }

func (r *Reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err, r.rest = cqlerr.Protocol(format, args...), nil
	}
}

// Fixed reads n bytes.
func (r *Reader) Fixed(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.fail("Not enough bytes to read a field of length %d: the message has %d left", n, len(r.rest))
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Byte reads a [byte].
func (r *Reader) Byte() byte {
	if b := r.Fixed(1); b != nil {
		return b[0]
	}
	return 0
}

// Short reads a [short].
func (r *Reader) Short() int {
	if b := r.Fixed(2); b != nil {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

// Int reads an [int].
func (r *Reader) Int() int {
	if b := r.Fixed(4); b != nil {
		return int(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

// Long reads a [long].
func (r *Reader) Long() int64 {
	if b := r.Fixed(8); b != nil {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

// count checks that n items of at least a byte each can follow.
func (r *Reader) count(n int) int {
	if n < 0 || n > len(r.rest) {
		r.fail("Not enough bytes to read %d items: the message has %d left", n, len(r.rest))
		return 0
	}
	return n
}

// Text reads a [string].
func (r *Reader) Text() string { return r.text(r.Short()) }

// LongText reads a [long string].
func (r *Reader) LongText() string { return r.text(r.Int()) }

func (r *Reader) text(n int) string {
	b := r.Fixed(n)
	if !utf8.Valid(b) {
		r.fail("Cannot decode string as UTF8")
		return ""
	}
	return string(b)
}

// Strings reads a [string list].
func (r *Reader) Strings() []string {
	var list []string
	for range r.count(r.Short()) {
		list = append(list, r.Text())
	}
	return list
}

// StringMap reads a [string map].
func (r *Reader) StringMap() map[string]string {
	m := map[string]string{}
	for range r.count(r.Short()) {
		key := r.Text()
		m[key] = r.Text()
	}
	return m
}

// Bytes reads a [bytes]; null is nil.
func (r *Reader) Bytes() []byte {
	if n := r.Int(); n >= 0 {
		return r.Fixed(n)
	}
	return nil
}

// ShortBytes reads a [short bytes].
func (r *Reader) ShortBytes() []byte { return r.Fixed(r.Short()) }

// Value reads a [value]: bytes, nil for null, or value.Unset.
func (r *Reader) Value() []byte {
	switch n := r.Int(); {
	case n >= 0:
		return r.Fixed(n)
	case n == nullLength || r.Version < V4:
		return nil
	case n == unsetLength:
		return value.Unset
	default:
		r.fail("Invalid ByteBuf length %d", n)
		return nil
	}
}

// SkipPayload passes over a custom payload, which only plug-ins would read.
func (r *Reader) SkipPayload() {
	for range r.count(r.Short()) {
		r.ShortBytes()
		r.Bytes()
	}
}
