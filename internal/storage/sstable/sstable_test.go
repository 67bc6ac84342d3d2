package sstable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

const testPath = "1.sst"

var (
	codecs   = []schema.Codec{schema.Uncompressed, schema.LZ4, schema.Snappy, schema.Zstd}
	defaults = defaultOptions()
)

func defaultOptions() Options {
	o := OptionsFor(&schema.Table{Options: schema.DefaultOptions()})
	o.NewFormat = true
	return o
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func seeded(t *testing.T) *rand.Rand {
	seed := rand.Uint64()
	t.Log("seed", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func key(n int) row.Key { return row.AppendKey(nil, fmt.Appendf(nil, "key%d", n)) }

func clustering(n int, end byte) []byte {
	return []byte{0x40, byte(n >> 16), byte(n >> 8), byte(n), end}
}

func sorted(updates []row.Update) []row.Update {
	slices.SortFunc(updates, func(a, b row.Update) int { return bytes.Compare(a.Key, b.Key) })
	return updates
}

// grid returns partitions of plain rows.
func grid(partitions, rows int) []row.Update {
	var b row.Builder
	updates := make([]row.Update, partitions)
	for p := range updates {
		b.Reset()
		for i := range rows {
			b.Row(clustering(i, row.At))
			b.Marker(1, 0, 0)
			b.Cell(row.NewCell(1, fmt.Appendf(nil, "row %d of partition %d", i, p), 1, 0, 0))
		}
		updates[p] = row.Update{Key: key(p), Entries: b.AppendEntries(nil)}
	}
	return sorted(updates)
}

const maxRow = 200

func randomSlice(r *rand.Rand) row.Slice {
	side := func() byte { return []byte{row.Before, row.After}[r.IntN(2)] }
	start := r.IntN(maxRow)
	return row.Slice{Start: clustering(start, side()), End: clustering(start+1+r.IntN(maxRow/2), side())}
}

// randomPartitions returns partitions, narrow and wide, with every kind of entry. Their keys are even.
func randomPartitions(r *rand.Rand, n int) []row.Update {
	updates := make([]row.Update, n)
	for p := range updates {
		var b row.Builder
		for range 1 + r.IntN(1<<r.IntN(8)) {
			d := row.Deletion{Timestamp: r.Int64N(100), DeletedAt: 1 + r.Int64N(100)}
			cell := row.NewCell(row.ColumnID(1+r.IntN(3)), make([]byte, r.IntN(1<<r.IntN(9))), d.Timestamp, r.Int64N(2), 100)
			b.Row(clustering(r.IntN(maxRow), row.At))
			switch r.IntN(40) {
			case 0:
				b.DeletePartition(d)
			case 1, 2, 3:
				b.DeleteRange(randomSlice(r), d)
			case 4:
				b.DeleteRow(d)
			case 5:
				b.Row(row.Static)
				fallthrough
			case 6, 7:
				for i := range 1 + r.IntN(30) {
					b.Element([]byte{byte(i)}, cell)
				}
			default:
				b.Cell(cell)
			}
		}
		updates[p] = row.Update{Key: key(2 * p), Entries: b.Entries()}
	}
	return sorted(updates)
}

func build(t testing.TB, updates []row.Update, o Options, cache *Cache) (*vfs.Mem, *Reader) {
	mem := vfs.NewMem()
	written := must(Write(mem, testPath, row.Partitions(updates), o))
	r := must(Open(mem, testPath, cache))
	t.Cleanup(func() { r.Close() })
	if !reflect.DeepEqual(written, r.Metadata()) {
		t.Fatalf("wrote metadata %+v\nbut read %+v", written, r.Metadata())
	}
	return mem, r
}

// drain reads at most limit entries of each partition, and closes the iterator.
func drain(it row.Iterator, limit int) (updates []row.Update, err error) {
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		u := row.Update{Key: slices.Clone(key)}
		for range limit {
			e := it.Next()
			if e == nil {
				break
			}
			u.Entries = row.AppendEntry(u.Entries, e)
		}
		updates = append(updates, u)
	}
	return updates, it.Err()
}

func readAll(r *Reader) ([]row.Update, error) { return drain(r.Stream(row.KeyRange{}), math.MaxInt) }

// bypassCache has a cursor add no data block to the cache, and so unpack only its selection.
func bypassCache(c row.Cursor) { c.(*cursor).fills = 0 }

// checkQuery compares a random query of a file with the same query of what was written.
func checkQuery(t *testing.T, r *rand.Rand, file *Reader, updates []row.Update) {
	q := &row.Query{Reverse: r.IntN(2) == 0}
	for range r.IntN(3) {
		q.Slices = row.Coalesce(append(q.Slices, randomSlice(r)))
	}
	if r.IntN(4) == 0 {
		q.Resume = clustering(r.IntN(maxRow), row.At)
	}
	someKey := func() row.Key { return [...]row.Key{key(r.IntN(2 * len(updates))), nil}[r.IntN(5)/4] }
	var cursor row.Cursor
	keys := row.KeyRange{Start: someKey(), End: someKey()}
	switch mode := r.IntN(10); {
	case mode == 0:
		q.Range, cursor = keys, file.Stream(keys)
	case mode == 1 || keys.Start == nil:
		q.Range, cursor = keys, file.RangeCursor(t.Context(), keys)
	default:
		if r.IntN(2) == 0 {
			keys.Start = updates[r.IntN(len(updates))].Key
		}
		if r.IntN(20) == 0 {
			q.Slices = []row.Slice{}
		}
		q.Key, keys.End = keys.Start, keys.Start.Next()
		cursor = file.Cursor(t.Context(), q)
		if r.IntN(2) == 0 {
			bypassCache(cursor)
		}
	}
	selected := slices.DeleteFunc(slices.Clone(updates), func(u row.Update) bool { return !keys.Contains(u.Key) })
	limit := [...]int{0, 3, math.MaxInt, math.MaxInt}[r.IntN(4)]
	want, _ := drain(row.Scan(row.Partitions(selected), q), limit)
	if got, err := drain(row.Scan(cursor, q), limit); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("query %+v, limit %d: %v\n got %x\nwant %x", q, limit, err, got, want)
	}
}

func TestReadsMatchWhatWasWritten(t *testing.T) {
	r := seeded(t)
	for round := 0; round < 60 && !t.Failed(); round++ {
		updates := randomPartitions(r, 1+r.IntN(1<<r.IntN(8)))
		o := Options{Codec: codecs[round%len(codecs)], BlockSize: 1 << r.IntN(14), FalsePositiveChance: 0.1, NewFormat: r.IntN(3) > 0}
		if round%20 == 1 {
			updates = randomPartitions(r, 400) // enough for a dictionary
		}
		_, file := build(t, updates, o, NewCache(r.Int64N(1<<r.IntN(22))))
		for i := 0; i < 150 && !t.Failed(); i++ {
			checkQuery(t, r, file, updates)
		}
		for _, u := range updates {
			if !file.MayContain(t.Context(), u.Key) {
				t.Fatalf("the filter denies %q", u.Key.Raw())
			}
		}
	}
}

func TestSeekInWidePartitionReadsFewBlocks(t *testing.T) {
	const rows = 100_000
	cache := NewCache(1 << 20)
	_, file := build(t, grid(1, rows), Options{BlockSize: 64, FalsePositiveChance: 1}, cache)
	if file.data.height != 3 {
		t.Fatalf("the index has %d levels, want 3", file.data.height)
	}
	for _, q := range []*row.Query{
		{Slices: []row.Slice{row.RowSlice(clustering(rows/2, row.At))}},
		{Resume: clustering(rows/3, row.At), Reverse: true},
		{Reverse: true},
	} {
		before := cache.Stats().Loads
		q.Key = key(0)
		got := must(drain(row.Scan(file.Cursor(t.Context(), q), q), 1))
		if loads := cache.Stats().Loads - before; len(got[0].Entries) == 0 || loads > 8 {
			t.Errorf("query %+v read %d blocks for %x", q, loads, got)
		}
	}
}

func TestFilterMeetsItsChance(t *testing.T) {
	const keys, tries = 3*filterKeys + 7, 200_000
	updates := grid(keys, 1)
	for _, chance := range []float64{0.5, 0.1, 0.01, 0.001, 1} {
		_, file := build(t, updates, Options{BlockSize: 4096, FalsePositiveChance: chance}, NewCache(1<<20))
		passed := 0
		for i := range keys + tries {
			if file.MayContain(t.Context(), key(i)) {
				passed++
			} else if i < keys {
				t.Fatalf("the filter denies key %d", i)
			}
		}
		if got := float64(passed-keys) / tries; got < 0.75*chance || got > 1.25*chance {
			t.Errorf("asked for a chance of %v, got %v", chance, got)
		}
	}
}

func TestMetadata(t *testing.T) {
	var a, b row.Builder
	a.DeleteRange(row.Slice{Start: clustering(3, row.Before), End: clustering(9, row.After)}, row.Deletion{Timestamp: -5, DeletedAt: 100})
	a.Row(clustering(20, row.At))
	a.Cell(row.NewCell(1, []byte("x"), 70, 50, 200))
	a.Element([]byte("k"), row.NewTombstone(2, row.Deletion{Timestamp: 8, DeletedAt: 100}))
	b.Row(clustering(5, row.At))
	b.DeleteRow(row.Deletion{Timestamp: 9, DeletedAt: 150})
	updates := []row.Update{{Key: row.TokenKey(1), Entries: a.Entries()}, {Key: row.TokenKey(2)}, {Key: row.TokenKey(3), Entries: b.Entries()}}
	_, file := build(t, updates, Options{BlockSize: 4096, FalsePositiveChance: 1, Now: 300}, NewCache(0))
	m := file.Metadata()
	want := &Metadata{
		Size: m.Size, RawSize: m.RawSize, Created: 300, First: row.TokenKey(1), Last: row.TokenKey(3),
		MinClustering: clustering(3, row.Before), MaxClustering: clustering(20, row.At),
		MinTimestamp: -5, MaxTimestamp: 70, MaxExpiry: 250,
		Partitions: 2, Rows: 2, Cells: 4, Tombstones: 3, Deletions: Histogram{{100, 2}, {150, 1}, {250, 1}},
		Largest: []Partition{{updates[0].Key, int64(len(updates[0].Entries)), 1}, {updates[2].Key, int64(len(updates[2].Entries)), 1}},
	}
	if !reflect.DeepEqual(m, want) {
		t.Errorf("got  %+v\nwant %+v", m, want)
	}
	if got := m.Droppable(250); got != 0.75 {
		t.Errorf("%v is droppable, want 0.75", got)
	}
	for n, want := range map[int]bool{2: false, 4: true, 20: true, 21: false} {
		if m.Intersects([]row.Slice{row.RowSlice(clustering(n, row.At))}) != want {
			t.Errorf("Intersects(row %d) is not %v", n, want)
		}
	}
}

func TestHistogramNeverOverstates(t *testing.T) {
	const n, span = 10_000, 1_000_000
	r := seeded(t)
	var b histogramBuilder
	times := make([]int64, n)
	for i := range times {
		times[i] = 1_700_000_000 + r.Int64N(span)
		b.add(times[i])
	}
	slices.Sort(times)
	for _, time := range times {
		exact, _ := slices.BinarySearch(times, time)
		if got := int(b.bins.Before(time)); got > exact || got < exact-n/20 || len(b.bins) > maxBins {
			t.Fatalf("%d bins count %d before %d, of %d", len(b.bins), got, time, exact)
		}
	}
}

func TestNothingToWriteLeavesNoFile(t *testing.T) {
	mem := vfs.NewMem()
	if m := must(Write(mem, testPath, row.Partitions(nil), defaults)); m != nil {
		t.Errorf("wrote %+v", m)
	}
	assertNoFile(t, mem)
}

func assertNoFile(t *testing.T, mem *vfs.Mem) {
	t.Helper()
	if _, err := mem.Open(testPath); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file is left: %v", err)
	}
}

type failingSource struct{ row.Iterator }

func (failingSource) Err() error { return errors.ErrUnsupported }

func TestFailedWriteLeavesNoFile(t *testing.T) {
	updates, o := grid(5000, 1), Options{BlockSize: 1024, FalsePositiveChance: 1}
	mem := vfs.NewMem()
	if _, err := Write(mem, testPath, failingSource{row.Partitions(updates)}, o); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("from a failing source: %v", err)
	}
	assertNoFile(t, mem)
	if _, err := Write(mem, testPath, row.Partitions(append(updates, updates[0])), o); !errors.Is(err, errOrder) {
		t.Errorf("from a source out of order: %v", err)
	}
	assertNoFile(t, mem)
	mem.SetCapacity(100_000)
	if _, err := Write(mem, testPath, row.Partitions(updates), o); !vfs.IsFull(err) {
		t.Errorf("to a full disk: %v", err)
	}
	assertNoFile(t, mem)
}
