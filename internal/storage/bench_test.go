package storage

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

const benchPartitions = 100_000

// A bench is a store on disk and the keys to use on it.
type bench struct {
	*node
	keys    []row.Key
	builder row.Builder
	value   []byte
}

func newBench(b *testing.B, partitions int) *bench {
	dir := b.TempDir()
	n := &bench{node: newNode(b, plainTable("t")), value: []byte(noise(0, 200))}
	n.cfg.FS, n.cfg.Dir, n.cfg.Sync = vfs.OS, dir, SyncPeriodic
	var err error
	n.Store, err = Open(n.cfg)
	must(b, err)
	for p := range partitions {
		n.keys = append(n.keys, key(p))
	}
	b.ReportAllocs()
	return n
}

// insert writes the i'th row, going round the partitions.
func (n *bench) insert(i, timestamp int) {
	n.builder.Reset()
	n.builder.Row(clustering(i / len(n.keys)))
	n.builder.Cell(row.NewCell(firstColumn, n.value, int64(timestamp), 0, 0))
	m := row.Mutation{{Table: n.def.Storage, Key: n.keys[i%len(n.keys)], Entries: n.builder.Entries()}}
	if _, err := n.Apply(n.t.Context(), m); err != nil {
		n.t.Fatal(err)
	}
}

func BenchmarkWrite(b *testing.B) {
	const rowsEach = 20
	n, rng := newBench(b, benchPartitions/2), rand.New(rand.NewPCG(1, 1))
	for i := 0; b.Loop(); i++ {
		n.insert(rng.IntN(rowsEach*len(n.keys)), i)
	}
}

func BenchmarkRead(b *testing.B) {
	for _, c := range []struct {
		name             string
		rowsEach         int
		flushed, reverse bool
	}{
		{"point/memtable", 1, false, false},
		{"point/sstable", 1, true, false},
		{"100rows/memtable", 100, false, false},
		{"100rows/memtable/reverse", 100, false, true},
		{"100rows/sstable", 100, true, false},
		{"100rows/sstable/reverse", 100, true, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			n := newBench(b, benchPartitions/c.rowsEach)
			for i := range benchPartitions {
				n.insert(i, 1)
			}
			if c.flushed {
				n.flush()
			}
			q := row.Query{Table: n.def.Storage, Slices: []row.Slice{row.Whole}, Reverse: c.reverse}
			for i := 0; b.Loop(); i++ {
				q.Key = n.keys[i*7919%len(n.keys)]
				it, _ := n.Read(b.Context(), &q)
				count := 0
				for it.NextPartition(); it.Next() != nil; {
					count++
				}
				if it.Close(); count != c.rowsEach {
					b.Fatalf("read %d rows", count)
				}
			}
		})
	}
}

// BenchmarkFlushTables flushes tables of one row each. The time for a table should not grow with their number.
func BenchmarkFlushTables(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			var tables []*schema.Table
			for i := range count {
				tables = append(tables, manual(fmt.Sprint(i)))
			}
			n := newBench(b, 1)
			n.setTables(tables...)
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				for _, n.def = range tables {
					n.insert(i, i)
				}
				b.StartTimer()
				n.flush()
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/table")
		})
	}
}
