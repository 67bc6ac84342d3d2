package coordinator_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// fill writes keys "0", "1"... with long values.
func (w *world) fill(keys int) {
	for i := range keys {
		w.Must(w.write("a", All, w.put(fmt.Sprint(i), long)))
	}
}

func TestRepairStreamsOnlyWhatDiffers(t *testing.T) {
	simulate(t, 4, 3, func(w *world) {
		w.fill(3000)
		equal(w.T, "bytes streamed between equals", w.repair("a"), 0)
		var want uint64
		for i, m := range []row.Mutation{w.put("7", "changed"), w.put("new", "v"), w.deletion("2000")} {
			replicas, _ := w.replicasOf(string(m[0].Key.Raw()))
			w.plant(m, replicas[i])
			want += 2 * uint64(len(row.AppendMutation(nil, m)))
		}
		equal(w.T, "bytes streamed", w.repair("b"), want)
		w.Must(w.Divergence(w.table))
		equal(w.T, "bytes streamed again", w.repair("c"), 0)
	})
}

func TestRepairCopiesAPartitionOfManyPages(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		for i := range 40 {
			w.plant(w.mutation("wide", func(b *row.Builder) {
				b.Row(clusteringOf(i))
				b.Cell(row.Cell{Column: valueColumn, Timestamp: 1, Value: make([]byte, 100<<10)})
			}), "ab"[i%2:i%2+1])
		}
		w.repair("a")
		w.Must(w.Divergence(w.table))
	})
}

func TestRepairNamesTheReplicaThatIsDown(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.stop("c")
		if _, err := w.Node("a").Repair(w.table); err == nil || !strings.Contains(err.Error(), "(c) is down") {
			w.T.Errorf("got %v", err)
		}
	})
}

// hasEntries reports whether a node stores anything for a key, dead or alive.
func (w *world) hasEntries(node, key string) bool {
	it, err := w.Node(node).Replica.Read(w.ctx(), w.query(key))
	w.Must(err)
	defer it.Close()
	return it.NextPartition() != nil && it.Next() != nil
}

func TestATombstoneOutlivesItsGraceUntilRepaired(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.table = w.CreateTable("short_grace", time.Second)
		w.Must(w.write("a", All, w.put("k", "v")))
		w.stop("c")
		w.Must(w.write("a", Quorum, w.deletion("k")))
		time.Sleep(time.Minute)
		w.compact()
		w.start("c")
		equal(w.T, "the tombstone is kept", w.hasEntries("a", "k"), true)
		w.expectHeld("k", "v", "c")

		w.repair("b")
		w.compact()
		for _, n := range w.Nodes() {
			equal(w.T, n.Name+" keeps the tombstone", w.hasEntries(n.Name, "k"), false)
		}
	}, noHints)
}

func TestAnUnreplicatedTableNeedsNoRepairToPurge(t *testing.T) {
	simulate(t, 2, 1, func(w *world) {
		w.table = w.CreateTable("short_grace", time.Second)
		w.Must(w.write("a", One, w.deletion("k")))
		time.Sleep(5 * time.Second)
		w.compact()
		equal(w.T, "the tombstone is kept", w.hasEntries("a", "k") || w.hasEntries("b", "k"), false)
	})
}

func TestRepairRunsOnItsOwn(t *testing.T) {
	const interval = 3 * time.Minute
	simulate(t, 3, 3, func(w *world) {
		w.plant(w.put("k", "v"), "b")
		time.Sleep(interval)
		w.expectHeld("k", "", "a", "c")
		w.Await("the table is repaired", func() bool { return w.repairedBefore() > 0 })
		w.expectHeld("k", "v", "a", "c")

		w.Must(w.Alter(schema.Change{DropKeyspaces: []string{simulation.Keyspace}}))
		w.Await("the table's mark is deleted", func() bool { return w.State().Record("repair", w.table.Storage.String()) == nil })
	}, func(c *Config) { c.RepairInterval = interval })
}

func TestAThrottledRepairIsTakenUpWhereItStopped(t *testing.T) {
	const keys, rate = 200, 2000 // about 100 seconds' worth
	simulate(t, 3, 3, func(w *world) {
		w.load(keys)
		ctx, cancel := context.WithTimeout(w.ctx(), 50*time.Second)
		defer cancel()
		go func() { _, _ = w.via("a").Repair(ctx, repair.Request{Tables: []*schema.Table{w.table}, Full: true}) }()
		time.Sleep(49 * time.Second)
		if running := w.via("a").Repairs(); len(running) != 1 || running[0].Done < 0.3 || running[0].Done > 0.7 {
			w.T.Fatalf("half-way through: %+v", running)
		}
		time.Sleep(2 * time.Second)
		equal(w.T, "repairs running", len(w.via("a").Repairs()), 0)
		equal(w.T, "repaired before", w.repairedBefore(), 0)
		rest := w.readBy(func() { w.Await("the schedule finishes it", func() bool { return w.repairedBefore() > 0 }) })
		w.expectUnder("read after the interruption", rest, 85, w.readBy(func() { w.Must(w.repairInFull("a")) }))
	}, func(c *Config) { c.RepairRate, c.RepairInterval = rate, time.Hour })
}

func TestRefusalsDoNotProlongTheWaitForALostReply(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		var asked atomic.Int32
		w.Node("b").Cluster.Transport().Handle(rpc.VerbBeginRepair, func(ctx context.Context, _ transport.Request, reply []byte) ([]byte, error) {
			if asked.Add(1) == 3 {
				inline.Leave(ctx)
				<-ctx.Done()
			}
			const statusStale = 1
			return append(reply, statusStale), nil
		})
		began := time.Now()
		_, err := w.Node("a").Repair(w.table)
		if took := time.Since(began); err == nil || asked.Load() < 3 || took > 30*time.Second {
			t.Errorf("after %v and %d requests the repair gave %v", took, asked.Load(), err)
		}
	})
}
