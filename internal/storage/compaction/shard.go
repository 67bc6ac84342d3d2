package compaction

import (
	"encoding/binary"
	"math/bits"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// A shard has four children, so a merge of four files is cut into files as large as those were.
	childBits = 2
	children  = 1 << childBits
	// MaxDepth is so deep that a shard there holds one partition.
	MaxDepth = 24
)

// A Shard is a stretch of tokens with fixed ends. The zero Shard is the whole ring, and each
// shard is cut into four at the next depth. Two shards are disjoint, or one holds the other.
type Shard struct {
	Depth int
	start uint64 // as the first eight bytes of a key
}

// ShardAt returns the shard at a depth that holds a key.
func ShardAt(key row.Key, depth int) Shard {
	return Shard{Depth: depth, start: Position(key) &^ lowBits(depth)}
}

// Enclosing returns the deepest shard that holds two keys.
func Enclosing(first, last row.Key) Shard {
	shared := bits.LeadingZeros64(Position(first) ^ Position(last))
	return ShardAt(first, min(shared/childBits, MaxDepth))
}

// Position returns how far round the ring a key or bound lies, from 0 to math.MaxUint64.
func Position(key row.Key) uint64 {
	var token [8]byte
	copy(token[:], key)
	return binary.BigEndian.Uint64(token[:])
}

// lowBits returns the bits of a position that differ within a shard.
func lowBits(depth int) uint64 { return ^uint64(0) >> (childBits * depth) }

// ShareOf returns how much of a total lies in one shard of a depth, if it is spread evenly.
func ShareOf(total int64, depth int) int64 { return total >> (childBits * depth) }

// Keys returns the keys of the shard.
func (s Shard) Keys() (keys row.KeyRange) {
	if s.start > 0 {
		keys.Start = binary.BigEndian.AppendUint64(nil, s.start)
	}
	if end := s.start + lowBits(s.Depth) + 1; end > 0 {
		keys.End = binary.BigEndian.AppendUint64(nil, end)
	}
	return keys
}

// Shards returns all the shards at a depth, in order.
func Shards(depth int) []Shard {
	shards := make([]Shard, 1<<(childBits*depth))
	for i := range shards {
		shards[i] = Shard{Depth: depth, start: uint64(i) * (lowBits(depth) + 1)}
	}
	return shards
}

// childOf returns which child of the shard holds a key.
func (s Shard) childOf(key row.Key) int {
	return int(Position(key) >> (64 - childBits*(s.Depth+1)) % children)
}
