package row

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
)

// A TableID names one table's stored data. It is never reused.
type TableID [16]byte

func (id TableID) String() string { return hex.EncodeToString(id[:]) }

// A ColumnID names a column within its table. It is never reused.
type ColumnID uint32

// Marker is the column of the row marker: the valueless cell that INSERT writes
// to keep a row alive. Real columns are numbered from 1.
const Marker ColumnID = 0

// A Key places a partition on the ring: its token, encoded so that bytes sort
// as tokens do, and then its raw key.
type Key []byte

const (
	tokenSize = 8
	signBit   = 1 << 63
)

// AppendKey appends the Key of a raw partition key.
func AppendKey(dst, raw []byte) Key {
	return append(appendToken(dst, Token(raw)), raw...)
}

// TokenKey returns the bound that sorts before every key of the token.
func TokenKey(token int64) Key { return appendToken(nil, token) }

func appendToken(dst []byte, token int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(token)^signBit)
}

// Token returns the key's position on the ring.
func (k Key) Token() int64 { return int64(binary.BigEndian.Uint64(k) ^ signBit) }

// Raw returns the partition key as clients hash it.
func (k Key) Raw() []byte { return k[tokenSize:] }

// Next returns, in new memory, the least key greater than k.
func (k Key) Next() Key { return append(k[:len(k):len(k)], 0) }

// A KeyRange holds the keys from Start up to, but not including, End. An empty
// bound is open.
type KeyRange struct{ Start, End Key }

// Contains reports whether k lies in the range.
func (r KeyRange) Contains(k Key) bool {
	return bytes.Compare(k, r.Start) >= 0 && r.Reaches(k)
}

// Reaches reports whether k lies before the range's end.
func (r KeyRange) Reaches(k Key) bool { return len(r.End) == 0 || bytes.Compare(k, r.End) < 0 }

// Empty reports whether the range holds no key.
func (r KeyRange) Empty() bool { return !r.Reaches(r.Start) }

// Intersect returns the keys that both ranges hold.
func (r KeyRange) Intersect(other KeyRange) KeyRange {
	if bytes.Compare(other.Start, r.Start) > 0 {
		r.Start = other.Start
	}
	if len(other.End) > 0 && r.Reaches(other.End) {
		r.End = other.End
	}
	return r
}
