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

func (w *world) countElements(it row.Iterator, err error) (n int) {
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
		held := func(node string) int { return w.countElements(w.Node(node).Replica.Read(w.ctx(), w.query("k"))) }
		w.awaitLevel2()
		w.plantElements("a", 0, elements)
		w.Must(w.Replicate(schema.Replication{Factor: 2}))
		w.Grow("east", "b")
		equal(t, "elements moved", held("b"), elements)

		w.plantElements("b", elements, elements+1)
		equal(t, "elements read", w.countElements(w.via("a").Read(w.ctx(), Quorum, w.query("k"))), elements+1)
		equal(t, "elements after read repair", held("a"), elements+1)

		w.plantElements("a", elements+1, elements+2)
		if streamed := w.repair("a"); streamed > 16<<20 {
			t.Errorf("repairing one element streamed %d bytes", streamed)
		}
		equal(t, "elements after repair", held("b"), elements+2)
	})
}
