package row

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAFloorLeavesWhatTheNewerWritesAloneMake(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := drawHistory(t)
		since := rapid.Int64Range(0, 25).Draw(t, "since")
		newer := slices.DeleteFunc(slices.Clone(history), func(w write) bool { return w.timestamp < since })
		if !bytes.Equal(purged(build(history), PurgeOptions{Floor: Below(since)}), purged(build(newer), PurgeOptions{})) {
			t.Fatal("older writes show above the floor")
		}
	})
}

func TestWritingBackFromTheOldestLackingWriteIsEnoughAndNoOlder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := drawHistory(t)
		cut := rapid.IntRange(0, len(history)).Draw(t, "cut")
		q := &Query{Key: testKey, Reverse: rapid.Bool().Draw(t, "reverse")}
		page := func(writes []write) []byte {
			it := Scan(NewCursor(testKey, build(writes)), q)
			defer it.Close()
			if it.NextPartition() == nil {
				return nil
			}
			return purged(AppendEntries(nil, it), PurgeOptions{Reverse: q.Reverse})
		}
		held := page(history[:cut])
		since := OldestLacking(page(history), held, q.Reverse)

		back := purged(build(history), PurgeOptions{Floor: Below(since)})
		healed := MergeEntries(nil, build(history[:cut]), back)
		if !bytes.Equal(purged(healed, PurgeOptions{}), purged(build(history), PurgeOptions{})) {
			t.Fatalf("the writes since %d do not heal the replica", since)
		}
		missed := int64(math.MaxInt64)
		for _, w := range history[cut:] {
			missed = min(missed, w.timestamp)
		}
		if len(held) > 0 && since < missed {
			t.Fatalf("got %d, and the replica has missed nothing before %d", since, missed)
		}
	})
}

func TestACounterLacksItsShardsOneByOne(t *testing.T) {
	counter := func(shards ...Shard) []byte {
		var value []byte
		for _, s := range shards {
			value = AppendShard(value, s)
		}
		var b Builder
		b.Row(Static)
		b.Cell(NewCounter(1, value))
		return b.Entries()
	}
	first, second, third := Shard{ID: [16]byte{1}, Clock: 10}, Shard{ID: [16]byte{2}, Clock: 20}, Shard{ID: [16]byte{3}, Clock: 30}
	merged := counter(first, second, third)
	since := OldestLacking(merged, counter(first, third), false)
	if back := purged(merged, PurgeOptions{Floor: Below(since)}); !bytes.Equal(back, counter(second, third)) {
		t.Errorf("from timestamp %d it writes back %x", since, back)
	}
}
