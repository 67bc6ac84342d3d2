package coordinator_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

const slowSync = 600 * time.Millisecond

// delaySyncs makes each sync of a node's store take some time.
func (w *world) delaySyncs(node string, by time.Duration) {
	w.Disk(node).Intercept(func(ctx context.Context, op vfs.Op, name string) error {
		if op == vfs.OpSync && strings.HasPrefix(name, simulation.StorageDir) {
			_ = wait.Sleep(ctx, by)
		}
		return nil
	})
}

// slowDown makes each sync of a node take slowSync, and returns once one has.
func (w *world) slowDown(node string) {
	w.delaySyncs(node, slowSync)
	w.Must(w.setAt(node, All, "k", "0"))
}

func TestOneSlowDiskHoldsUpNoneOfAKeysContenders(t *testing.T) {
	const nodes, writes = 5, 20
	for i, role := range []string{"the keeper", "another replica"} {
		t.Run(role, func(t *testing.T) {
			simulate(t, nodes, 3, func(w *world) {
				replicas, _ := w.replicasOf("k")
				w.slowDown(replicas[i])
				var running sync.WaitGroup
				for j, n := range w.Nodes() {
					running.Go(func() {
						for range writes {
							time.Sleep(time.Duration(100+j*37) * time.Millisecond)
							w.within(slowSync/4, "a write through "+n.Name, func() {
								if err := w.update(n.Name, Serial, "k", plusOne).err; err != nil {
									w.T.Errorf("through %s: %v", n.Name, err)
								}
							})
						}
					})
				}
				running.Wait()
				w.expect(replicas[2], Serial, "k", fmt.Sprint(nodes*writes))
			})
		})
	}
}

func TestASlowWitnessThatNobodyCanReplaceTakesItsPart(t *testing.T) {
	const writes = 20
	for name, copies := range map[string]int{"two copies": 2, "one of three down": 3} {
		t.Run(name, func(t *testing.T) {
			simulate(t, copies, copies, func(w *world) {
				replicas, _ := w.replicasOf("k")
				w.stop(replicas[2:]...)
				w.delaySyncs(replicas[1], 300*time.Millisecond)
				var running sync.WaitGroup
				for i, via := range replicas[:2] {
					running.Go(func() {
						for range writes {
							time.Sleep(time.Duration(100+i*37) * time.Millisecond)
							w.within(2*time.Second, "a write through "+via, func() { w.Must(w.update(via, Serial, "k", plusOne).err) })
						}
					})
				}
				running.Wait()
				w.expect(replicas[0], Serial, "k", fmt.Sprint(2*writes))
			})
		})
	}
}

func TestAKeeperWhoseDiskRecoversIsBackToOneRoundTrip(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.spreadOut()
		replicas, _ := w.replicasOf("k")
		write := func() error { return w.update(replicas[1], Serial, "k", plusOne).err }
		w.slowDown(replicas[0])
		w.expectRoundTrips("a write beside the slow disk", 5, write)
		w.Disk(replicas[0]).Intercept(nil)
		time.Sleep(5 * time.Second)
		w.expectRoundTrips("a write after it", 1, write)
	})
}

func TestCountersAndLoggedBatchesGoAroundASlowDisk(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		replicas, others := w.replicasOf("k")
		w.slowDown(replicas[0])
		for i := range 30 {
			via, key := others[i%len(others)], fmt.Sprint(i)
			w.within(slowSync/4, "an increment", func() { w.Must(w.increment(via, Quorum, "counter"+key, 1)) })
			batch := []row.Mutation{w.put("first"+key, "v"), w.put("second"+key, "v")}
			w.within(slowSync/4, "a logged batch", func() { w.Must(w.via(via).Batch(w.ctx(), Quorum, batch, true)) })
		}
	})
}

func TestEveryKindOfWriteSucceedsWhenAllDisksAreSlow(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		for _, n := range w.Nodes() {
			w.slowDown(n.Name)
		}
		for _, n := range w.Nodes() {
			for range 5 {
				w.within(6*slowSync, "a conditional write", func() { w.Must(w.update(n.Name, Serial, "k", plusOne).err) })
			}
			w.Must(w.increment(n.Name, Quorum, "counter", 1))
			w.Must(w.via(n.Name).Batch(w.ctx(), Quorum, []row.Mutation{w.put("first", "v"), w.put("second", "v")}, true))
		}
		w.expect("a", Quorum, "k", "15")
		w.expect("a", Quorum, "counter", "3")
	})
}
