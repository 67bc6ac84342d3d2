package replica

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

// indexedTable has an index on every kind of column, and types whose values have structure.
func indexedTable() *schema.Table {
	t := schema.NewTable(row.TableID{1}, "ks", "t",
		schema.Column{Name: "p", Type: schema.Int, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "q", Type: schema.UUID, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "c", Type: schema.Int, Kind: schema.ClusteringColumn},
		schema.Column{Name: "d", Type: schema.Decimal, Kind: schema.ClusteringColumn, Descending: true},
		schema.Column{Name: "s", Type: schema.TimeUUID, Kind: schema.StaticColumn},
		schema.Column{Name: "v", Type: schema.Decimal, Kind: schema.RegularColumn},
		schema.Column{Name: "m", Type: schema.MapOf(schema.Decimal, schema.Double), Kind: schema.RegularColumn})
	for i, name := range []string{"q", "d", "s", "v", "m"} {
		x := &schema.Index{Name: name, Storage: row.TableID{2, byte(i)}, Column: t.Column(name).ID}
		if name == "m" {
			x.Target = schema.IndexEntries
		}
		t.Indexes = append(t.Indexes, x)
	}
	return t
}

// wellFormed returns a partition of t that has every kind of entry and cell.
func wellFormed(t *schema.Table) row.Update {
	number, id, decimal := []byte{0, 0, 0, 1}, make([]byte, 16), []byte{0, 0, 0, 1, 7}
	values, m := [][]byte{number, decimal}, t.Column("m")
	clustering := append(t.AppendClustering(nil, values), row.At)
	var b row.Builder
	b.DeletePartition(row.Deletion{Timestamp: 1, DeletedAt: 1})
	b.DeleteRange(row.RowSlice(clustering), row.Deletion{Timestamp: 2, DeletedAt: 1})
	b.Row(row.Static)
	b.Cell(row.NewCell(t.Column("s").ID, id, 5, 0, 0))
	b.Increment(m.ID+1, 5, 1)
	b.Row(clustering)
	b.Spelling(t.Spelling(values))
	b.DeleteRow(row.Deletion{Timestamp: 3, DeletedAt: 1})
	b.Marker(5, 1<<40, 1)
	b.Cell(row.NewCell(t.Column("v").ID, decimal, 5, 0, 0))
	b.Cell(row.NewTombstone(m.ID, row.Deletion{Timestamp: 4, DeletedAt: 1}))
	b.Element(m.Type.AppendElementPath(nil, decimal), row.NewCell(m.ID, m.Type.ElementCell(decimal, id[:8]), 5, 0, 0))
	return row.Update{Table: t.Storage, Key: t.AppendPartitionKey(nil, [][]byte{number, id}), Entries: b.Entries()}
}

// survive takes whichever of the updates a replica accepts through the log, a memtable, the
// indexes, a flush and a compaction, reading after each. It returns how many it accepted.
func survive(t *testing.T, table *schema.Table, updates ...row.Update) (accepted int) {
	snapshot, err := new(schema.Snapshot).Apply(&schema.Change{Keyspaces: []*schema.Keyspace{{Name: "ks"}}, Tables: []*schema.Table{table}})
	n := &node{t: t, disk: vfs.NewMem()}
	n.must(err)
	open := func() {
		n.Replica, err = Open(t.Context(), storage.Config{FS: n.disk, Dir: "data"}, snapshot)
		n.must(err)
	}
	open()
	defer func() { n.must(n.Close()) }()
	n.must(n.Write(t.Context(), row.Mutation{wellFormed(table)}))
	n.must(n.store.Flush(t.Context(), table.Storage))
	for _, u := range updates {
		if err := n.Write(t.Context(), row.Mutation{u}); err == nil {
			accepted++
		} else if !errors.Is(err, row.ErrMalformed) {
			t.Fatal(err)
		}
	}
	n.readEveryWay(table)
	n.disk = n.disk.Crash(nil)
	n.must(n.Close())
	open()
	n.must(n.store.Flush(t.Context(), table.Storage))
	n.readEveryWay(table)
	n.must(n.store.Compact(t.Context(), table.Storage))
	n.readEveryWay(table)
	return accepted
}

func (n *node) readEveryWay(table *schema.Table) {
	queries := []row.Query{{}, {Reverse: true}}
	for _, x := range table.Indexes {
		for !n.Indexes().Built(x.Storage) {
			time.Sleep(time.Millisecond)
		}
		queries = append(queries, row.Query{Lookup: &row.Lookup{Index: x.Storage, Terms: row.Whole}})
	}
	for _, q := range queries {
		q.Table, q.Limit, q.Now = table.Storage, 1<<20, 2
		encoded, _, err := n.AppendPage(n.t.Context(), nil, &PageRequest{Query: q})
		n.must(err)
		page, err := DecodePage(&q, encoded)
		n.must(err)
		var reader row.Reader
		reader.Reset(row.Partitions(page.Partitions), row.ReadOptions{Reverse: q.Reverse, Now: q.Now})
		for reader.NextPartition() != nil {
			for r := reader.Next(); r != nil; r = reader.Next() {
				table.ClusteringValues(nil, nil, r.Clustering, r.Spelling)
			}
		}
		n.must(reader.Err())
	}
}

func damage(r *rand.Rand, b []byte) []byte {
	b = bytes.Clone(b)
	switch i := r.IntN(len(b)); r.IntN(8) {
	case 0:
		return b[:i]
	case 1:
		return slices.Delete(b, i, i+1)
	case 2, 3:
		b[i] = byte(r.Uint32())
	case 4, 5:
		b[i] = byte(r.IntN(12)) // a column, a flag or a length
	default:
		b[i] ^= 1 << r.IntN(8)
	}
	return b
}

func TestDamagedRowsAreRefusedOrHarmless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds, writes = 50, 100
		table, r, accepted := indexedTable(), rand.New(rand.NewPCG(1, 1)), 0
		for range rounds {
			updates := make([]row.Update, writes)
			for i := range updates {
				u := wellFormed(table)
				if r.IntN(8) == 0 {
					u.Key = damage(r, u.Key)
				} else {
					u.Entries = damage(r, u.Entries)
				}
				updates[i] = u
			}
			accepted += survive(t, table, updates...)
		}
		if accepted == 0 || accepted == rounds*writes {
			t.Errorf("%d of %d damaged rows were accepted; want some of each", accepted, rounds*writes)
		}
	})
}

func FuzzWrite(f *testing.F) {
	table := indexedTable()
	seed := wellFormed(table)
	f.Add([]byte(seed.Key), seed.Entries)
	f.Fuzz(func(t *testing.T, key, entries []byte) {
		if u := (row.Update{Table: table.Storage, Key: key, Entries: entries}); u.Validate(false) == nil {
			synctest.Test(t, func(t *testing.T) { survive(t, table, u) })
		}
	})
}

func TestDamagedPagesAreRefusedOrHarmless(t *testing.T) {
	n, r := newNode(t, storage.SyncPeriodic), rand.New(rand.NewPCG(1, 1))
	n.must(n.Write(t.Context(), row.Mutation{wellFormed(indexedTable())}))
	for _, reverse := range []bool{false, true} {
		q := row.Query{Table: testTable.Storage, Reverse: reverse, Limit: 2}
		encoded, _, err := n.AppendPage(t.Context(), nil, &PageRequest{Query: q})
		n.must(err)
		for range 5000 {
			damaged, err := DecodePage(&q, damage(r, encoded))
			if err != nil {
				continue
			}
			whole, err := DecodePage(&q, encoded)
			n.must(err)
			whole.Cut(damaged.Next, reverse)
			it := row.Purge(row.Merge(reverse, row.Partitions(whole.Partitions), row.Partitions(damaged.Partitions)), row.PurgeOptions{Reverse: reverse})
			for key := it.NextPartition(); key != nil; key = it.NextPartition() {
				n.must((&row.Update{Key: key, Entries: row.AppendEntries(nil, it)}).Validate(reverse))
			}
			it.Close()
		}
	}
}
