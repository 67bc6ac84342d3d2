package index

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// node is a store with one table and its indexes:
//
//	CREATE TABLE t (p int, c int, s int STATIC, v int, m map<int, int>, PRIMARY KEY (p, c))
type node struct {
	*Set
	t      testing.TB
	fs     *vfs.Mem
	schema *schema.Snapshot
	table  *schema.Table
	skew   time.Duration
	ids    byte

	ttl  int64         // of some random cells, in seconds
	jump time.Duration // of the clock, at some random crashes
}

func newNode(t testing.TB) *node {
	n := &node{t: t, fs: vfs.NewMem()}
	n.table = schema.NewTable(row.TableID{1}, "k", "t",
		schema.Column{Name: "p", Type: schema.Int, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "c", Type: schema.Int, Kind: schema.ClusteringColumn, Descending: true},
		schema.Column{Name: "s", Type: schema.Int, Kind: schema.StaticColumn},
		schema.Column{Name: "v", Type: schema.Int, Kind: schema.RegularColumn},
		schema.Column{Name: "m", Type: schema.MapOf(schema.Int, schema.Int), Kind: schema.RegularColumn})
	n.schema = must(new(schema.Snapshot).Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: "k"}}, Tables: []*schema.Table{n.table}}))
	n.open()
	t.Cleanup(n.close)
	return n
}

func (n *node) now() time.Time { return time.Now().Add(n.skew) }

func (n *node) open() {
	store := must(storage.Open(storage.Config{FS: n.fs, Dir: "data", Now: n.now, Epoch: n.schema.Version, Tables: n.schema.StoredTables()}))
	n.Set = New(store, n.now, slog.New(slog.NewTextHandler(n.t.Output(), nil)))
	n.SetSchema(n.schema)
}

func (n *node) close() {
	n.Close()
	check(n.store.Close())
}

// crash loses some of what has not been synced, and restarts with the clock moved by jump.
func (n *node) crash(r *rand.Rand, jump time.Duration) {
	left := n.fs.Crash(r)
	n.close()
	n.fs, n.skew = left, n.skew+jump
	n.open()
}

func (n *node) setIndexes(indexes []*schema.Index) {
	n.table = n.table.Clone()
	n.table.Indexes = indexes
	n.schema = must(n.schema.Apply(&schema.Change{Tables: []*schema.Table{n.table}}))
	n.store.SetTables(n.schema.Version, n.schema.StoredTables())
	n.SetSchema(n.schema)
}

func (n *node) createIndex(column string, target schema.IndexTarget) *schema.Index {
	n.ids++
	x := &schema.Index{Name: fmt.Sprint(column, n.ids), Storage: row.TableID{2, n.ids}, Column: n.table.Column(column).ID, Target: target}
	n.setIndexes(append(slices.Clone(n.table.Indexes), x))
	return x
}

// settle waits for builds and sweeps.
func (n *node) settle() { n.workers.Wait() }

func number(n int) []byte { return value.Int(int32(n)) }

func (n *node) key(p int) row.Key { return n.table.AppendPartitionKey(nil, [][]byte{number(p)}) }

func (n *node) clustering(c int, end byte) []byte {
	return append(n.table.AppendClustering(nil, [][]byte{number(c)}), end)
}

func (n *node) write(p int, build func(*row.Builder)) {
	var b row.Builder
	build(&b)
	must(n.Apply(n.t.Context(), row.Mutation{{Table: n.table.Storage, Key: n.key(p), Entries: b.Entries()}}))
}

func (n *node) set(p, c, v int, timestamp int64) {
	n.write(p, func(b *row.Builder) {
		b.Row(n.clustering(c, row.At))
		b.Cell(row.Cell{Column: n.table.Column("v").ID, Timestamp: timestamp, Value: number(v)})
	})
}

// between returns a query for the values from low to high. In an index of entries, the key is 0.
func (n *node) between(x *schema.Index, low, high int) *row.Query {
	t := n.table.ColumnByID(x.Column).Type
	return &row.Query{Table: n.table.Storage, Now: n.now().Unix(), Lookup: &row.Lookup{Index: x.Storage, Terms: row.Slice{
		Start: schema.TermBound(x.AppendTerm(nil, t, number(0), number(low)), true, true),
		End:   schema.TermBound(x.AppendTerm(nil, t, number(0), number(high)), false, true),
	}}}
}

// rows describes the live rows that pass keep, and closes the iterator.
func rows(it row.Iterator, now int64, keep func(key row.Key, static, r *row.Row) bool) (found []string) {
	defer it.Close()
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{Now: now})
	for key := reader.NextPartition(); key != nil; key = reader.NextPartition() {
		static := reader.Static()
		if static == nil {
			static = new(row.Row)
		}
		for r := reader.Next(); r != nil; r = reader.Next() {
			if keep == nil || keep(key, static, r) {
				found = append(found, fmt.Sprintf("%x/%x %v %v %v", key.Raw(), r.Clustering, static.Cells, r.Cells, r.Elements))
			}
		}
	}
	check(reader.Err())
	return found
}

func (n *node) lookUp(q *row.Query) []string { return rows(must(n.Read(n.t.Context(), q)), q.Now, nil) }

// matcher decides without terms whether a row has a value from low to high.
func (n *node) matcher(x *schema.Index, low, high int) func(row.Key, *row.Row, *row.Row) bool {
	in := func(v []byte) bool { return bytes.Compare(number(low), v) <= 0 && bytes.Compare(v, number(high)) <= 0 }
	column := n.table.ColumnByID(x.Column)
	return func(key row.Key, static, r *row.Row) bool {
		switch column.Name {
		case "p":
			return in(key.Raw())
		case "c":
			values, _ := n.table.ClusteringValues(nil, nil, r.Clustering, nil)
			return in(values[0])
		case "s":
			r = static
		}
		return r.Cell(x.Column) != nil && in(r.Cell(x.Column).Value) || slices.ContainsFunc(r.ElementsOf(x.Column), func(c row.Cell) bool {
			k, v, _ := column.Type.Element(nil, c.Key, c.Value)
			return x.Target == schema.IndexKeys && in(k) || x.Target == schema.IndexValues && in(v) ||
				x.Target == schema.IndexEntries && bytes.Equal(k, number(0)) && in(v)
		})
	}
}

func (n *node) postings(x *schema.Index) (count int) {
	for bucket := range buckets {
		check(n.scan(n.t.Context(), n.catalog.Load().byID.Get(x.Storage), bucket, row.Whole, func(posting) bool {
			count++
			return true
		}))
	}
	return count
}

const values = 6

func (n *node) writeAtRandom(r *rand.Rand, partitions, width int) {
	now, timestamp, c := n.now().Unix(), r.Int64N(1000), r.IntN(width)
	d := row.Deletion{Timestamp: timestamp, DeletedAt: now}
	cell := func(column string) row.Cell {
		if r.IntN(8) == 0 {
			return row.NewTombstone(n.table.Column(column).ID, d)
		}
		return row.NewCell(n.table.Column(column).ID, number(r.IntN(values)), timestamp, r.Int64N(4)/3*n.ttl, now)
	}
	n.write(r.IntN(partitions), func(b *row.Builder) {
		b.Row(n.clustering(c, row.At))
		switch kind := r.IntN(100); {
		case kind == 0 && width < 100:
			b.DeletePartition(d)
		case kind < 3:
			b.DeleteRange(row.Slice{Start: n.clustering(c+3, row.Before), End: n.clustering(c, row.After)}, d)
		case kind < 8:
			b.DeleteRow(d)
		case kind < 10:
			b.Cell(row.NewTombstone(n.table.Column("m").ID, d))
		case kind < 20:
			b.Row(row.Static)
			b.Cell(cell("s"))
		case kind < 50:
			b.Element(n.table.Column("m").Type.AppendElementPath(nil, number(r.IntN(values))), cell("m"))
		default:
			b.Cell(cell("v"))
		}
	})
}

func (n *node) compareAtRandom(r *rand.Rand, partitions, width int) {
	x, low := n.table.Indexes[r.IntN(len(n.table.Indexes))], r.IntN(values)
	high := low + r.IntN(2)*r.IntN(values)
	q := n.between(x, low, high)
	switch r.IntN(4) {
	case 0:
		q.Key = n.key(r.IntN(partitions))
	case 1:
		q.Range.Start = n.key(r.IntN(partitions))
	case 2:
		q.Range = row.KeyRange{Start: row.TokenKey(-r.Int64()), End: n.key(r.IntN(partitions))}
	}
	if r.IntN(2) == 0 {
		q.Resume = n.clustering(r.IntN(width), []byte{row.Before, row.At, row.After}[r.IntN(3)])
	}
	if r.IntN(4) == 0 {
		q.Slices = []row.Slice{{Start: n.clustering(r.IntN(width), row.Before), End: row.Whole.End}}
	}
	matches := n.matcher(x, low, high)
	want := rows(must(n.store.Read(n.t.Context(), q)), q.Now, matches)
	if n.Built(x.Storage) {
		matches = nil // a built index returns nothing but matches
	}
	if got := rows(must(n.Read(n.t.Context(), q)), q.Now, matches); !slices.Equal(got, want) {
		n.t.Fatalf("index %s from %d to %d, query %+v: got %d rows, want %d", x.Name, low, high, q, len(got), len(want))
	}
}

// TestLookupsMatchScans holds every kind of index against a filtered scan, through writes with
// timestamps in any order, expiry, builds, sweeps, compactions, crashes and a clock that jumps.
func TestLookupsMatchScans(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for _, shape := range [][2]int{{3, 3}, {40, 6}, {2, 1500}, {1500, 2}} {
		synctest.Test(t, func(t *testing.T) {
			n, partitions, width := newNode(t), shape[0], shape[1]
			// Not both: a clock that goes back revives expired cells, whose postings may be gone.
			if r.IntN(2) == 0 {
				n.ttl = 2
			} else {
				n.jump = -time.Hour
			}
			for range partitions * width {
				n.writeAtRandom(r, partitions, width)
			}
			for _, column := range []string{"p", "c", "s", "v"} {
				n.createIndex(column, schema.IndexWhole)
			}
			for _, target := range []schema.IndexTarget{schema.IndexValues, schema.IndexKeys, schema.IndexEntries} {
				n.createIndex("m", target)
			}
			for range 1000 {
				n.step(r, partitions, width)
			}
		})
	}
}

func (n *node) step(r *rand.Rand, partitions, width int) {
	ctx, x := n.t.Context(), n.table.Indexes[r.IntN(len(n.table.Indexes))]
	switch kind := r.IntN(200); {
	case kind < 2:
		n.crash(r, time.Duration(r.IntN(2))*n.jump)
	case kind < 4:
		check(n.store.Flush(ctx))
	case kind < 7:
		check(n.store.Compact(ctx, x.Storage))
	case kind == 7:
		n.Sweep(n.table.Storage)
	case kind == 8:
		check(n.Rebuild(ctx, x.Storage))
	case kind < 20:
		time.Sleep(time.Duration(r.Int64N(1 << r.IntN(34))))
	case kind < 60:
		n.compareAtRandom(r, partitions, width)
	default:
		n.writeAtRandom(r, partitions, width)
	}
}

func TestCostFollowsMatches(t *testing.T) {
	n := newNode(t)
	x := n.createIndex("v", schema.IndexWhole)
	for p := range 5000 {
		n.set(p, 0, p, 1)
	}
	n.settle()
	before := must(n.store.Stats(n.table.Storage))
	found := len(n.lookUp(n.between(x, 7, 7))) + len(n.lookUp(n.between(x, 100, 108)))
	after := must(n.store.Stats(n.table.Storage))
	if reads := after.FilesPerRead[0] - before.FilesPerRead[0]; found != 10 || reads != 20 || after.Scans != before.Scans {
		t.Errorf("%d rows took %d reads and %d scans; want 10, 20 and 0", found, reads, after.Scans-before.Scans)
	}
	few, many := n.Estimate(t.Context(), *n.between(x, 100, 108).Lookup), n.Estimate(t.Context(), *n.between(x, 0, 3999).Lookup)
	if few != 9 || many < 3000 || many > 5000 {
		t.Errorf("estimated 9 matches at %d, and 4000 at %d", few, many)
	}
}

func TestStalePostingsAreDeleted(t *testing.T) {
	n := newNode(t)
	x := n.createIndex("v", schema.IndexWhole)
	n.settle()
	for v := range 3 {
		for p := range 1000 {
			n.set(p, 0, v, int64(v))
		}
	}
	if found := n.lookUp(n.between(x, 0, 0)); len(found) != 0 || n.postings(x) != 2000 {
		t.Errorf("a lookup found %d rows and left %d postings; want 0 and 2000", len(found), n.postings(x))
	}
	n.catalog.Load().byID.Get(x.Storage).sweepAt.Store(3001)
	n.set(1000, 0, 3, 3) // a new row, since the sweep may begin before this write is seen
	if n.settle(); n.postings(x) != 1001 {
		t.Errorf("the sweep that fell due left %d postings, want 1001", n.postings(x))
	}
}

func TestRangeThatComesBackIsIndexedAgain(t *testing.T) {
	n := newNode(t)
	x := n.createIndex("v", schema.IndexWhole)
	n.set(1, 1, 5, 100)
	check(n.store.Cleanup(t.Context(), map[row.TableID][]row.KeyRange{n.table.Storage: nil}))
	n.Sweep(n.table.Storage)
	if n.settle(); n.postings(x) != 0 {
		t.Fatal("the posting of a row that has moved away is left")
	}
	n.close()
	n.skew = -time.Hour
	n.open()
	if n.set(1, 1, 5, 100); len(n.lookUp(n.between(x, 5, 5))) != 1 {
		t.Error("the same write, streamed back, is not found")
	}
}

func TestBuildResumesAfterRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		for p := range 5 * stepEntries {
			n.set(p, 0, p%2, 1)
		}
		x := n.createIndex("v", schema.IndexWhole)
		time.Sleep(5 * stepPause / 2)
		if found := len(n.lookUp(n.between(x, 1, 1))); n.Built(x.Storage) || found != 5*stepEntries {
			t.Fatalf("a half-built index gave %d rows, not the whole table", found)
		}
		n.close()
		n.open()
		n.settle()
		if scans := must(n.store.Stats(n.table.Storage)).Scans; scans != 2 {
			t.Errorf("the build took %d more steps, want 2", scans)
		}
		if found := len(n.lookUp(n.between(x, 1, 1))); found != 5*stepEntries/2 {
			t.Errorf("found %d rows", found)
		}
	})
}

// TestConcurrentChanges has writers flip values while indexes come and go, and lookups delete
// postings. No write may fail, and none may be missed.
func TestConcurrentChanges(t *testing.T) {
	n := newNode(t)
	n.createIndex("v", schema.IndexWhole)
	const writers, rounds = 4, 2000
	fixed := *n // for the writers, while n's schema changes
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range rounds {
				fixed.set(i%5, 0, (i/5+w)%3, int64(i))
				fixed.set(100+w*rounds+i, 0, 9, 1)
			}
		})
	}
	for range 30 {
		n.setIndexes(n.table.Indexes[:1])
		n.createIndex("v", schema.IndexWhole)
		n.lookUp(n.between(n.table.Indexes[0], 0, 2))
		time.Sleep(time.Millisecond)
	}
	wg.Wait()
	n.settle()
	for _, x := range n.table.Indexes {
		if flipped, added := len(n.lookUp(n.between(x, 0, 2))), len(n.lookUp(n.between(x, 9, 9))); flipped != 5 || added != writers*rounds {
			t.Errorf("index %s finds %d and %d rows", x.Name, flipped, added)
		}
	}
}

func TestHorizonStaysBelowRunningWrites(t *testing.T) {
	c := clock{now: func() time.Time { return time.UnixMicro(100) }}
	slow, quick := c.begin(), c.begin()
	if c.end(quick); c.horizon() != slow {
		t.Errorf("the horizon is %d while write %d runs", c.horizon(), slow)
	}
	if c.end(slow); c.horizon() <= quick || c.horizon() > c.begin() {
		t.Errorf("the horizon is %d after write %d", c.horizon(), quick)
	}
}
