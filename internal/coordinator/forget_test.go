package coordinator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/storage"
)

// useCounters makes the world's table one of counters.
func (w *world) useCounters() {
	w.table = schema.NewTable(row.TableID{7}, simulation.Keyspace, "counters",
		schema.Column{Name: "value", Type: schema.Counter, Kind: schema.RegularColumn},
		schema.Column{Name: "key", Type: schema.Blob, Kind: schema.PartitionKeyColumn})
	w.Must(w.Alter(schema.Change{Tables: []*schema.Table{w.table}}))
}

// sstables returns the paths of a node's files of a table, after flushing it.
func (w *world) sstables(node string, table row.TableID) (paths []string) {
	store := w.Node(node).Replica.Store()
	w.Must(store.Flush(w.ctx(), table))
	stats, err := store.Stats(table)
	w.Must(err)
	for _, f := range stats.Files {
		paths = append(paths, f.Path)
	}
	return paths
}

// damageFirstBlock flips a bit of a file's data. A second call undoes that.
func (w *world) damageFirstBlock(node, path string) {
	const headerBytes = 12
	w.Must(w.Disk(node).Files().Damage(path, func(data []byte) []byte {
		data[headerBytes] ^= 1
		return data
	}))
}

// scrub damages the first block of a file, and has the node salvage the rest.
func (w *world) scrub(node string, table row.TableID, path string) {
	w.T.Helper()
	w.damageFirstBlock(node, path)
	found, err := w.Node(node).Replica.Scrub(w.ctx(), table)
	if err != nil || len(found.Damaged) != 1 || len(found.Damaged[0].Losses) == 0 {
		w.T.Fatalf("the scrub found %+v, %v", found, err)
	}
}

func (w *world) awaitMended(node string) {
	w.T.Helper()
	w.Await("the replica has no gaps", func() bool { return len(w.Node(node).Replica.Incomplete()) == 0 })
}

func (w *world) expectForgotten(name string) {
	w.T.Helper()
	if err := w.Start(name); !errors.Is(err, cluster.ErrForgotten) || !strings.Contains(err.Error(), "--replace") {
		w.T.Fatalf("starting %s gave %v, want a refusal that says how to mend it", name, err)
	}
}

func TestCountersOutliveAScrub(t *testing.T) {
	const keys = 200
	simulate(t, 3, 3, func(w *world) {
		w.useCounters()
		for k := range keys {
			w.Must(w.increment("c", All, fmt.Sprint(k), 100))
		}
		w.scrub("c", w.table.Storage, w.sstables("c", w.table.Storage)[0])
		for range 2 { // in the gap, and once it is mended
			for k := range keys {
				w.Must(w.increment("c", Quorum, fmt.Sprint(k), 1))
			}
			w.awaitMended("c")
		}
		for k := range keys {
			w.expect("c", One, fmt.Sprint(k), "102")
		}
	})
}

func TestAGapThatMustWaitStaysOneGap(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		for k := range 200 {
			w.Must(w.write("a", All, w.put(fmt.Sprint(k), "v")))
		}
		w.stop("b")
		w.scrub("c", w.table.Storage, w.sstables("c", w.table.Storage)[0])
		time.Sleep(time.Minute)
		// Every request looks through the gaps, and every change writes them all.
		equal(t, "gaps", len(w.Node("c").Replica.Incomplete()), 1)
		w.start("b")
		w.awaitMended("c")
		w.Must(w.Divergence(w.table))
	})
}

func TestTheRangesOfAGapAreCheckedAndFilledTogether(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		for k := range 20 {
			w.Must(w.write("a", All, w.put(fmt.Sprint(k), "v")))
		}
		const roundTrip = 50 * time.Millisecond
		w.Network.SetLatency(func(_, _ string) time.Duration { return roundTrip / 2 })
		w.scrub("c", w.table.Storage, w.sstables("c", w.table.Storage)[0])
		w.within(70*roundTrip, "checking its sources", func() {
			w.Await("the gap is emptied", func() bool { return w.Node("c").Replica.Incomplete()[0].Emptied })
		})
		w.within(30*roundTrip, "filling it", func() { w.awaitMended("c") })
		w.Must(w.Divergence(w.table))
	})
}

func TestAGapIsFilledWhileOtherJobsRaiseFences(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		for k := range 200 {
			w.Must(w.write("a", All, w.put(fmt.Sprint(k), "v")))
		}
		w.Network.SetLatency(func(_, _ string) time.Duration { return 25 * time.Millisecond })
		w.scrub("c", w.table.Storage, w.sstables("c", w.table.Storage)[0])
		w.Await("the gap is filled", func() bool {
			time.Sleep(500 * time.Millisecond)
			w.Must(w.Node("a").Cluster.Update(w.ctx(), func(*metadata.State) (metadata.Change, error) { return metadata.Change{Fence: true}, nil }))
			return len(w.Node("c").Replica.Incomplete()) == 0
		})
		w.Must(w.Divergence(w.table))
	})
}

func TestCountersOutliveARangeThatLeavesAndReturns(t *testing.T) {
	const keys = 40
	simulate(t, 3, 3, func(w *world) {
		w.useCounters()
		w.stop("c")
		for k := range keys {
			w.Must(w.increment("a", Quorum, fmt.Sprint(k), 10))
		}
		w.start("c")
		w.Grow("east", "d")
		w.Must(w.Node("c").Do(w.Node("c").Cluster.Decommission))
		w.Settle()
		for k := range keys {
			w.Must(w.increment("a", Quorum, fmt.Sprint(k), 1))
			w.expect("b", All, fmt.Sprint(k), "11")
		}
	}, noHints)
}

func TestAScrubThatLosesATombstoneBringsNothingBack(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.put("k", "v")))
		older := w.sstables("c", w.table.Storage)
		w.Must(w.write("a", All, w.deletion("k")))
		var newer string
		for _, path := range w.sstables("c", w.table.Storage) {
			if path != older[0] {
				newer = path
			}
		}
		time.Sleep(grace + time.Minute)
		w.repair("a")
		w.Must(errors.Join(w.Node("a").Compact(), w.Node("b").Compact()))

		w.scrub("c", w.table.Storage, newer)
		w.expect("c", One, "k", "")
		w.awaitMended("c")
		w.expect("a", All, "k", "")
	})
}

func TestAReplicaWithAGapCastsNoVoteEvenAfterARestart(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.stop("c")
		w.mustSwap("a", "k", "", "first")
		w.stop("a")
		w.scrub("b", w.table.Storage, w.sstables("b", w.table.Storage)[0])
		w.CutPower("b")
		w.start("b", "c")
		if result := w.swap("c", Serial, "k", "", "second"); result.err == nil {
			w.T.Fatalf("a second insert gave %+v", result)
		}
		w.start("a")
		w.awaitMended("b")
		w.stop("a")
		w.expect("c", Serial, "k", "first")
	}, noHints)
}

func TestANodeThatHasLostPartOfItsFolderDoesNotStart(t *testing.T) {
	for name, lose := range map[string]func(*simulation.Disk){
		"storage": func(d *simulation.Disk) { d.Empty(simulation.StorageDir) },
		"log":     func(d *simulation.Disk) { d.Empty(simulation.StorageDir + "/log") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 3, 3, func(w *world) {
				w.stop("c")
				w.mustSwap("a", "k", "", "first")
				w.Stop("a")
				w.Stop("b")
				lose(w.Disk("b"))
				w.expectForgotten("b")
				w.expectForgotten("b")
			})
		})
	}
}

func TestAnOldCopyOfANodeDoesNotStartAndIsReplaced(t *testing.T) {
	for _, dir := range []string{simulation.WholeDisk, simulation.StorageDir, simulation.MetadataDir} {
		for _, live := range []bool{false, true} {
			t.Run(fmt.Sprint(dir, " live=", live), func(t *testing.T) {
				simulate(t, 3, 3, func(w *world) { w.putBackAnOldCopy(dir, live) })
			})
		}
	}
}

func (w *world) putBackAnOldCopy(dir string, live bool) {
	w.Must(w.write("c", All, w.put("k", "v")))
	if !live {
		w.stop("c")
	}
	old := w.Disk("c").Copy()
	if !live {
		w.start("c")
	}
	w.Must(w.write("c", All, w.deletion("k")))
	w.CreateTable("later", grace)
	// The witnesses remember across their own restarts.
	w.stop("c", "a", "b")
	w.start("a", "b")
	w.Disk("c").PutBack(old, dir)
	w.expectForgotten("c")
	w.stop("a", "b")
	w.expectForgotten("c")

	w.start("a", "b")
	w.Retire("c")
	w.Must(w.Add("d", cluster.Config{DC: "east", Replace: "c"}))
	w.Settle()
	w.expect("d", All, "k", "")
}

func TestAnOldCopyTakesItselfOutWhenItsWitnessReturns(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.stop("b")
		old := w.Disk("c").Copy()
		w.Must(w.write("a", Quorum, w.put("k", "v")))
		w.stop("c", "a")
		w.Disk("c").PutBack(old, simulation.WholeDisk)
		w.start("c")
		w.Must(w.Start("a"))
		<-w.Node("c").Cluster.Failed()
		_, err := w.read("c", One, "k")
		_ = as[*Unavailable](t, err)
		_, err = w.read("a", Quorum, "k")
		_ = as[*Unavailable](t, err)
	})
}

func TestAnotherNodesStorageIsRefused(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		w.stop("a", "b")
		w.Disk("a").PutBack(w.Disk("b").Copy(), simulation.StorageDir)
		if err := w.Start("a"); !errors.Is(err, storage.ErrForeign) {
			t.Errorf("starting gave %v", err)
		}
	})
}

func TestALossCanBeAccepted(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.useCounters()
		w.Must(w.increment("c", All, "k", 10))
		w.stop("c")
		old := w.Disk("c").Copy()
		w.start("c")
		w.Must(w.increment("c", All, "k", 100))
		w.stop("c")
		w.Disk("c").PutBack(old, simulation.WholeDisk)
		w.expectForgotten("c")
		w.Configure("c", func(cfg *cluster.Config) { cfg.AcceptLoss = true })
		w.start("c")
		w.Must(w.increment("c", All, "k", 50))
		w.stop("c")
		w.Configure("c", func(cfg *cluster.Config) { cfg.AcceptLoss = false })
		w.start("c")
		w.expect("c", All, "k", "160")
	})
}

func TestAGapIsEmptiedOnlyWhereTheOthersCanFillIt(t *testing.T) {
	const keys = 2000
	simulate(t, 3, 3, func(w *world) {
		for k := range keys {
			w.plant(w.put(fmt.Sprint(k), "v"), "a", "b", "c")
		}
		// One block of b's is damaged, and nobody knows. All the files of c's are.
		w.damageFirstBlock("b", w.sstables("b", w.table.Storage)[0])
		for _, path := range w.sstables("c", w.table.Storage) {
			w.Must(w.Disk("c").Files().Damage(path, func(data []byte) []byte { return data[:20] }))
		}
		for k := range keys {
			w.plant(w.put(fmt.Sprint(k), "only on c"), "c")
		}
		_, err := w.Node("c").Replica.Scrub(w.ctx(), w.table.Storage)
		w.Must(err)
		time.Sleep(time.Minute)

		left, report := w.Node("c").Replica.Incomplete(), w.Node("c").Cluster.OwnReport()
		if len(left) == 0 || len(left) > 5 || slices.ContainsFunc(left, func(g replica.Gap) bool { return g.Emptied }) {
			t.Errorf("the gaps left are %+v", left)
		}
		if !strings.Contains(report.GapTrouble, "damaged") {
			t.Errorf("the report is %+v", report)
		}
		fence := w.State().Fence
		time.Sleep(time.Minute)
		equal(t, "the fence after more attempts", w.State().Fence, fence)
	})
}

func TestACopyFromBeforeTheLevelRoseIsFoundOut(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Must(c.Add("a", cluster.Config{HoldLevel: metadata.Level1}))
		c.Grow("", "b", "c")
		old := c.Disk("c").Copy()
		c.Stop("a")
		c.Configure("a", func(cfg *cluster.Config) { cfg.HoldLevel = 0 })
		c.Must(c.Start("a"))
		time.Sleep(10 * time.Second)
		c.Stop("c")
		c.Disk("c").PutBack(old, simulation.WholeDisk)
		c.Network.Partition([]string{"c"}, []string{"a", "b"})
		c.Must(c.Start("c"))
		c.Network.Heal()
		c.Await("the copy is found out", func() bool { return errors.Is(c.Node("c").Cluster.Err(), cluster.ErrForgotten) })
	})
}
