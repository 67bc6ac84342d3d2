package schema

import (
	"encoding/binary"
	"math"
	"math/big"
)

// Int64 decodes a big-endian two's complement integer of at most eight bytes.
func Int64(v []byte) int64 {
	if len(v) == 0 {
		return 0
	}
	n := int64(int8(v[0]))
	for _, b := range v[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

// Float64 decodes a float or a double, which it tells apart by size.
func Float64(v []byte) float64 {
	if len(v) == 4 {
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v)))
	}
	return math.Float64frombits(binary.BigEndian.Uint64(v))
}

// BigInt decodes a big-endian two's complement integer of any size.
func BigInt(v []byte) *big.Int {
	n := new(big.Int).SetBytes(v)
	if len(v) > 0 && v[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))))
	}
	return n
}

// AppendBigInt appends n as a varint of as few bytes as possible.
func AppendBigInt(dst []byte, n *big.Int) []byte {
	magnitude := n
	if n.Sign() < 0 {
		magnitude = new(big.Int).Not(n)
	}
	start := len(dst)
	dst = append(dst, make([]byte, magnitude.BitLen()/8+1)...)
	magnitude.FillBytes(dst[start:])
	if n.Sign() < 0 {
		invert(dst[start:])
	}
	return dst
}

// SplitDecimal decodes a decimal, whose value is unscaled × 10^-scale.
func SplitDecimal(v []byte) (unscaled *big.Int, scale int32) {
	return BigInt(v[4:]), int32(binary.BigEndian.Uint32(v))
}

// AppendDecimal is the inverse of SplitDecimal.
func AppendDecimal(dst []byte, unscaled *big.Int, scale int32) []byte {
	return AppendBigInt(binary.BigEndian.AppendUint32(dst, uint32(scale)), unscaled)
}

// UUIDTicks returns the time in a version 1 UUID, in units of 100 ns since 1582.
func UUIDTicks(v []byte) int64 {
	low, mid, high := binary.BigEndian.Uint32(v), binary.BigEndian.Uint16(v[4:]), binary.BigEndian.Uint16(v[6:])
	return int64(high&0x0FFF)<<48 | int64(mid)<<32 | int64(low)
}

// AppendUUIDTicks appends the first half of the version 1 UUID with that time.
func AppendUUIDTicks(dst []byte, ticks int64) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(ticks))
	dst = binary.BigEndian.AppendUint16(dst, uint16(ticks>>32))
	return binary.BigEndian.AppendUint16(dst, uint16(ticks>>48)&0x0FFF|0x1000)
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}
