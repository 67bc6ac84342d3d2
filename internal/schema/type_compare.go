package schema

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
)

// Compare orders two valid values of type t as Cassandra does. Null sorts
// first, then the empty value, then the rest.
func Compare(t *Type, a, b []byte) int {
	if len(a) == 0 || len(b) == 0 {
		return cmp.Compare(presence(a), presence(b))
	}
	switch t.Kind {
	case KindTinyint, KindSmallint, KindInt, KindBigint, KindCounter, KindTimestamp:
		return cmp.Compare(Int64(a), Int64(b))
	case KindBoolean:
		return cmp.Compare(min(a[0], 1), min(b[0], 1))
	case KindFloat, KindDouble:
		return compareFloats(Float64(a), Float64(b))
	case KindVarint:
		return BigInt(a).Cmp(BigInt(b))
	case KindDecimal:
		return compareDecimals(a, b)
	case KindUUID:
		return compareUUIDs(a, b)
	case KindTimeUUID:
		return compareTimeUUIDs(a, b)
	case KindList, KindSet, KindMap, KindVector, KindTuple, KindUser:
		return compareParts(t, a, b)
	default:
		return bytes.Compare(a, b)
	}
}

func presence(v []byte) int {
	if v == nil {
		return -1
	}
	return min(len(v), 1)
}

// compareFloats is a total order: -0 comes before 0, and NaN last.
func compareFloats(a, b float64) int {
	switch {
	case math.IsNaN(a) || math.IsNaN(b):
		return cmp.Compare(b, a) // which puts NaN first
	case a == 0 && b == 0:
		return cmp.Compare(math.Copysign(1, a), math.Copysign(1, b))
	default:
		return cmp.Compare(a, b)
	}
}

func compareDecimals(a, b []byte) int {
	x, xScale := SplitDecimal(a)
	y, yScale := SplitDecimal(b)
	if x.Sign() != y.Sign() || x.Sign() == 0 {
		return cmp.Compare(x.Sign(), y.Sign())
	}
	shift := int64(yScale) - int64(xScale)
	if shift < 0 {
		return -compareDecimals(b, a)
	}
	// A scale may be two billion. A shift this long decides without being made.
	if shift > int64(y.BitLen()) {
		return x.Sign()
	}
	return x.Mul(x, new(big.Int).Exp(big.NewInt(10), big.NewInt(shift), nil)).Cmp(y)
}

func compareUUIDs(a, b []byte) int {
	version := a[6] >> 4
	if c := cmp.Compare(version, b[6]>>4); c != 0 {
		return c
	}
	if version == 1 {
		return cmp.Or(cmp.Compare(UUIDTicks(a), UUIDTicks(b)), bytes.Compare(a[8:], b[8:]))
	}
	return bytes.Compare(a, b)
}

func compareTimeUUIDs(a, b []byte) int {
	c := cmp.Compare(UUIDTicks(a), UUIDTicks(b))
	for i := 8; c == 0 && i < 16; i++ {
		c = cmp.Compare(int8(a[i]), int8(b[i]))
	}
	return c
}

// compareParts compares part by part. A missing part counts as null, which
// puts a shorter collection first and equates a tuple with its padded form.
func compareParts(t *Type, a, b []byte) int {
	x, y := t.Parts(a), t.Parts(b)
	for {
		var c int
		switch moreX, moreY := x.Next(), y.Next(); {
		case moreX && moreY:
			c = Compare(x.Type, x.Value, y.Value)
		case moreX:
			c = Compare(x.Type, x.Value, nil)
		case moreY:
			c = Compare(y.Type, nil, y.Value)
		default:
			return 0
		}
		if c != 0 {
			return c
		}
	}
}
