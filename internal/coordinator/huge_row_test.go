package coordinator_test

import (
	"bytes"
	"flag"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

func (w *world) awaitLevel2() {
	w.Await("feature level 2", func() bool { return w.State().Speaks(metadata.Level2) })
	w.Settle()
}

// plantElements gives one node some elements of 1 MiB in the row of key k.
func (w *world) plantElements(node string, first, end int) {
	value := bytes.Repeat([]byte{1}, 1<<20)
	for i := first; i < end; i++ {
		w.plant(w.mutation("k", func(b *row.Builder) {
			b.Element([]byte{byte(i >> 8), byte(i)}, row.Cell{Column: valueColumn, Timestamp: 1, Value: value})
		}), node)
		time.Sleep(100 * time.Millisecond) // for flushes
	}
}

func (w *world) countEntries(it row.Iterator, err error) (n int) {
	w.T.Helper()
	w.Must(err)
	defer it.Close()
	it.NextPartition()
	for e := it.Next(); e != nil; e = it.Next() {
		n++
	}
	w.Must(it.Err())
	return n
}

var rowElements = flag.Int("row-mib", 20, "the size of the huge row: 130 is more than a log record holds, and 260 more than a message")

func TestAHugeRowIsMovedReadAndRepaired(t *testing.T) {
	elements := *rowElements
	simulate(t, 1, 1, func(w *world) {
		held := func(node string) int { return w.countEntries(w.Node(node).Replica.Read(w.ctx(), w.query("k"))) }
		w.awaitLevel2()
		w.plantElements("a", 0, elements)
		w.Must(w.Replicate(schema.Replication{Factor: 2}))
		w.Grow("east", "b")
		equal(t, "elements moved", held("b"), elements)

		w.plantElements("b", elements, elements+1)
		equal(t, "elements read", w.countEntries(w.via("a").Read(w.ctx(), Quorum, w.query("k"))), elements+1)
		equal(t, "elements after read repair", held("a"), elements+1)

		w.plantElements("a", elements+1, elements+2)
		if streamed := w.repair("a"); streamed > 16<<20 {
			t.Errorf("repairing one element streamed %d bytes", streamed)
		}
		equal(t, "elements after repair", held("b"), elements+2)
	})
}

func TestALookupFinishesARowThatHasStoppedMatching(t *testing.T) {
	const elements = 20
	simulate(t, 2, 2, func(w *world) {
		w.awaitLevel2()
		w.table = schema.NewTable(row.TableID{9}, simulation.Keyspace, "indexed",
			schema.Column{Name: "p", Type: schema.Blob, Kind: schema.PartitionKeyColumn},
			schema.Column{Name: "a", Type: schema.Blob, Kind: schema.RegularColumn})
		index := &schema.Index{Name: "by_a", Storage: row.TableID{10}, Column: w.table.Column("a").ID}
		w.table.Indexes = []*schema.Index{index}
		w.Must(w.Alter(schema.Change{Tables: []*schema.Table{w.table}}))
		w.Settle()
		for _, n := range w.Nodes() {
			w.Await("the index", func() bool { return n.Replica.Indexes().Built(index.Storage) })
		}
		w.Must(w.write("a", All, w.mutation("k", func(b *row.Builder) {
			b.Cell(row.Cell{Column: index.Column, Timestamp: 1, Value: []byte("v")})
			for i := range elements {
				b.Element([]byte{byte(i)}, row.Cell{Column: index.Column + 1, Timestamp: 1})
			}
		})))
		it, err := w.via("a").Read(w.ctx(), All, &row.Query{Table: w.table.Storage, Lookup: &row.Lookup{Index: index.Storage, Terms: row.Whole}})
		w.Must(w.write("a", All, w.mutation("k", func(b *row.Builder) {
			b.Cell(row.NewTombstone(index.Column, row.Deletion{Timestamp: 2, DeletedAt: time.Now().Unix()}))
		})))
		equal(t, "entries", w.countEntries(it, err), 1+elements)
	}, func(c *Config) { c.PageRowBytes = 60 })
}
