package row

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var testKey = AppendKey(nil, []byte("k"))

const (
	testNow        = 1000
	testRows       = 6
	testCollection = ColumnID(3)
)

func clusteringOf(n int, end byte) []byte { return []byte{0x40, byte(n), end} }

// A write is one statement of a generated history. Timestamps are unique among
// values and may equal a deletion's, so the model needs no tie rules.
type write struct {
	kind       string
	clustering []byte
	slice      Slice
	column     ColumnID
	key        byte
	timestamp  int64
	expired    bool
}

func drawSlice(t *rapid.T) Slice {
	bound := func() []byte {
		return clusteringOf(rapid.IntRange(0, testRows).Draw(t, "at"), rapid.SampledFrom([]byte{Before, After}).Draw(t, "side"))
	}
	return Slice{Start: bound(), End: bound()}
}

func drawHistory(t *rapid.T) []write {
	kinds := []string{"cell", "cell", "element", "element", "element", "-cell", "-row", "-range", "-range", "-partition"}
	history := make([]write, rapid.IntRange(0, 25).Draw(t, "writes"))
	for i := range history {
		w := write{kind: rapid.SampledFrom(kinds).Draw(t, "kind"), clustering: Static, slice: drawSlice(t), timestamp: int64(i)}
		if n := rapid.IntRange(-1, testRows).Draw(t, "row"); n >= 0 || w.kind == "-row" {
			w.clustering = clusteringOf(max(n, 0), At)
		}
		w.column, w.key = ColumnID(rapid.IntRange(0, 2).Draw(t, "column")), rapid.ByteMax(2).Draw(t, "key")
		if w.kind == "element" || w.kind == "-cell" && w.column == Marker {
			w.column = testCollection
		}
		if w.kind[0] == '-' {
			w.timestamp = rapid.Int64Range(0, int64(i)).Draw(t, "timestamp")
		}
		w.expired = rapid.IntRange(0, 5).Draw(t, "expired") == 0
		history[i] = w
	}
	return rapid.Permutation(history).Draw(t, "arrival")
}

func build(history []write) []byte {
	var b Builder
	for _, w := range history {
		d := Deletion{Timestamp: w.timestamp, DeletedAt: 500}
		c := NewCell(w.column, []byte{byte(w.timestamp)}, w.timestamp, 0, 0)
		if w.expired {
			c = NewCell(w.column, c.Value, w.timestamp, 500, 500)
		}
		b.Row(w.clustering)
		b.Spelling(w.clustering)
		switch w.kind {
		case "cell":
			b.Cell(c)
		case "element":
			b.Element([]byte{w.key}, c)
		case "-cell":
			b.Cell(NewTombstone(w.column, d))
		case "-row":
			b.DeleteRow(d)
		case "-range":
			b.DeleteRange(w.slice, d)
		case "-partition":
			b.DeletePartition(d)
		}
	}
	return b.Entries()
}

func holds(s Slice, clustering []byte) bool {
	return bytes.Compare(s.Start, clustering) < 0 && bytes.Compare(clustering, s.End) < 0
}

func (w write) hides(v write) bool {
	sameRow := bytes.Equal(w.clustering, v.clustering)
	switch w.kind {
	case "-partition":
	case "-range":
		return w.timestamp >= v.timestamp && holds(w.slice, v.clustering)
	case "-row":
		return w.timestamp >= v.timestamp && sameRow
	case "-cell":
		return w.timestamp >= v.timestamp && sameRow && w.column == v.column
	default:
		return w.timestamp > v.timestamp && sameRow && w.column == v.column && (w.kind == "cell" || w.key == v.key)
	}
	return w.timestamp >= v.timestamp
}

// expected answers a query from the history alone.
func expected(history []write, q *Query) (rows []string) {
	cells := map[string][]string{}
	for _, v := range history {
		selected := q.Slices == nil || slices.ContainsFunc(q.Slices, func(s Slice) bool { return holds(s, v.clustering) })
		if q.Resume != nil && Compare(&Entry{Clustering: v.clustering}, &Entry{Clustering: q.Resume}, q.Reverse) <= 0 {
			selected = false
		}
		hidden := slices.ContainsFunc(history, func(w write) bool { return w.hides(v) })
		if v.kind[0] == '-' || v.expired || hidden || !selected && !IsHead(v.clustering) {
			continue
		}
		key := []byte{v.key}
		if v.kind == "cell" {
			key = nil
		}
		cells[string(v.clustering)] = append(cells[string(v.clustering)], fmt.Sprintf("%d/%x=%x", v.column, key, []byte{byte(v.timestamp)}))
	}
	for _, clustering := range slices.SortedFunc(maps.Keys(cells), func(a, b string) int {
		return Compare(&Entry{Clustering: []byte(a)}, &Entry{Clustering: []byte(b)}, q.Reverse)
	}) {
		slices.Sort(cells[clustering])
		rows = append(rows, fmt.Sprintf("%x %x %v", clustering, clustering, cells[clustering]))
	}
	return rows
}

func readAll(it Iterator, reverse bool) (rows []string) {
	defer it.Close()
	add := func(r *Row) {
		var cells []string
		for _, c := range slices.Concat(r.Cells, r.ElementsOf(testCollection)) {
			cells = append(cells, fmt.Sprintf("%d/%x=%x", c.Column, c.Key, c.Value))
		}
		rows = append(rows, fmt.Sprintf("%x %x %v", r.Clustering, r.Spelling, cells))
	}
	var r Reader
	r.Reset(it, ReadOptions{Reverse: reverse, Now: testNow})
	for r.NextPartition() != nil {
		if r.Static() != nil {
			add(r.Static())
		}
		for row := r.Next(); row != nil; row = r.Next() {
			add(row)
		}
	}
	return rows
}

func purged(entries []byte, options PurgeOptions) []byte {
	options.Now = testNow
	it := Purge(NewCursor(testKey, entries), options)
	defer it.Close()
	if it.NextPartition() == nil {
		return nil
	}
	return AppendEntries(nil, it)
}

func drawQuery(t *rapid.T) *Query {
	q := &Query{Key: testKey, Reverse: rapid.Bool().Draw(t, "reverse")}
	if rapid.Bool().Draw(t, "sliced") {
		q.Slices = Coalesce([]Slice{drawSlice(t), drawSlice(t), drawSlice(t)})
	}
	if rapid.Bool().Draw(t, "resumed") {
		q.Resume = clusteringOf(rapid.IntRange(0, testRows).Draw(t, "resume"), At)
	}
	return q
}

func TestReadsMatchTheModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history, q := drawHistory(t), drawQuery(t)
		var sources []Iterator
		for part := range slices.Chunk(history, rapid.IntRange(1, 25).Draw(t, "per source")) {
			sources = append(sources, Scan(NewCursor(testKey, build(part)), q))
		}
		it := Merge(q.Reverse, sources...)
		if rapid.Bool().Draw(t, "purged") {
			it = Purge(it, PurgeOptions{Reverse: q.Reverse, Now: testNow, Before: rapid.Int64Range(500, 501).Draw(t, "before")})
		}
		if got, want := readAll(it, q.Reverse), expected(history, q); !slices.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	})
}

func TestMergeIsCommutativeAssociativeAndIdempotent(t *testing.T) {
	merge := func(a, b []byte) []byte { return MergeEntries(nil, a, b) }
	rapid.Check(t, func(t *rapid.T) {
		a, b, c := build(drawHistory(t)), build(drawHistory(t)), build(drawHistory(t))
		if !bytes.Equal(merge(a, b), merge(b, a)) || !bytes.Equal(merge(merge(a, b), c), merge(a, merge(b, c))) || !bytes.Equal(merge(a, a), a) {
			t.Fatal("a law of merging is broken")
		}
	})
}

func TestPurgeIsCanonical(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := drawHistory(t)
		cut := rapid.IntRange(0, len(history)).Draw(t, "cut")
		compacted := MergeEntries(nil, purged(build(history[:cut]), PurgeOptions{}), build(history[cut:]))
		if !bytes.Equal(purged(compacted, PurgeOptions{}), purged(build(history), PurgeOptions{})) {
			t.Fatal("an earlier compaction changed the canonical form")
		}
	})
}

func TestPurgeKeepsTombstonesThatCoverDataElsewhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history := drawHistory(t)
		cut := rapid.IntRange(0, len(history)).Draw(t, "cut")
		oldest := int64(len(history))
		for _, w := range history[cut:] {
			oldest = min(oldest, w.timestamp)
		}
		compacted := purged(build(history[:cut]), PurgeOptions{Before: testNow, OldestElsewhere: func(Key) int64 { return oldest }})
		got := readAll(NewCursor(testKey, MergeEntries(nil, compacted, build(history[cut:]))), false)
		if want := expected(history, &Query{}); !slices.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	})
}

func TestChunksRebuildThePartition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := build(drawHistory(t))
		var rebuilt []byte
		for u := range Chunks(NewCursor(testKey, whole), TableID{}, rapid.IntRange(1, 100).Draw(t, "size")) {
			rebuilt = MergeEntries(nil, rebuilt, u.Entries)
		}
		if !bytes.Equal(rebuilt, whole) {
			t.Fatal("the chunks differ from the partition")
		}
	})
}

type failingIterator struct{ Iterator }

var errDamaged = errors.New("damaged")

func (failingIterator) Next() *Entry { return nil }
func (failingIterator) Err() error   { return errDamaged }

func TestMergeYieldsNothingPastAFailedSource(t *testing.T) {
	entries := build([]write{{kind: "cell", clustering: clusteringOf(1, At)}})
	it := Merge(false, NewCursor(testKey, entries), failingIterator{NewCursor(testKey, nil)})
	defer it.Close()
	if it.NextPartition(); it.Next() != nil || !errors.Is(it.Err(), errDamaged) {
		t.Errorf("a row came past the failure, or the error is %v", it.Err())
	}
}

func TestReaderStopsAtTheTombstoneLimit(t *testing.T) {
	var history []write
	for n := range 5 {
		history = append(history, write{kind: "-row", clustering: clusteringOf(n, At)})
	}
	for limit, want := range map[int]error{4: ErrTooManyTombstones, 5: nil} {
		var r Reader
		r.Reset(NewCursor(testKey, build(history)), ReadOptions{MaxTombstones: limit})
		if r.NextPartition(); r.Next() != nil || !errors.Is(r.Err(), want) {
			t.Errorf("limit %d: error %v, want %v", limit, r.Err(), want)
		}
	}
}
