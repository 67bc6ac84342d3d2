package coordinator_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/cluster/transport"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

// movedKeys fill a table so far that it has many shards, and moves in many parts.
const movedKeys = 320

var sstablesDir = filepath.Join(simulation.StorageDir, "sstables")

// fillFiles leaves movedKeys rows in compacted files.
func (w *world) fillFiles() {
	for i := range movedKeys {
		replicas, _ := w.replicasOf(fmt.Sprint(i))
		w.plant(w.put(fmt.Sprint(i), long), replicas...)
	}
	w.compact()
}

func (w *world) fileBytes(node string) (bytes uint64) {
	stats, err := w.Node(node).Replica.Store().Stats(w.table.Storage)
	w.Must(err)
	for _, f := range stats.Files {
		bytes += uint64(f.Size)
	}
	return bytes
}

func (w *world) received(node string) uint64 { return w.via(node).Stats().ReceivedFileBytes }

func isIncoming(name string) bool { return strings.HasPrefix(filepath.Base(name), "incoming") }

// A valve holds up the files that a node receives, after it has let some through.
type valve struct {
	left    atomic.Int64
	waiting atomic.Bool
}

func (w *world) fitValve(node string, files int64) *valve {
	v := new(valve)
	v.left.Store(files)
	w.Disk(node).Intercept(func(ctx context.Context, op vfs.Op, name string) error {
		if op != vfs.OpCreate || !isIncoming(name) {
			return nil
		}
		for v.left.Load() <= 0 {
			v.waiting.Store(true)
			if err := wait.Sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
		v.left.Add(-1)
		return nil
	})
	return v
}

func (v *valve) open() { v.left.Store(1 << 30) }

// raiseHalfway begins to give b a copy of a table that a alone has, and returns once half of it has been taken in.
func (w *world) raiseHalfway() *valve {
	stats, err := w.Node("a").Replica.Store().Stats(w.table.Storage)
	w.Must(err)
	v := w.fitValve("b", int64(len(stats.Files)/2))
	w.Must(w.Replicate(eastAndWest))
	w.Await("the copy is held up", v.waiting.Load)
	time.Sleep(time.Second)
	return v
}

var eastAndWest = schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"east": 1, "west": 1}}

// simulateOneCopy has the table on a, in the east, and nothing on b, in the west. They have so
// little memory that a source is only a few parts ahead of what has been taken in.
func simulateOneCopy(t *testing.T, test func(*world)) {
	t.Helper()
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairInterval = -1
		c.Memory = 1 << 20
		c.Grow("east", "a")
		c.Grow("west", "b")
		c.Must(c.Replicate(schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"east": 1}}))
		w := &world{Cluster: c, table: c.CreateTable("t", grace)}
		w.fillFiles()
		test(w)
	})
}

func TestAMoveSendsWholeFilesPastTheLog(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		size, logged := w.fileBytes("a"), w.Node("b").Replica.Store().Tail()
		w.Must(w.Replicate(eastAndWest))
		w.expectPlacement(movedKeys)
		sent := w.via("a").Stats()
		equal(w.T, "bytes sent whole", sent.SentWholeBytes, size)
		equal(w.T, "bytes cut", sent.SentCutBytes, 0)
		equal(w.T, "bytes received", w.received("b"), size)
		if grown := uint64(w.Node("b").Replica.Store().Tail() - logged); grown > size/20 {
			w.T.Errorf("the log grew by %d bytes for %d in files", grown, size)
		}
	})
}

func TestAJoinWritesNoFileOnOldNodesThatAreNearlyFull(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairInterval = -1
		c.Memory = 256 << 10
		c.Grow("east", "a", "b", "c")
		c.Must(c.Replicate(schema.Replication{Factor: 3}))
		w := &world{Cluster: c, table: c.CreateTable("t", grace)}
		w.fillFiles()
		var written atomic.Int64
		for _, n := range w.Nodes() {
			files := n.Disk().Files()
			files.SetCapacity(files.Used() * 100 / 80)
			n.Disk().Intercept(func(_ context.Context, op vfs.Op, name string) error {
				if op == vfs.OpCreate && strings.HasSuffix(name, ".sst") && w.phase() != 0 {
					written.Add(1)
				}
				return nil
			})
		}
		size := w.fileBytes("a")
		w.Grow("east", "d")
		equal(w.T, "SSTables written by the old nodes", written.Load(), 0)
		w.expectPlacement(movedKeys)
		if got, most := w.received("d"), size*3/4*5/4; got > most {
			w.T.Errorf("the new node received %d bytes for three quarters of %d", got, size)
		}
	})
}

func TestAMoveLeavesOtherKeyspacesAlone(t *testing.T) {
	simulate(t, 4, 2, func(w *world) {
		w.fillFiles()
		w.fill(10) // for the memtables
		var calls atomic.Int64
		for _, n := range w.Nodes() {
			n.Disk().Intercept(func(_ context.Context, op vfs.Op, name string) error {
				if op != vfs.OpRead && strings.HasSuffix(name, ".sst") {
					calls.Add(1)
				}
				return nil
			})
		}
		for _, copies := range []int{1, 3, 2} {
			empty := &schema.Keyspace{Name: "empty", Replication: schema.Replication{Factor: copies}}
			w.Must(w.Alter(schema.Change{Keyspaces: []*schema.Keyspace{empty}}))
			w.Settle()
		}
		equal(w.T, "calls that write or delete SSTables", calls.Load(), 0)
	})
}

func TestAMoveResumesWhereItWas(t *testing.T) {
	for _, crashed := range []string{"a", "b"} {
		t.Run(crashed, func(t *testing.T) {
			simulateOneCopy(t, func(w *world) {
				size := w.fileBytes("a")
				v := w.raiseHalfway()
				before := w.Node("b").Cluster.OwnReport()
				if before.StreamedBytes < int64(size/3) || before.ExpectedBytes < int64(size*99/100) || before.ExpectedBytes > int64(size) {
					w.T.Fatalf("of %d bytes it reports %+v", size, before)
				}
				w.CutPower(crashed)
				v.open()
				w.start(crashed)
				w.expectPlacement(movedKeys)
				total := w.received("b")
				if crashed == "b" {
					total += uint64(before.StreamedBytes)
				}
				equal(w.T, "bytes taken in", total, size)
				equal(w.T, "files left over", len(w.incomingFiles("b")), 0)
			})
		})
	}
}

func (w *world) incomingFiles(node string) (names []string) {
	for _, name := range w.Disk(node).Find(sstablesDir, ".sst") {
		if isIncoming(name) {
			names = append(names, name)
		}
	}
	return names
}

// purgeOnDemand leaves the table's tombstones with no grace to speak of, and to major compactions.
func (w *world) purgeOnDemand() {
	w.table = w.table.Clone()
	w.table.Options.Compaction.Disabled = true
	w.table.Options.GCGraceSeconds = 1
	w.Must(w.Alter(schema.Change{Tables: []*schema.Table{w.table}}))
}

func TestNoRowReturnsThroughWhatIsPurgedDuringAMove(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		// The first half is deleted long before the move, in files of their own, and may be purged at any time.
		w.purgeOnDemand()
		for i := range movedKeys / 2 {
			w.Must(w.write("a", All, w.deletion(fmt.Sprint(i))))
		}
		w.Must(w.Node("a").Replica.Store().Flush(w.ctx()))
		time.Sleep(time.Minute)
		w.repair("a")

		v := w.raiseHalfway()
		// The second half is deleted while b has the rows of some keys, and only the tombstones of others.
		for i := movedKeys / 2; i < movedKeys; i++ {
			w.Must(w.write("a", All, w.deletion(fmt.Sprint(i))))
		}
		time.Sleep(time.Minute)
		w.compact()
		w.CutPower("a")
		v.open()
		w.start("a")
		for i := range movedKeys {
			w.expectHeld(fmt.Sprint(i), "", "a", "b")
		}
	})
}

func TestATargetKeepsATombstoneUntilTheOlderRowsHaveCome(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		w.purgeOnDemand()
		w.repair("a")
		v := w.raiseHalfway()
		// The source is never told, so whatever it sends later has these rows.
		for i := range movedKeys {
			w.plant(w.deletion(fmt.Sprint(i)), "b")
		}
		time.Sleep(time.Minute)
		_, _ = w.Node("a").Repair(w.table) // it must fail, or at least let nothing be purged
		w.Must(w.Node("b").Compact())
		v.open()
		w.Settle()
		for i := range movedKeys {
			w.expectHeld(fmt.Sprint(i), "", "b")
		}
	})
}

func TestASourceLetsGoOfItsFilesWhenTheTargetIsGone(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		pinned := func() int {
			synctest.Wait() // files are deleted in the background
			live := 0
			for _, id := range w.Node("a").Replica.Store().Tables() {
				stats, _ := w.Node("a").Replica.Store().Stats(id)
				live += len(stats.Files)
			}
			return len(w.Disk("a").Find(sstablesDir, ".sst")) - live
		}
		w.raiseHalfway()
		time.Sleep(time.Minute)
		w.Must(w.Node("a").Compact())
		if held := pinned(); held == 0 || held > 16 {
			w.T.Fatalf("%d files are kept for a target that is slow, want those of one part", held)
		}
		w.CutPower("b")
		time.Sleep(30 * time.Second)
		equal(w.T, "files kept for a target that is gone", pinned(), 0)
	})
}

func (w *world) awaitTrouble(node, want string) {
	w.T.Helper()
	w.Await(node+" reports "+want, func() bool { return strings.Contains(w.Node(node).Cluster.OwnReport().Trouble, want) })
}

func TestADamagedFileIsNamedAndNotTakenIn(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		stats, err := w.Node("a").Replica.Store().Stats(w.table.Storage)
		w.Must(err)
		damaged := stats.Files[len(stats.Files)/2].Path
		w.damageFirstBlock("a", damaged)
		w.Must(w.Replicate(eastAndWest))
		w.awaitTrouble("b", filepath.Base(damaged)+" is damaged")
		found, err := w.Node("b").Replica.Store().Verify(w.ctx(), w.table.Storage)
		w.Must(err)
		equal(w.T, "damaged files on the target", len(found.Damaged), 0)

		w.damageFirstBlock("a", damaged)
		w.expectPlacement(movedKeys)
	})
}

func TestDamageThatSparesTheRowsDoesNotStopAMove(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		// The footer was read when the file was opened.
		w.Must(w.Disk("a").FlipBit(w.sstables("a", w.table.Storage)[0], 0.9999))
		w.Must(w.Replicate(eastAndWest))
		w.expectPlacement(movedKeys)
		found, err := w.Node("b").Replica.Store().Verify(w.ctx(), w.table.Storage)
		w.Must(err)
		equal(w.T, "damaged files on the target", len(found.Damaged), 0)
	})
}

func TestAMoveWaitsForRoomAndLeavesSomeForWrites(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		files := w.Disk("b").Files()
		files.SetCapacity(files.Used() + int64(w.fileBytes("a")/2))
		w.Must(w.Replicate(eastAndWest))
		w.awaitTrouble("b", "has no room")
		w.Must(w.write("a", EachQuorum, w.put("0", long)))
		w.Must(w.Node("b").Cluster.Health())
		files.SetCapacity(1 << 30)
		w.expectPlacement(movedKeys)
	})
}

func TestANodeWithAFullDiskHandsOverItsMemtables(t *testing.T) {
	simulate(t, 2, 1, func(w *world) {
		w.fill(movedKeys)
		w.Disk("b").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpCreate && strings.HasSuffix(name, ".sst") {
				return syscall.ENOSPC
			}
			return nil
		})
		w.Must(w.Node("b").Cluster.Decommission(w.ctx()))
		w.expectPlacement(movedKeys)
	})
}

func TestAMoveOutlivesATruncation(t *testing.T) {
	simulateOneCopy(t, func(w *world) {
		v := w.raiseHalfway()
		w.table = w.table.Clone()
		w.table.Storage = row.TableID{9}
		w.Must(w.Alter(schema.Change{Tables: []*schema.Table{w.table}}))
		w.Must(w.write("a", EachQuorum, w.put("0", long)))
		v.open()
		w.expectPlacement(1)
		equal(w.T, "partitions", w.partitions("b", w.table.Storage), 1)
		equal(w.T, "files left over", len(w.incomingFiles("b")), 0)
	})
}

func TestAnOpenProposalIsPendingOnTheNodeThatItMovesTo(t *testing.T) {
	simulate(t, 2, 3, func(w *world) {
		w.abandon("k", "chosen", "a", "b")
		w.Grow("east", "c")
		w.Await("the new replica has finished the round", func() bool { return w.held("c", "k") == "chosen" })
	})
}

func TestOfSeveralSourcesOneSendsFilesAndTheOthersWhatItLacked(t *testing.T) {
	for _, keys := range []int{20, movedKeys} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			simulate(t, 2, 3, func(w *world) {
				w.Memory = 4 << 20
				for i := range keys {
					holders := [][]string{{"a"}, {"b"}, {"a", "b"}}[min(i%10, 2)]
					w.plant(w.put(fmt.Sprint(i), long), holders...)
				}
				w.compact()
				size := w.fileBytes("a")
				w.Grow("east", "c")
				for i := range keys {
					w.expectHeld(fmt.Sprint(i), long, "c")
				}
				if got := w.received("c"); keys == movedKeys && (got < size*3/4 || got > size*5/4) {
					w.T.Errorf("%d bytes came as files, and one copy has %d", got, size)
				}
			})
		})
	}
}

func TestAMoveTakesFewRoundTripsAndBearsLostMessages(t *testing.T) {
	const tables, roundTrip = 100, 50 * time.Millisecond
	for name, faults := range map[string]simnet.Faults{"sound": {}, "lossy": {Drop: 0.05, Duplicate: 0.05, MaxDelay: roundTrip}} {
		t.Run(name, func(t *testing.T) {
			simulateOneCopy(t, func(w *world) {
				var change schema.Change
				for i := range tables {
					table := w.table.Clone()
					table.Name = fmt.Sprint("small", i)
					table.ID = schema.FixedID(simulation.Keyspace, table.Name)
					table.Storage = table.ID
					change.Tables = append(change.Tables, table)
				}
				w.Must(w.Alter(change))
				for _, table := range change.Tables {
					m := w.put("k", "v")
					m[0].Table = table.Storage
					w.plant(m, "a")
				}
				w.Network.SetLatency(func(_, _ string) time.Duration { return roundTrip / 2 })
				w.Network.SetFaults(faults)
				w.Must(w.Replicate(eastAndWest))
				w.Await("the copy begins", func() bool { return w.phase() >= metadata.Stream })
				began := time.Now()
				w.Await("the copy ends", func() bool { return w.phase() != metadata.Stream })
				// One chunk at a time would take a round trip for each.
				chunks := w.Node("b").Cluster.Transport().Sent(transport.Bulk)
				if trips := time.Since(began) / roundTrip; name == "sound" && uint64(trips) > chunks/windowUsed {
					w.T.Errorf("%d messages took %d round trips", chunks, trips)
				}
				w.Network.SetFaults(simnet.Faults{})
				w.expectPlacement(movedKeys)
				for _, table := range change.Tables {
					equal(w.T, "partitions of "+table.Name, w.partitions("b", table.Storage), 1)
				}
			})
		})
	}
}

// windowUsed is how many messages must be on their way, on average. The most is 64.
const windowUsed = 10

func (w *world) phase() metadata.Phase {
	if move := w.State().Move; move != nil {
		return move.Phase
	}
	return 0
}

func TestBelowLevel5AMoveSendsRows(t *testing.T) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Must(c.Add("a", cluster.Config{HoldLevel: metadata.Level4}))
		c.Must(c.Replicate(schema.Replication{Factor: 1}))
		w := &world{Cluster: c, table: c.CreateTable("t", grace)}
		w.fillFiles()
		w.Grow("", "b")
		w.expectPlacement(movedKeys)
		stats := w.via("b").Stats()
		if stats.ReceivedFileBytes != 0 || stats.StreamedBytes == 0 {
			w.T.Errorf("got %+v", stats)
		}
	})
}
