// Package schematest generates types and values for property tests. Values come
// from small pools and from the edges of their types, so that ties, prefixes and
// sign changes are common.
package schematest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/schema"
)

const (
	maxDepth = 3
	maxParts = 3
)

// Type draws a type that has an order and is stored as one cell.
func Type(t *rapid.T) *schema.Type { return drawType(t, maxDepth) }

func drawType(t *rapid.T, depth int) *schema.Type {
	inner := func() *schema.Type { return drawType(t, depth-1) }
	shape := -1
	if depth > 1 {
		shape = rapid.IntRange(-8, 5).Draw(t, "shape")
	}
	switch shape {
	case 0:
		return schema.ListOf(inner()).Freeze()
	case 1:
		return schema.SetOf(inner()).Freeze()
	case 2:
		return schema.MapOf(inner(), inner()).Freeze()
	case 3:
		return schema.TupleOf(inner(), inner(), inner())
	case 4:
		return schema.UserType("ks", "pair", []string{"a", "B"}, []*schema.Type{inner(), inner()}).Freeze()
	case 5:
		return schema.VectorOf(inner(), 2)
	default:
		return rapid.SampledFrom(schema.Natives).Filter(func(n *schema.Type) bool {
			return n.Kind != schema.KindDuration && n.Kind != schema.KindCounter
		}).Draw(t, "native")
	}
}

// Value draws a value of a type that Type drew. It is neither null nor, unless
// it is a string or a blob, empty. Its sets and maps are sorted.
func Value(t *rapid.T, typ *schema.Type) []byte {
	switch typ.Kind {
	case schema.KindASCII:
		return []byte(rapid.StringOfN(rapid.SampledFrom([]rune("\x00\x01a'\"\\\x7f")), 0, maxParts, -1).Draw(t, "ascii"))
	case schema.KindText:
		return []byte(rapid.StringOfN(rapid.SampledFrom([]rune("\x00a'\"é\U0001F600")), 0, maxParts, -1).Draw(t, "text"))
	case schema.KindBlob:
		return drawBytes(t, rapid.IntRange(0, maxParts).Draw(t, "size"))
	case schema.KindBoolean:
		return []byte{rapid.ByteMax(1).Draw(t, "boolean")}
	case schema.KindInet:
		return drawBytes(t, rapid.SampledFrom([]int{4, 16}).Draw(t, "size"))
	case schema.KindFloat:
		return binary.BigEndian.AppendUint32(nil, math.Float32bits(float32(drawFloat(t))))
	case schema.KindDouble:
		return binary.BigEndian.AppendUint64(nil, math.Float64bits(drawFloat(t)))
	case schema.KindVarint:
		return schema.AppendBigInt(nil, drawInteger(t))
	case schema.KindDecimal:
		scale := rapid.OneOf(rapid.Int32Range(-3, 3), rapid.Int32()).Draw(t, "scale")
		return schema.AppendDecimal(nil, drawInteger(t), scale)
	case schema.KindTime:
		return binary.BigEndian.AppendUint64(nil, rapid.Uint64Max(86_400e9-1).Draw(t, "time"))
	case schema.KindTimestamp:
		return binary.BigEndian.AppendUint64(nil, uint64(rapid.Int64Range(-1<<50, 1<<50).Draw(t, "timestamp")))
	case schema.KindUUID, schema.KindTimeUUID:
		v := drawBytes(t, typ.Width())
		if typ.Kind == schema.KindTimeUUID || rapid.Bool().Draw(t, "version 1") {
			v[6] = v[6]&0x0F | 0x10
		}
		return v
	case schema.KindList, schema.KindSet, schema.KindMap, schema.KindTuple, schema.KindUser, schema.KindVector:
		return typ.AppendValue(nil, drawParts(t, typ)...)
	default:
		return drawBytes(t, typ.Width())
	}
}

func drawBytes(t *rapid.T, size int) []byte {
	edges := rapid.SampledFrom([]byte{0x00, 0x01, 0x7F, 0x80, 0xFE, 0xFF})
	return append([]byte{}, rapid.SliceOfN(edges, size, size).Draw(t, "bytes")...)
}

func drawFloat(t *rapid.T) float64 {
	edges := []float64{0, math.Copysign(0, -1), math.Inf(1), math.Inf(-1), math.Float64frombits(0x7FF8 << 48)}
	return rapid.OneOf(rapid.Float64(), rapid.SampledFrom(edges)).Draw(t, "float")
}

func drawInteger(t *rapid.T) *big.Int {
	zeros := rapid.SampledFrom([]int{0, 0, 0, 1, 2, 303, 306}).Draw(t, "zeros") // 305 digits fill 127 bytes
	n, _ := new(big.Int).SetString(fmt.Sprintf("%d%0*d", rapid.Int64().Draw(t, "integer"), zeros+1, 0), 10)
	return n.Quo(n, big.NewInt(10))
}

func drawParts(t *rapid.T, typ *schema.Type) (parts [][]byte) {
	if !typ.IsCollection() {
		for i := range max(len(typ.Elems), typ.Dimension) {
			var part []byte
			if typ.Kind == schema.KindVector || rapid.IntRange(0, 2).Draw(t, "present") > 0 {
				part = Value(t, typ.Elems[i%len(typ.Elems)])
			}
			parts = append(parts, part)
		}
		return parts
	}
	entries := make([][][]byte, rapid.IntRange(0, maxParts).Draw(t, "length"))
	for i := range entries {
		for _, elem := range typ.Elems {
			entries[i] = append(entries[i], Value(t, elem))
		}
	}
	if typ.Kind != schema.KindList {
		compare := func(a, b [][]byte) int { return schema.Compare(typ.Elems[0], a[0], b[0]) }
		slices.SortFunc(entries, compare)
		entries = slices.CompactFunc(entries, func(a, b [][]byte) bool { return compare(a, b) == 0 })
	}
	return slices.Concat(entries...)
}
