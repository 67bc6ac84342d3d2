package coordinator_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// load puts keys "0", "1"... on all their replicas, in SSTables.
func (w *world) load(keys int) {
	for i := range keys {
		replicas, _ := w.replicasOf(fmt.Sprint(i))
		w.plant(w.put(fmt.Sprint(i), long), replicas...)
	}
	for _, n := range w.Nodes() {
		w.sstables(n.Name, w.table.Storage)
	}
}

// readBy returns how many bytes all nodes read for repairs while f runs.
func (w *world) readBy(f func()) uint64 {
	total := func() (bytes uint64) {
		for _, n := range w.Nodes() {
			bytes += n.Coordinator.Stats().RepairReadBytes
		}
		return bytes
	}
	before := total()
	f()
	return total() - before
}

func (w *world) readByRepair() uint64 { return w.readBy(func() { w.repair("a") }) }

func (w *world) repairInFull(via string) error {
	_, err := w.via(via).Repair(w.ctx(), repair.Request{Tables: []*schema.Table{w.table}, Full: true})
	return err
}

func (w *world) expectUnder(what string, got, percent, of uint64) {
	w.T.Helper()
	if 100*got >= percent*of {
		w.T.Fatalf("%s: %d bytes, which is not under %d%% of %d", what, got, percent, of)
	}
}

// keyOn returns a key of which a node is a replica, or is not.
func (w *world) keyOn(node string, replica bool) string {
	for i := 0; ; i++ {
		replicas, _ := w.replicasOf(fmt.Sprint(i))
		if slices.Contains(replicas, node) == replica {
			return fmt.Sprint(i)
		}
	}
}

func TestRepairReadsOnlyWhatHasChanged(t *testing.T) {
	const keys = 2000
	simulate(t, 4, 3, func(w *world) {
		w.load(keys)
		all := w.readByRepair()
		equal(t, "bytes read with nothing changed", w.readByRepair(), 0)

		for i := 0; i < keys; i += 100 {
			replicas, _ := w.replicasOf(fmt.Sprint(i))
			w.plant(w.put(fmt.Sprint(i), long), replicas[i/100%2:]...)
		}
		w.expectUnder("read after 1% has changed", w.readByRepair(), 5, all)
		w.Must(w.Divergence(w.table))

		for _, n := range w.Nodes() {
			w.stop(n.Name)
			w.start(n.Name)
		}
		w.expectUnder("read after restarts", w.readByRepair(), 5, all)
		equal(t, "bytes read by a full repair", w.readBy(func() { w.Must(w.repairInFull("b")) }) >= all, true)
	})
}

func TestReplicasThatHaveCompactedDifferentlyStillAgree(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.useCounters()
		count := func(via string) {
			for i := range 20 {
				w.Must(w.increment(via, All, fmt.Sprint(i), 1))
			}
			for _, n := range w.Nodes() {
				w.sstables(n.Name, w.table.Storage)
			}
			time.Sleep(time.Second)
		}
		count("a")
		w.repair("a")
		count("b")
		w.Must(w.Node("c").Compact())
		equal(t, "bytes streamed", w.repair("a"), 0)
	})
}

// A counter's cell has the timestamp of its latest shard, which says nothing of the one that a replica lacks.
func TestAnIncrementThatOneReplicaHasIsRepairedBehindALaterOne(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		simulate(t, 3, 3, func(w *world) {
			w.useCounters()
			w.repair("a")
			earlier := row.AppendShard(nil, row.Shard{ID: [16]byte{1}, Clock: 10, Total: 1})
			later := row.AppendShard(nil, row.Shard{ID: [16]byte{2}, Clock: 20, Total: 2})
			counter := func(shards ...[]byte) row.Mutation {
				return w.mutation("k", func(b *row.Builder) { b.Cell(row.NewCounter(valueColumn, slices.Concat(shards...))) })
			}
			w.plant(counter(later), "a", "b", "c")
			if flushed {
				w.plant(counter(earlier), "a")
				w.sstables("a", w.table.Storage)
			} else {
				w.plant(counter(earlier, later), "a") // as a read repair writes it
			}
			w.repair("a")
			w.expectHeld("k", "3", "a", "b", "c")
		})
	}
}

func TestABackdatedDeleteIsRepaired(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.load(100)
		w.repair("a")
		w.plant(w.mutation("0", func(b *row.Builder) {
			b.DeleteRow(row.Deletion{Timestamp: 1, DeletedAt: time.Now().Unix()})
		}), "b")
		w.Must(w.write("a", All, w.put("later", "v")))
		w.repair("c")
		w.expectHeld("0", "", "a", "b", "c")
	})
}

func TestHealingAnOldPartitionDoesNotMakeTheNextRepairReadAll(t *testing.T) {
	for name, heal := range map[string]func(*world){
		"by repair":      func(w *world) { w.repair("a") },
		"by read repair": func(w *world) { w.expect("a", All, "0", long) },
	} {
		simulate(t, 3, 3, func(w *world) {
			w.load(500)
			all := w.readByRepair()
			w.clock++
			w.plant(w.mutation("0", func(b *row.Builder) {
				b.Cell(row.Cell{Column: valueColumn + 5, Timestamp: w.clock, Value: []byte("v")})
			}), "b")
			heal(w)
			w.Must(w.Divergence(w.table))
			w.expectUnder("read after healing "+name, w.readByRepair(), 5, all)
		})
	}
}

func TestEveryNodeDrivesItsShareOfARepair(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		for i := range 500 {
			replicas, _ := w.replicasOf(fmt.Sprint(i))
			w.plant(w.put(fmt.Sprint(i), long), replicas[0])
		}
		streamed := w.repair("a")
		for _, n := range w.Nodes() {
			if own := n.Coordinator.Stats().StreamedBytes; own < streamed/10 || own > streamed*3/10 {
				t.Errorf("%s has driven %d of %d bytes", n.Name, own, streamed)
			}
		}
		w.Must(w.Divergence(w.table))
	})
}

func TestManyTablesShareTheMessagesAndTheCommitOfARepair(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		cost := func(tables []*schema.Table) (messages, commits uint64) {
			sent := func() (sent uint64) {
				for _, n := range w.Nodes() {
					sent += n.Cluster.Transport().Sent(transport.Bulk)
				}
				return sent
			}
			before, epoch := sent(), w.State().Epoch
			done, err := w.via("a").Repair(w.ctx(), repair.Request{Tables: tables})
			w.Must(err)
			equal(t, "tables repaired", len(done), len(tables))
			return sent() - before, w.State().Epoch - epoch
		}
		var tables []*schema.Table
		for i := range 50 {
			w.table = w.CreateTable(fmt.Sprint("t", i), grace)
			w.plant(w.put("k", "v"), "a", "b", "c")
			tables = append(tables, w.table)
		}
		one, _ := cost(tables[:1])
		many, commits := cost(tables[1:])
		if many > one+one/10 || commits != 1 {
			t.Errorf("one table takes %d messages, and %d take %d and %d commits", one, len(tables)-1, many, commits)
		}
	})
}

func TestRepairGoesOnPastAReplicaThatIsDown(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		w.table = w.CreateTable("short_grace", time.Second)
		w.load(1000)
		all := w.readByRepair()
		withE, withoutE := w.keyOn("e", true), w.keyOn("e", false)
		w.stop("e")
		time.Sleep(time.Minute)
		live := func(key string) []string {
			replicas, _ := w.replicasOf(key)
			return slices.DeleteFunc(replicas, func(name string) bool { return name == "e" })
		}
		w.plant(w.deletion(withE), live(withE)[0])
		w.plant(w.deletion(withoutE), live(withoutE)[0])
		time.Sleep(time.Minute)

		_, err := w.Node("a").Repair(w.table)
		if err == nil || !strings.Contains(err.Error(), "% of simulated.short_grace: node 5 (e) is down") {
			t.Fatalf("got %v", err)
		}
		share := w.State().Placement(simulation.Keyspace).Ownership()[5]
		if left := w.via("b").Unrepaired(); len(left) != 1 || math.Abs(left[0].Share-share) > 1e-9 || !strings.Contains(left[0].Cause, "(e) is down") {
			t.Errorf("status shows %+v, and e has %v of the ring", left, share)
		}
		w.expectHeld(withE, "", live(withE)...)
		w.expectHeld(withoutE, "", live(withoutE)...)
		w.expectUnder("read while e is down", w.readBy(func() { _, _ = w.Node("a").Repair(w.table) }), 5, all)

		w.compact()
		for _, name := range live(withoutE) {
			equal(t, name+" keeps a tombstone that all replicas have", w.hasEntries(name, withoutE), false)
		}
		for _, name := range live(withE) {
			equal(t, name+" keeps a tombstone that e lacks", w.hasEntries(name, withE), true)
		}
		w.start("e")
		w.Await("the schedule takes up what was left", func() bool { return len(w.via("b").Unrepaired()) == 0 })
		w.expectHeld(withE, "", "e")
		w.Must(w.Divergence(w.table))
		w.Await("what was left is forgotten", func() bool {
			for range w.State().Records("repair-left") {
				return false
			}
			return true
		})
	}, noHints, func(c *Config) { c.RepairInterval = time.Hour })
}

func TestADamagedTableHoldsUpNoOther(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		damaged := w.table
		w.load(1000)
		w.repair("a")
		for i := range 1000 {
			w.expectHeld(fmt.Sprint(i), long, "b") // so that its blocks are in the cache
		}
		w.Must(w.Disk("b").FlipBit(w.sstables("b", damaged.Storage)[0], 0.5))
		w.repair("a")

		w.table = w.CreateTable("sound", grace)
		w.plant(w.put("k", "v"), "c")
		done, err := w.via("a").Repair(w.ctx(), repair.Request{Tables: []*schema.Table{damaged, w.table}, Full: true})
		if err == nil || !strings.Contains(err.Error(), "of simulated.t: node 2") || !strings.Contains(err.Error(), "damaged") {
			t.Fatalf("got %v", err)
		}
		if done[0].Done < 0.5 || done[0].Done == 1 || done[1].Done != 1 {
			t.Errorf("it came as far as %+v", done)
		}
		w.expectHeld("k", "v", "a", "b")
		if _, err := w.Node("a").Repair(damaged); err == nil {
			t.Error("the next repair passes over what the full one has left")
		}
	})
}

func TestTheScheduleFindsSilentLossWithinSevenIntervals(t *testing.T) {
	const interval = 2 * time.Minute
	simulate(t, 3, 3, func(w *world) {
		w.load(100)
		w.Await("the table is repaired", func() bool { return w.repairedBefore() > 0 })
		w.Must(w.Node("b").Replica.Store().Cleanup(w.ctx(), map[row.TableID][]row.KeyRange{w.table.Storage: {replica.Span{First: 0, Last: math.MaxInt64}.Keys()}}))
		time.Sleep(5 * interval)
		if w.Divergence(w.table) == nil {
			t.Fatal("every scheduled repair reads everything")
		}
		time.Sleep(3 * interval)
		w.Must(w.Divergence(w.table))
	}, func(c *Config) { c.RepairInterval = interval })
}

func TestAReplicaThatHasGoneBackInTimeIsRepairedInFull(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.plant(w.put("k", "v"), "a", "b")
		w.load(100)
		// The copy has the repair's checkpoint, and not yet what the repair brings.
		repaired := make(chan error)
		go func() {
			_, err := w.Node("a").Repair(w.table)
			repaired <- err
		}()
		time.Sleep(time.Second)
		old := w.Disk("c").Copy()
		w.expectHeld("k", "", "c")
		w.Must(<-repaired)
		w.stop("c")
		w.Disk("c").PutBack(old, simulation.StorageDir)
		w.Configure("c", func(cfg *cluster.Config) { cfg.AcceptLoss = true })
		w.start("c")
		time.Sleep(time.Minute)
		w.repair("a")
		w.expectHeld("k", "v", "c")
	}, func(c *Config) { c.RepairRate = 2000 })
}

func TestARepairOutlastsTheRestartOfADriver(t *testing.T) {
	simulate(t, 4, 2, func(w *world) {
		w.load(400)
		for i := range 50 {
			replicas, _ := w.replicasOf(fmt.Sprint(i))
			w.plant(w.deletion(fmt.Sprint(i)), replicas[0])
		}
		go func() { _, _ = w.Node("a").Repair(w.table) }()
		time.Sleep(20 * time.Second)
		w.CutPower("c")
		w.start("c")
		w.Await("the table is repaired", func() bool { return w.repairedBefore() > 0 })
		w.Must(w.Divergence(w.table))
	}, func(c *Config) { c.RepairRate, c.RepairInterval = 4000, time.Hour })
}

func TestARepairThatBeginsBelowLevel5EndsAboveIt(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairRate, c.Coordinator.RepairInterval = 2000, -1
		c.Must(c.Add("a", cluster.Config{DC: "east", HoldLevel: metadata.Level4}))
		c.Grow("east", "b", "c")
		c.Must(c.Replicate(schema.Replication{Factor: 3}))
		w := &world{Cluster: c, table: c.CreateTable("t", grace)}
		w.load(100)
		all := w.readByRepair()
		equal(t, "bytes read again at level 4", w.readByRepair(), all)
		equal(t, "size of the mark at level 4", len(w.State().Record("repair", w.table.Storage.String())), 5+5+10+1)

		w.plant(w.put("k", "v"), "a")
		repaired := make(chan error)
		go func() {
			_, err := w.Node("b").Repair(w.table)
			repaired <- err
		}()
		time.Sleep(10 * time.Second)
		w.Must(w.Node("a").Do(func(ctx context.Context) error {
			return w.Node("a").Cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) {
				return metadata.Change{Level: metadata.Level5}, nil
			})
		}))
		w.Must(<-repaired)
		w.expectHeld("k", "v", "b", "c")
		equal(t, "the first repair at level 5 reads all", w.readByRepair() >= all*9/10, true)
	})
}

func TestADriverTakesSoManyRangesAndDropsThoseThatNobodyAsksAfter(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		w.load(100)
		assign := func(id replica.RepairID) error {
			a := rpc.Assignment{
				RepairStart: rpc.RepairStart{Repair: id, Tables: []row.TableID{w.table.Storage}},
				Epoch:       w.State().Epoch, Span: repair.WholeRing, Nodes: []ring.NodeID{1, 2},
			}
			_, err := w.Node("a").Cluster.Transport().Call(w.ctx(), transport.Message{To: 2, Verb: rpc.VerbAssignRepair, Epoch: a.Epoch, Payload: a.Encode()})
			return err
		}
		const maxJobs = 32
		for id := range replica.RepairID(maxJobs) {
			w.Must(assign(id + 1))
		}
		if err := assign(maxJobs + 1); err == nil || !strings.Contains(err.Error(), "already drives") {
			t.Errorf("one more gives %v", err)
		}
		w.Must(assign(1))
		time.Sleep(time.Minute)
		w.Must(assign(maxJobs + 1))
	}, func(c *Config) { c.RepairRate = 1 })
}
