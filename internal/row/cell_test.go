package row

import (
	"reflect"
	"testing"
)

func TestCellReconciliation(t *testing.T) {
	value := func(v string, timestamp, ttl, now int64) Cell { return NewCell(1, []byte(v), timestamp, ttl, now) }
	tombstone := NewTombstone(1, Deletion{Timestamp: 5, DeletedAt: 100})
	for _, c := range []struct {
		rule          string
		winner, loser Cell
	}{
		{"the later timestamp", value("a", 6, 0, 0), tombstone},
		{"a tombstone on a tie", tombstone, value("z", 5, 10, 100)},
		{"then an expiring cell", value("a", 5, 10, 100), value("z", 5, 0, 0)},
		{"then the later expiry", value("a", 5, 10, 101), value("z", 5, 10, 100)},
		{"then the greater unsigned value", value("\x80", 5, 0, 0), value("\x7f", 5, 0, 0)},
		{"then the shorter TTL", value("a", 5, 10, 100), value("a", 5, 20, 90)},
		{"a counter's tombstone always", tombstone, NewCounter(1, AppendShard(nil, Shard{Clock: 9, Total: 1}))},
	} {
		for _, got := range []Cell{mergeCells(&c.winner, &c.loser), mergeCells(&c.loser, &c.winner)} {
			if !reflect.DeepEqual(got, c.winner) {
				t.Errorf("%s wins: got %+v", c.rule, got)
			}
		}
	}
}

func TestCounterShardsMergeByClock(t *testing.T) {
	shard := func(id byte, clock, total int64) Shard { return Shard{ID: [16]byte{id}, Clock: clock, Total: total} }
	a := NewCounter(1, AppendShard(AppendShard(nil, shard(1, 10, 100)), shard(2, 30, 7)))
	b := NewCounter(1, AppendShard(AppendShard(nil, shard(1, 20, 50)), shard(3, 5, 1)))
	merged := mergeCells(&a, &b)
	if got := CounterTotal(merged.Value); got != 58 || merged.Timestamp != 30 {
		t.Errorf("total %d at %d, want 58 at 30", got, merged.Timestamp)
	}
	if !survives(&merged, Deletion{Timestamp: 20, DeletedAt: 1}) || CounterTotal(merged.Value) != 7 {
		t.Errorf("after a deletion at 20 the total is %d, want 7", CounterTotal(merged.Value))
	}
}

func TestIncrementsInOneUpdateAddUp(t *testing.T) {
	var b Builder
	for _, delta := range []int64{3, 3, -1} {
		b.Row([]byte{At})
		b.Increment(1, 10, delta)
	}
	var r Reader
	r.Reset(NewCursor(testKey, b.Entries()), ReadOptions{})
	r.NextPartition()
	if got := CounterTotal(r.Next().Cell(1).Value); got != 5 {
		t.Errorf("total = %d, want 5", got)
	}
}
