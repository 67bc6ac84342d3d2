package coordinator_test

import (
	"fmt"
	"testing"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// loneNode returns the coordinator of a cluster of one, in memory, and its table.
func loneNode(tb testing.TB) (*Coordinator, row.TableID) {
	disk := vfs.NewMem()
	members, err := cluster.Open(tb.Context(), cluster.Config{FS: disk, Dir: "metadata"})
	must(tb, err)
	data, err := replica.Open(tb.Context(), storage.Config{FS: disk, Dir: "data", Sync: storage.SyncPeriodic}, members.State().Schema)
	must(tb, err)
	c := New(Config{Cluster: members, Replica: data})
	must(tb, members.Start(c))
	tb.Cleanup(func() {
		c.Close()
		must(tb, members.Close())
		must(tb, data.Close())
	})
	table := schema.NewTable(row.TableID{1}, "ks", "t", schema.Column{Name: "v", Type: schema.Blob, Kind: schema.RegularColumn})
	must(tb, members.Update(tb.Context(), func(*metadata.State) (metadata.Change, error) {
		keyspace := &schema.Keyspace{Name: "ks", Replication: schema.Replication{Factor: 1}}
		return metadata.Change{Schema: []schema.Change{{Keyspaces: []*schema.Keyspace{keyspace}, Tables: []*schema.Table{table}}}}, nil
	}))
	return c, table.Storage
}

// loneRequests returns one request of each kind, over 1,000 keys.
func loneRequests(tb testing.TB) map[string]func() {
	c, table := loneNode(tb)
	ctx, keys, turn := tb.Context(), make([]row.Key, 1000), 0
	for i := range keys {
		keys[i] = keyOf(fmt.Sprint(i))
	}
	var b row.Builder
	item, value := clusteringOf(0), make([]byte, 100)
	m, q := row.Mutation{{Table: table}}, &row.Query{Table: table, Slices: []row.Slice{row.RowSlice(item)}}
	nextKey := func() {
		turn++
		m[0].Key, q.Key = keys[turn%len(keys)], keys[turn%len(keys)]
	}
	build := func(timestamp int64) row.Mutation {
		b.Reset()
		b.Row(item)
		b.Cell(row.Cell{Column: valueColumn, Timestamp: timestamp, Value: value})
		m[0].Entries = b.Entries()
		return m
	}
	look := func(it row.Iterator) {
		if it.NextPartition() != nil {
			it.Next()
		}
	}
	read := func(it row.Iterator, err error) {
		must(tb, err)
		look(it)
		it.Close()
	}
	decide := func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		look(current)
		return build(timestamp), nil
	}
	write := func() { nextKey(); must(tb, c.Write(ctx, Quorum, build(int64(turn)))) }
	for range keys {
		write()
	}
	return map[string]func(){
		"write":        write,
		"read":         func() { nextKey(); read(c.Read(ctx, Quorum, q)) },
		"settled read": func() { nextKey(); read(c.ReadSettled(ctx, q)) },
		"CAS": func() {
			nextKey()
			must(tb, c.CAS(ctx, CAS{Table: table, Key: q.Key, Item: item, Read: q, Serial: Serial, Commit: Quorum, Decide: decide}))
		},
	}
}

func BenchmarkLoneNode(b *testing.B) {
	for _, kind := range []string{"write", "read", "settled read", "CAS"} {
		b.Run(kind, func(b *testing.B) {
			request := loneRequests(b)[kind]
			b.ReportAllocs()
			for b.Loop() {
				request()
			}
		})
	}
}
