// Package value checks, parses and formats CQL values.
//
// A value is its native protocol encoding from socket to disk and back. Nil is
// null, and differs from the empty value, which most types also allow. Only
// Validate and the parsers accept arbitrary input: everything else here takes
// values that have passed through one of them.
//
// Errors are plain, and worded as Cassandra words them. The caller knows the
// column at fault, and picks the error's class.
package value

import (
	"encoding/binary"
	"math"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

var unsetByte [1]byte

// Unset stands for a bound value that the client left out. It has no bytes and
// is told from the empty value by IsUnset.
var Unset = unsetByte[:0]

// IsUnset reports whether v is Unset.
func IsUnset(v []byte) bool { return len(v) == 0 && cap(v) == 1 && &v[:1][0] == &unsetByte[0] }

// Int encodes an int.
func Int(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

// Bigint encodes a bigint, counter, time or timestamp.
func Bigint(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// Integer encodes the low bytes of n as the fixed-width type t.
func Integer(t *schema.Type, n int64) []byte { return Bigint(n)[8-t.Width():] }

// Float encodes a float.
func Float(f float32) []byte { return binary.BigEndian.AppendUint32(nil, math.Float32bits(f)) }

// Double encodes a double.
func Double(f float64) []byte { return binary.BigEndian.AppendUint64(nil, math.Float64bits(f)) }

// Bool encodes a boolean.
func Bool(b bool) []byte {
	if b {
		return []byte{1}
	}
	return []byte{0}
}

// CheckPartitionKey returns the client's error if values, none of which is
// null, make too short or too long a partition key.
func CheckPartitionKey(values [][]byte) error {
	size := totalSize(values)
	if len(values) > 1 {
		size += 3 * len(values)
	}
	if size == 0 {
		return cqlerr.Invalid("Key may not be empty")
	}
	return checkKeySize(size)
}

// CheckClustering returns the client's error if values are too long to be a
// row's clustering.
func CheckClustering(values [][]byte) error { return checkKeySize(totalSize(values)) }

func checkKeySize(size int) error {
	if size > schema.MaxKeySize {
		return cqlerr.Invalid("Key length of %d is longer than maximum of %d", size, schema.MaxKeySize)
	}
	return nil
}

func totalSize(values [][]byte) (size int) {
	for _, v := range values {
		size += len(v)
	}
	return size
}
