package schema

import (
	"encoding/binary"
	"math"

	"github.com/anillodb/anillo/internal/row"
)

// MaxKeySize is the most bytes that a partition key, or a row's clustering
// values together, may have.
const MaxKeySize = math.MaxUint16

// AppendRawKey appends the bytes that a partition key's token is the hash of:
// a lone value as it is, or else each value between its length and a zero.
func AppendRawKey(dst []byte, values [][]byte) []byte {
	if len(values) == 1 {
		return append(dst, values[0]...)
	}
	for _, v := range values {
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(v)))
		dst = append(append(dst, v...), 0)
	}
	return dst
}

// AppendPartitionKey appends the key with these values, one for each partition
// key column.
func (t *Table) AppendPartitionKey(dst []byte, values [][]byte) row.Key {
	if len(values) == 1 {
		return row.AppendKey(dst, values[0])
	}
	// The raw key is built in dst's spare room, and the key moved over it.
	start := len(dst)
	dst = AppendRawKey(dst, values)
	end := len(dst)
	dst = row.AppendKey(dst, dst[start:])
	return append(dst[:start], dst[end:]...)
}

// PartitionValues appends the value of each partition key column to dst. The
// values are parts of key. Those that a malformed key lacks are empty.
func (t *Table) PartitionValues(dst [][]byte, key row.Key) [][]byte {
	raw := key.Raw()
	if len(t.PartitionKey) == 1 {
		return append(dst, raw)
	}
	for range t.PartitionKey {
		v := []byte{}
		if len(raw) > 2 {
			end := min(2+int(binary.BigEndian.Uint16(raw)), len(raw)-1)
			v, raw = raw[2:end:end], raw[end+1:]
		}
		dst = append(dst, v)
	}
	return dst
}

// AppendClustering appends the encoding of the first len(values) clustering
// columns. The caller ends it with row.At, row.Before or row.After.
func (t *Table) AppendClustering(dst []byte, values [][]byte) []byte {
	for i, v := range values {
		dst = t.Clustering[i].AppendComponent(dst, v)
	}
	return dst
}

// AppendComponent appends one clustering column's share of a clustering.
func (c *Column) AppendComponent(dst, v []byte) []byte {
	start := len(dst)
	dst = AppendOrdered(dst, c.Type, v)
	if c.Descending {
		invert(dst[start+1:])
		if dst[start] == markEmpty {
			dst[start] = markEmptyLast
		}
	}
	return dst
}

// Spelling returns what a row must keep beside its clustering for these values
// to be read back as they were written. It is nil for nearly all tables.
func (t *Table) Spelling(values [][]byte) []byte {
	var spelling []byte
	for i, v := range values {
		if t.Clustering[i].Type.lossy() {
			spelling = appendSpelling(spelling, v)
		}
	}
	return spelling
}

// ClusteringValues appends the values in a clustering, or in a bound's prefix
// of one, to dst. They are built at the end of buf, which is returned grown, or
// are parts of spelling, which may be nil.
func (t *Table) ClusteringValues(dst [][]byte, buf, clustering, spelling []byte) (values [][]byte, grown []byte) {
	d := keyDecoder{src: clustering, out: buf}
	for _, c := range t.Clustering {
		if len(d.src) <= 1 {
			break
		}
		v := []byte{}
		if d.mask = 0; d.byte() == markValue {
			if c.Descending {
				d.mask = 0xFF
			}
			v = d.body(c.Type)
		}
		if len(spelling) > 0 && c.Type.lossy() {
			v, spelling = cutSpelling(spelling)
		}
		dst = append(dst, v)
	}
	return dst, d.out
}

// lossy reports whether values of t that sort together can differ in a way that
// a client sees, as the decimals 1.0 and 1.00 do.
func (t *Type) lossy() bool {
	for _, e := range t.Elems {
		if e.lossy() {
			return true
		}
	}
	return t.Kind == KindDecimal
}

func appendSpelling(dst, v []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(v))), v...)
}

func cutSpelling(b []byte) (v, rest []byte) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return []byte{}, nil
	}
	end := n + int(size)
	return b[n:end:end], b[end:]
}

// AppendElementPath appends the path under which an unfrozen set or map of type
// t stores key.
func (t *Type) AppendElementPath(dst, key []byte) []byte {
	return AppendOrdered(dst, t.Elems[0], key)
}

// ElementCell returns what the cell under key's path holds: a map's value or
// a set's empty one, after the key's spelling if the path loses that.
func (t *Type) ElementCell(key, value []byte) []byte {
	if t.Elems[0].lossy() {
		return append(appendSpelling(nil, key), value...)
	}
	return value
}

// Element is the inverse of AppendElementPath and ElementCell. The key may be
// built at the end of buf, which is returned grown.
func (t *Type) Element(buf, path, cell []byte) (key, value, grown []byte) {
	if t.Elems[0].lossy() {
		key, value = cutSpelling(cell)
		return key, value, buf
	}
	key, buf, _ = DecodeOrdered(buf, t.Elems[0], path)
	return key, cell, buf
}

// AppendFieldPath appends the path under which an unfrozen user type stores
// the field at this position.
func AppendFieldPath(dst []byte, field int) []byte {
	return binary.BigEndian.AppendUint16(dst, uint16(field))
}

// FieldOfPath is the inverse of AppendFieldPath.
func FieldOfPath(path []byte) int { return int(binary.BigEndian.Uint16(path)) }
