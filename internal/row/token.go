package row

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Token hashes a raw partition key as Cassandra's Murmur3Partitioner does. That
// is MurmurHash3 x64-128 except that the tail bytes are sign-extended, which is
// why no stock library will do.
func Token(raw []byte) int64 {
	if len(raw) == 0 {
		return math.MinInt64
	}
	var h1, h2 uint64
	tail := raw
	for ; len(tail) >= 16; tail = tail[16:] {
		h1 ^= scrambleLow(binary.LittleEndian.Uint64(tail))
		h1 = (bits.RotateLeft64(h1, 27)+h2)*5 + 0x52dce729
		h2 ^= scrambleHigh(binary.LittleEndian.Uint64(tail[8:]))
		h2 = (bits.RotateLeft64(h2, 31)+h1)*5 + 0x38495ab5
	}
	var words [2]uint64
	for i, b := range tail {
		words[i/8] ^= uint64(int8(b)) << (i % 8 * 8)
	}
	h1 ^= scrambleLow(words[0]) ^ uint64(len(raw))
	h2 ^= scrambleHigh(words[1]) ^ uint64(len(raw))
	h1 += h2
	h2 += h1
	token := int64(avalanche(h1) + avalanche(h2))
	if token == math.MinInt64 { // reserved for the start of the ring
		return math.MaxInt64
	}
	return token
}

const (
	murmurC1 = 0x87c37b91114253d5
	murmurC2 = 0x4cf5ad432745937f
)

func scrambleLow(k uint64) uint64  { return bits.RotateLeft64(k*murmurC1, 31) * murmurC2 }
func scrambleHigh(k uint64) uint64 { return bits.RotateLeft64(k*murmurC2, 33) * murmurC1 }

func avalanche(h uint64) uint64 {
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}
