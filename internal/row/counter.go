package row

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"math"
)

// A Shard is one node's running total of a counter. A Counter cell's value is
// its shards in ID order, and the counter's value is their sum.
type Shard struct {
	ID    [16]byte
	Clock int64 // a write timestamp that rises with each change, so deletions can cover shards
	Total int64
}

const (
	shardIDSize = 16
	shardSize   = shardIDSize + 8 + 8
)

// AppendShard appends a shard to a counter's value.
func AppendShard(dst []byte, s Shard) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, s.ID[:]...), uint64(s.Clock))
	return binary.BigEndian.AppendUint64(dst, uint64(s.Total))
}

func decodeShard(b []byte) (s Shard) {
	s.ID = [shardIDSize]byte(b)
	s.Clock, b = cutInt64(b[shardIDSize:])
	s.Total, _ = cutInt64(b)
	return s
}

// Shards yields the shards of a counter's value.
func Shards(value []byte) iter.Seq[Shard] {
	return func(yield func(Shard) bool) {
		for rest := value; len(rest) > 0 && yield(decodeShard(rest)); rest = rest[shardSize:] {
		}
	}
}

// CounterTotal returns the number that a counter's shards stand for.
func CounterTotal(value []byte) (total int64) {
	for s := range Shards(value) {
		total += s.Total
	}
	return total
}

// Oldest returns the timestamp of the oldest write in a cell. A counter holds one for each shard, and its own is the latest.
func (c *Cell) Oldest() int64 {
	oldest := c.Timestamp
	if c.Kind == Counter {
		for s := range Shards(c.Value) {
			oldest = min(oldest, s.Clock)
		}
	}
	return oldest
}

// NewCounter returns the cell that holds these shards.
func NewCounter(column ColumnID, shards []byte) Cell {
	c := Cell{Column: column, Kind: Counter, Timestamp: math.MinInt64, Value: shards}
	for s := range Shards(shards) {
		c.Timestamp = max(c.Timestamp, s.Clock)
	}
	return c
}

// NewCounterTombstone returns the deletion of a counter. It wins over any
// increment, and its timestamp says so to whatever reasons by timestamps.
func NewCounterTombstone(column ColumnID, now int64) Cell {
	return NewTombstone(column, Deletion{Timestamp: math.MaxInt64, DeletedAt: now})
}

func mergeShards(a, b []byte) []byte {
	merged := make([]byte, 0, max(len(a), len(b)))
	for len(a) > 0 && len(b) > 0 {
		x, y := decodeShard(a), decodeShard(b)
		order := bytes.Compare(x.ID[:], y.ID[:])
		if order <= 0 {
			a = a[shardSize:]
		}
		if order >= 0 {
			b = b[shardSize:]
		}
		if cmp.Or(order, cmp.Compare(y.Clock, x.Clock), cmp.Compare(y.Total, x.Total)) > 0 {
			x = y
		}
		merged = AppendShard(merged, x)
	}
	return append(append(merged, a...), b...)
}

// survivingShards returns the shards that d does not cover.
func survivingShards(value []byte, d Deletion) (survivors []byte) {
	for s := range Shards(value) {
		if !d.Covers(s.Clock) {
			survivors = AppendShard(survivors, s)
		}
	}
	return survivors
}
