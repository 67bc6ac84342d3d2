package sstable

import (
	"math"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// filterKeys is how many consecutive partitions share a filter block. A filter in pieces
	// needs no estimate of the file's size, and only the pieces in use need be in memory.
	filterKeys = 4096
	// maxProbes reaches a false-positive rate of about one in a billion.
	maxProbes = 30
	// goldenRatio is an odd number whose multiples scatter well.
	goldenRatio = 0x9E3779B97F4A7C15
)

// filterBuilder gathers the keys of one Bloom filter: its bits, then a byte that counts its probes.
type filterBuilder struct {
	probes     int
	bitsPerKey float64
	hashes     []uint64
	buf        []byte
}

func newFilterBuilder(chance float64) *filterBuilder {
	chance = max(chance, 1.0/(1<<maxProbes))
	probes := max(1, math.Round(-math.Log2(chance)))
	return &filterBuilder{probes: int(probes), bitsPerKey: -probes / math.Log1p(-math.Pow(chance, 1/probes))}
}

func (f *filterBuilder) add(key row.Key) { f.hashes = append(f.hashes, xxhash.Sum64(key)) }

// finish returns the filter of the keys added since the last call. It is valid until the next.
func (f *filterBuilder) finish() []byte {
	size := int(float64(len(f.hashes))*f.bitsPerKey)/8 + 1
	f.buf = append(f.buf[:0], make([]byte, size)...)
	for _, hash := range f.hashes {
		for range f.probes {
			var bit uint64
			bit, hash = probe(hash, size)
			f.buf[bit/8] |= 1 << (bit % 8)
		}
	}
	f.hashes = f.hashes[:0]
	f.buf = append(f.buf, byte(f.probes))
	return f.buf
}

// probe picks a bit of a filter of size bytes, and returns the hash for the next probe.
func probe(hash uint64, size int) (bit, next uint64) {
	bit, _ = bits.Mul64(hash, uint64(size)*8)
	return bit, hash*goldenRatio + 1
}

func validFilter(filter []byte) bool { return len(filter) > 1 }

func filterMayContain(filter []byte, key row.Key) bool {
	size, hash := len(filter)-1, xxhash.Sum64(key)
	for range filter[size] {
		var bit uint64
		if bit, hash = probe(hash, size); filter[bit/8]&(1<<(bit%8)) == 0 {
			return false
		}
	}
	return true
}
