package memtable

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

func key(n int) row.Key { return row.AppendKey(nil, fmt.Append(nil, n)) }

func clustering(n int, end byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0x40}, uint32(n)), end)
}

func apply(m *Memtable, k row.Key, build func(*row.Builder)) []byte {
	var b row.Builder
	build(&b)
	m.locks.For(k).Lock()
	defer m.locks.For(k).Unlock()
	m.Apply(k, b.Entries())
	return b.Entries()
}

func randomWrite(rng *rand.Rand) func(*row.Builder) {
	return func(b *row.Builder) {
		d, c := row.Deletion{Timestamp: rng.Int64N(50), DeletedAt: 1}, rng.IntN(40)
		value := make([]byte, rng.IntN(200)<<(rng.IntN(100)/99*9))
		switch rng.IntN(12) {
		case 0:
			b.DeletePartition(d)
		case 1, 2, 3:
			b.DeleteRange(row.Slice{Start: clustering(c, row.Before), End: clustering(c+rng.IntN(10), row.After)}, d)
		case 4:
			b.Row(row.Static)
			b.Cell(row.NewCell(1, value, d.Timestamp, 0, 0))
		case 5, 6:
			b.Row(clustering(c, row.At))
			b.Element([]byte{byte(rng.IntN(4))}, row.NewCell(2, value, d.Timestamp, 0, 0))
		default:
			b.Row(clustering(c, row.At))
			b.Cell(row.NewCell(row.ColumnID(3+rng.IntN(2)), value, d.Timestamp, 0, 0))
		}
	}
}

func scan(c row.Cursor, q *row.Query) []byte {
	it := row.Scan(c, q)
	defer it.Close()
	it.NextPartition()
	return row.AppendEntries(nil, it)
}

// A cursor must yield what merging the writes before it was opened yields, whatever is written after.
func TestCursorsAreSnapshotsOfTheMerge(t *testing.T) {
	type snapshot struct {
		cursor row.Cursor
		want   []byte
	}
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 0))
		m, k := New(new(Locks)), key(1)
		var merged []byte
		var open []snapshot
		for range 400 {
			merged = row.MergeEntries(nil, merged, apply(m, k, randomWrite(rng)))
			if rng.IntN(5) == 0 {
				open = append(open, snapshot{m.Cursor(k), merged})
			}
			if len(open) == 0 || rng.IntN(4) > 0 {
				continue
			}
			q := &row.Query{Key: k, Reverse: rng.IntN(2) == 0}
			if c := rng.IntN(60); c < 40 {
				q.Slices = []row.Slice{{Start: clustering(c, row.Before), End: clustering(c+rng.IntN(20), row.After)}}
			}
			if !bytes.Equal(scan(open[0].cursor, q), scan(row.NewCursor(k, open[0].want), q)) {
				t.Fatalf("seed %d: query %+v differs from the merge", seed, q)
			}
			open = open[1:]
		}
	}
}

func put(c int, timestamp int64) func(*row.Builder) {
	return func(b *row.Builder) {
		b.Row(clustering(c, row.At))
		b.Cell(row.NewCell(1, make([]byte, 100), timestamp, 0, 0))
	}
}

func TestRangesComeInKeyOrder(t *testing.T) {
	m, written := New(new(Locks)), map[string]bool{}
	for i := range 3000 {
		k := key(i)
		if i%3 == 0 {
			k = append(row.TokenKey(int64(i%2)), k...) // crowd two tokens
		}
		apply(m, k, put(0, 1))
		written[string(k)] = true
	}
	keys := slices.Sorted(maps.Keys(written))
	for _, r := range []row.KeyRange{{}, {Start: key(1)}, {End: key(2)}, {Start: row.TokenKey(0), End: row.TokenKey(1)}, {Start: key(-1).Next()}} {
		var got []string
		c := m.RangeCursor(r)
		for k := c.NextPartition(); k != nil; k = c.NextPartition() {
			got = append(got, string(k))
		}
		c.Close()
		want := slices.DeleteFunc(slices.Clone(keys), func(k string) bool { return !r.Contains(row.Key(k)) })
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("range %x has %d keys, want %d", r, len(got), len(want))
		}
	}
	if m.Cursor(key(-1)) != nil {
		t.Error("found a key that was not written")
	}
}

func TestOldest(t *testing.T) {
	m := New(new(Locks))
	apply(m, key(1), put(0, 30))
	apply(m, key(1), put(1, 20))
	apply(m, key(2), put(0, 10))
	if got := []int64{m.Oldest(), m.OldestIn(key(1)), m.OldestIn(key(3))}; !slices.Equal(got, []int64{10, 20, math.MaxInt64}) {
		t.Errorf("oldest of all, of one partition and of none: %v", got)
	}
}

func TestOverwritesTakeNoMemory(t *testing.T) {
	m := New(new(Locks))
	for i := range int64(10_000) {
		apply(m, key(1), put(0, i))
	}
	if m.Size() > 2<<10 {
		t.Errorf("one row takes %d bytes", m.Size())
	}
}

func TestQueueKeepsTwoBoundaries(t *testing.T) {
	m := New(new(Locks))
	var last []byte
	for i := range 10_000 {
		last = apply(m, key(1), func(b *row.Builder) {
			b.DeleteRange(row.Slice{Start: row.Whole.Start, End: clustering(i, row.After)}, row.Deletion{Timestamp: int64(i), DeletedAt: 1})
		})
	}
	if got := scan(m.Cursor(key(1)), &row.Query{}); !bytes.Equal(got, last) {
		t.Errorf("the partition has %d bytes, and its last deletion %d", len(got), len(last))
	}
}

func TestReadersSeeWholeWrites(t *testing.T) {
	const rows = 20
	m := New(new(Locks))
	write := func(timestamp int64) {
		apply(m, key(1), func(b *row.Builder) {
			for c := range rows {
				put(c, timestamp)(b)
			}
		})
	}
	write(0)
	var all sync.WaitGroup
	all.Go(func() {
		for i := range int64(2000) {
			write(i)
		}
	})
	for range 2000 {
		c, versions := m.Cursor(key(1)), map[string]int{}
		c.NextPartition()
		for e := c.Next(); e != nil; e = c.Next() {
			versions[string(e.Body)]++
		}
		if c.Close(); !slices.Equal(slices.Collect(maps.Values(versions)), []int{rows}) {
			t.Errorf("one read saw %d writes", len(versions))
			break
		}
	}
	all.Wait()
}

func TestAReadTakesNoLock(t *testing.T) {
	m := New(new(Locks))
	const keys = 5000
	for i := range keys {
		apply(m, key(i), put(0, 1))
	}
	for i := range m.locks {
		m.locks[i].mu.Lock()
	}
	for i := range 2 * keys {
		c := m.Cursor(key(i))
		if (c != nil) != (i < keys) {
			t.Fatalf("key %d has the cursor %v", i, c)
		}
		if c != nil {
			c.Close()
		}
	}
}

func TestKeysOfOneTokenAreAllFound(t *testing.T) {
	m := New(new(Locks))
	sameToken := func(i int) row.Key { return fmt.Append(row.TokenKey(7), i) }
	const keys = 3 * maxProbes
	for timestamp := range int64(2) {
		for i := range keys {
			apply(m, sameToken(i), put(0, timestamp))
		}
	}
	for i := range 2 * keys {
		if c := m.Cursor(sameToken(i)); (c != nil) != (i < keys) || (m.OldestIn(sameToken(i)) == 0) != (i < keys) {
			t.Fatalf("key %d has the cursor %v", i, c)
		}
	}
	if got := m.shards[shardOf(sameToken(0))].Load().partitions; got != keys {
		t.Errorf("%d keys made %d partitions", keys, got)
	}
}

// A reader that has seen a mutation in one table must find it in the next.
func TestAMutationOfTwoTablesAppearsAtOnce(t *testing.T) {
	defer func(bits uint) { shardBits = bits }(shardBits)
	shardBits = maxShardBits
	const writes, keys = 20_000, 300
	locks := new(Locks)
	first, second := New(locks), New(locks)
	var latest atomic.Int64
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := range writes {
			var b row.Builder
			put(i/keys, 1)(&b)
			k := key(i % keys)
			latest.Store(int64(i))
			locks.For(k).Lock()
			first.Apply(k, b.Entries())
			second.Apply(k, b.Entries())
			locks.For(k).Unlock()
		}
	})
	defer writing.Wait()
	rows := func(m *Memtable, k row.Key) (n int) {
		if c := m.Cursor(k); c != nil {
			defer c.Close()
			for c.NextPartition(); c.Next() != nil; {
				n++
			}
		}
		return n
	}
	for i := 0; i < writes-1; i = int(latest.Load()) {
		k := key(i % keys)
		if seen, then := rows(first, k), rows(second, k); then < seen {
			t.Fatalf("the first table had %d rows, and then the second %d", seen, then)
		}
	}
}
