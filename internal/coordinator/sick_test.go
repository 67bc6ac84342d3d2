package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

func (w *world) stallSyncs(node string, length time.Duration) {
	until := time.Now().Add(length)
	w.Disk(node).Intercept(func(ctx context.Context, op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			_ = wait.Sleep(ctx, time.Until(until))
		}
		return nil
	})
}

func (w *world) fillDisk(node string) {
	w.Disk(node).Files().SetCapacity(w.Disk(node).Files().Used())
	w.Await("the node finds its disk full", func() bool { return errors.Is(w.Node(node).Cluster.Health(), storage.ErrDiskFull) })
}

// sees reports whether one node takes another to be up.
func (w *world) sees(node, other string) bool {
	return w.Node(node).Cluster.Alive(w.Node(other).Cluster.Self())
}

// within fails the test if f takes longer than limit, in simulated time.
func (w *world) within(limit time.Duration, what string, f func()) {
	w.T.Helper()
	began := time.Now()
	f()
	if took := time.Since(began); took > limit {
		w.T.Fatalf("%s took %v, want at most %v", what, took, limit)
	}
}

func TestAStalledDiskHoldsUpNoRequestAndTakesItsNodeOut(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.stallSyncs("a", 2*time.Minute)
		w.within(time.Second, "a write", func() { w.Must(w.write("a", Quorum, w.put("p", "v"))) })
		w.within(DefaultWriteTimeout+time.Second, "a compare-and-set", func() { w.mustSwap("a", "k", "", "1") })
		w.within(5*time.Second, "taking the node out", func() { w.Await("it is out", func() bool { return !w.sees("b", "a") }) })
		if err := w.Node("a").Cluster.Health(); err == nil || !strings.Contains(err.Error(), "does not answer") {
			t.Errorf("its health is %v", err)
		}
		w.Must(w.write("b", Quorum, w.put("p", "later")))
		w.expect("a", One, "p", "later")

		w.Await("it is back", func() bool { return w.sees("b", "a") && w.held("a", "p") == "later" })
		w.Must(w.Node("a").Cluster.Health())
	})
}

func TestANodeThatCannotStoreNewMetadataSoonGivesUpARequest(t *testing.T) {
	simulate(t, 4, 3, func(w *world) {
		w.stallSyncs("d", 2*time.Minute)
		w.Must(w.Replicate(schema.Replication{Factor: 2}))
		time.Sleep(10 * time.Second)
		w.within(time.Second, "a write", func() { _ = as[*Timeout](t, w.write("d", One, w.put("p", "v"))) })
		w.within(time.Second, "a compare-and-set", func() { _ = as[*Timeout](t, w.swap("d", Serial, "c", "", "v").err) })
	})
}

func TestALoneNodeTimesOutOnAStalledDisk(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		w.stallSyncs("a", time.Minute)
		w.within(DefaultWriteTimeout, "three writes", func() {
			_ = as[*Timeout](t, w.write("a", One, w.put("k", "v")))
			_ = as[*Timeout](t, w.swap("a", Serial, "c", "", "v").err)
			_ = as[*Timeout](t, w.increment("a", One, "n", 1))
		})
		time.Sleep(time.Minute)
		w.Must(w.write("a", One, w.put("k", "v")))
	})
}

func TestAFailedSyncTakesTheNodeOutUntilItRestarts(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Disk("a").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpSync && strings.HasPrefix(name, simulation.StorageDir) {
				return syscall.EIO
			}
			return nil
		})
		w.Must(w.write("b", Quorum, w.put("k", "old")))
		w.Await("it is out", func() bool { return !w.sees("b", "a") })
		w.Disk("a").Intercept(nil)
		w.Must(w.write("b", Quorum, w.put("k", "new")))
		time.Sleep(time.Minute)
		w.expect("a", One, "k", "new")
		if report := w.Node("b").Cluster.Reports(w.ctx())[w.Node("a").Cluster.Self()]; !strings.Contains(report.Health, "restart the node") {
			t.Errorf("its report is %+v", report)
		}
		w.CutPower("a")
		w.start("a")
		w.expect("a", All, "k", "new")
	})
}

func TestANodeWithAFullDiskLeavesCountersAndReadsToOthers(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.fillDisk("a")
		for k := range 10 {
			for _, via := range []string{"a", "b"} {
				w.Must(w.increment(via, Quorum, fmt.Sprint(k), 1))
			}
			time.Sleep(300 * time.Millisecond)
			w.expect("a", One, fmt.Sprint(k), "2")
		}
	})
}

func TestARefusalEscapesOnlyIfNothingWasApplied(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		w.fillDisk("a")
		err := w.write("a", Quorum, w.put("k", "v"))
		if _ = as[*Failure](t, err); errors.Is(err, storage.ErrDiskFull) {
			t.Errorf("%v passes for a refusal, though the other replica has the write", err)
		}
	})
	simulate(t, 1, 1, func(w *world) {
		w.fillDisk("a")
		batch := []row.Mutation{w.put("k", "v"), w.put("l", "v")}
		for _, err := range []error{w.write("a", One, batch[0]), w.via("a").Batch(w.ctx(), One, batch, true)} {
			if !errors.Is(err, storage.ErrDiskFull) {
				t.Errorf("a lone node gave %v", err)
			}
		}
	})
}

func TestRequestsGoRoundACutLink(t *testing.T) {
	for _, bothWays := range []bool{true, false} {
		simulate(t, 5, 3, func(w *world) {
			leader := w.State().Node(w.Node("a").Cluster.Roles().Leader).Address
			w.Network.Cut("e", leader)
			if bothWays {
				w.Network.Cut(leader, "e")
			}
			time.Sleep(3 * time.Second)
			for k := range 50 {
				w.within(100*time.Millisecond, "a round of requests", func() {
					w.Must(w.increment("e", Quorum, fmt.Sprint("n", k), 1))
					w.mustSwap("e", fmt.Sprint("c", k), "", "v")
					w.Must(w.write(leader, All, w.put(fmt.Sprint("p", k), "v")))
					w.Must(w.Node("e").Cluster.Update(w.ctx(), func(*metadata.State) (metadata.Change, error) {
						return metadata.Change{Records: []metadata.Record{{Kind: "test", Name: "k", Value: []byte{byte(k)}}}}, nil
					}))
				})
				time.Sleep(300 * time.Millisecond)
			}
			equal(t, "relayed peers", fmt.Sprint(w.Node("e").Cluster.OwnReport().Relayed), "["+leader+"]")
			w.Network.Heal()
			w.Await("the link is used again", func() bool { return len(w.Node("e").Cluster.OwnReport().Relayed) == 0 })
		})
	}
}

func TestTheOnlyWayToANodeIsSoonFound(t *testing.T) {
	simulate(t, 7, 3, func(w *world) {
		cutOff := []string{"a", "b", "c", "d", "e"}
		w.Network.Partition([]string{"g"}, cutOff)
		time.Sleep(2 * time.Second)
		for _, name := range cutOff {
			equal(t, "the peers that "+name+" relays to", fmt.Sprint(w.Node(name).Cluster.OwnReport().Relayed), "[g]")
		}
		equal(t, "the peers that g relays to", len(w.Node("g").Cluster.OwnReport().Relayed), len(cutOff))
	})
}

func TestANodeThatStartsOnAFullDiskIsSoundOnceThereIsRoom(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, nodes, func(w *world) {
			w.stop("a")
			var full atomic.Bool
			full.Store(nodes > 1) // a sole voter must write to start
			w.Disk("a").Files().SetCapacity(w.Disk("a").Files().Used() + 1<<20)
			w.Disk("a").Intercept(func(ctx context.Context, op vfs.Op, name string) error {
				switch {
				case !strings.HasPrefix(name, simulation.MetadataDir):
				case op == vfs.OpCreate && full.Load():
					return syscall.ENOSPC
				case op == vfs.OpSync:
					_ = wait.Sleep(ctx, 1100*time.Millisecond)
				}
				return nil
			})
			w.Must(w.Start("a"))
			time.Sleep(time.Second)
			full.Store(false)
			w.Disk("a").Files().SetCapacity(math.MaxInt64)
			time.Sleep(1500 * time.Millisecond)
			for range 100 {
				w.Must(w.via("a").Batch(w.ctx(), All, []row.Mutation{w.put("k", "v"), w.put("l", "v")}, true))
				time.Sleep(100 * time.Millisecond)
			}
			w.Must(w.Node("a").Cluster.Health())
		})
	}
}

func TestANodeThatReturnsIsReachedAtOnce(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		a, c := w.Node("a").Cluster, w.Node("c").Cluster.Self()
		w.CutPower("c")
		w.Await("it is down", func() bool { return !a.Alive(c) })
		time.Sleep(time.Second)
		// The dial for this message goes unanswered, and outlasts the outage.
		w.Must(a.Transport().Send(transport.Message{To: c, Verb: transport.Requests}))
		time.Sleep(time.Millisecond)
		w.Must(w.Start("c"))
		w.Await("it is up", func() bool { return a.Alive(c) })
		w.within(100*time.Millisecond, "a write to all", func() { w.Must(w.write("a", All, w.put("k", "v"))) })
	})
}
