package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestLevelsNeedTheirReplicasAlive(t *testing.T) {
	required := map[Consistency]int{One: 1, LocalOne: 1, Two: 2, Quorum: 2, LocalQuorum: 2, EachQuorum: 2, Three: 3, All: 3}
	simulate(t, 3, 3, func(w *world) {
		for alive := 3; alive > 0; alive-- {
			if nodes := w.Nodes(); len(nodes) > alive {
				w.stop(nodes[alive].Name)
			}
			for level, need := range required {
				key := fmt.Sprint(level, alive)
				err := w.write("a", level, w.put(key, "v"))
				if need <= alive {
					w.Must(err)
					w.expect("a", level, key, "v")
					continue
				}
				want := Unavailable{Consistency: level, Required: need, Alive: alive}
				equal(w.T, "write", *as[*Unavailable](w.T, err), want)
				_, err = w.read("a", level, key)
				equal(w.T, "read", *as[*Unavailable](w.T, err), want)
				w.expectHeld(key, "", "a")
			}
		}
	})
}

func TestALoneNodeCannotMeetAQuorumOfThree(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.Must(w.write("a", One, w.put("k", "v")))
		equal(w.T, "error", *as[*Unavailable](w.T, w.write("a", Quorum, w.put("k", "w"))), Unavailable{Consistency: Quorum, Required: 2, Alive: 1})
		w.expect("a", LocalOne, "k", "v")
	})
}

func TestAKeyspaceWithNoCopiesIsUnavailable(t *testing.T) {
	simulate(t, 2, 1, func(w *world) {
		w.Must(w.Replicate(schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"east": 0}}))
		w.Settle()
		for _, level := range []Consistency{Any, One, LocalOne, Quorum, LocalQuorum, EachQuorum, All} {
			_ = as[*Unavailable](w.T, w.write("a", level, w.put("k", "v")))
		}
		_ = as[*Unavailable](w.T, w.swap("a", Serial, "k", "", "v").err)
		equal(w.T, "bytes repaired", w.repair("a"), 0)
	})
}

func TestLevelsThatMakeNoSenseAreInvalid(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		c, m := w.via("a"), w.put("k", "v")
		_, readAny := w.read("a", Any, "k")
		for want, err := range map[string]error{
			"only supported for writes":     readAny,
			"use conditional updates":       c.Write(w.ctx(), Serial, m),
			"Unknown consistency(99)":       c.Batch(w.ctx(), 99, []row.Mutation{m}, true),
			"not yet supported for counter": c.Increment(w.ctx(), Any, m[0]),
			"inherently non-serializable":   c.Increment(w.ctx(), LocalSerial, m[0]),
			"one of SERIAL or LOCAL_SERIAL": c.CAS(w.ctx(), CAS{Serial: Quorum}),
			"commit consistency":            c.CAS(w.ctx(), CAS{Serial: Serial, Commit: Serial}),
		} {
			if reason := as[*Invalid](w.T, err).Reason; !strings.Contains(reason, want) {
				w.T.Errorf("got %q, want it to say %q", reason, want)
			}
		}
	})
}

func TestSilentReplicasTimeOut(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.isolate("a")
		err := w.write("a", Quorum, w.put("k", "v"))
		equal(w.T, "error", *as[*Timeout](w.T, err), Timeout{Consistency: Quorum, Received: 1, Required: 2, Write: WriteSimple})
		w.Network.Heal()
		w.Await("the hints arrive", func() bool { return w.held("b", "k") == "v" && w.held("c", "k") == "v" })
	})
}

func TestReplicasThatRefuseAreAFailure(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.Node("c").Replica.Store().Close())
		w.Must(w.write("a", Quorum, w.put("k", "v")))
		w.expect("a", Quorum, "k", "v")
		w.expect("c", Quorum, "k", "v")
		failure := as[*Failure](w.T, w.write("a", All, w.put("k", "w")))
		if len(failure.Failed) != 1 || failure.Required != 3 || !strings.Contains(failure.Error(), storage.ErrClosed.Error()) {
			w.T.Errorf("got %+v", failure)
		}
		w.Retire("c")
	})
}

func TestHintsSurviveAPowerCutAndCatchANodeUp(t *testing.T) {
	const writes = 1500 // several runs
	simulate(t, 3, 3, func(w *world) {
		w.stop("c")
		for i := range writes {
			w.Must(w.write("a", Quorum, w.put(fmt.Sprint(i), "v")))
		}
		w.CutPower("a")
		w.start("a", "c")
		w.Await("the hints are delivered", func() bool { return w.via("a").Stats().HintsDelivered == writes })
		w.Must(w.Divergence(w.table))
		time.Sleep(time.Minute)
		equal(w.T, "hints delivered in the end", w.via("a").Stats().HintsDelivered, writes)
	})
}

func TestOldHintsAreDropped(t *testing.T) {
	for name, test := range map[string]struct{ window, grace time.Duration }{
		"window":       {time.Minute, time.Hour},
		"grace period": {time.Hour, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 2, 2, func(w *world) {
				w.table = w.CreateTable("other", test.grace)
				w.stop("b")
				w.Must(w.write("a", One, w.put("old", "v")))
				time.Sleep(2 * time.Minute)
				w.Must(w.write("a", One, w.put("new", "v")))
				w.start("b")
				w.Await("the new hint arrives", func() bool { return w.held("b", "new") == "v" })
				w.expectHeld("old", "", "b")
			}, func(c *Config) { c.HintWindow = test.window })
		})
	}
}

func TestTruncationDropsHints(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.stop("c")
		before := w.put("k", "v")
		w.Must(w.write("a", Quorum, before))
		w.table = w.table.Truncated(func() row.TableID { return row.TableID{1} })
		w.Must(w.Alter(schema.Change{Tables: []*schema.Table{w.table}}))
		w.start("c")
		w.Await("the hint is dropped", func() bool { return w.via("a").Stats().HintsDropped == 1 })
		w.expect("c", All, "k", "")
		if err := w.write("a", Quorum, before); !errors.Is(err, storage.ErrNoTable) {
			w.T.Errorf("a write to the old data ended with %v", err)
		}
	})
}

func TestOnlyAnyIsMetByAHint(t *testing.T) {
	simulate(t, 3, 1, func(w *world) {
		replicas, others := w.replicasOf("k")
		w.stop(replicas...)
		_ = as[*Unavailable](w.T, w.write(others[0], One, w.put("k", "one")))
		w.Must(w.write(others[0], Any, w.put("k", "any")))
		w.CutPower(others[0])
		w.start(others[0], replicas[0])
		w.Await("the hint arrives", func() bool { return w.held(replicas[0], "k") == "any" })
	})
}

func TestAWriteCrossesToADatacenterOnce(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		// With no delay the relay may answer before the local replicas, and QUORUM then asks the last remote one too.
		w.Network.SetFaults(simnet.Faults{MinDelay: time.Millisecond, MaxDelay: time.Millisecond})
		for _, level := range []Consistency{LocalOne, LocalQuorum, Quorum, EachQuorum, All} {
			fromCoordinator, inWest := w.requestsSent("a"), w.requestsSent("x", "y", "z")
			w.Must(w.write("a", level, w.put("k", level.String())))
			time.Sleep(time.Second)
			equal(w.T, "sent by the coordinator", w.requestsSent("a")-fromCoordinator, 3)
			equal(w.T, "sent by the relay", w.requestsSent("x", "y", "z")-inWest, 2)
			w.expectHeld("k", level.String(), "a", "b", "c", "x", "y", "z")
		}
	})
}

func TestALostRelayIsGoneAround(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		w.CutPower("x")
		for i := range 6 {
			w.Must(w.write("a", EachQuorum, w.put(fmt.Sprint(i), "v")))
		}
		w.start("x")
		w.Await("hints reach x", func() bool { return w.Divergence(w.table) == nil })
	})
}

func TestARelayWhoseMemtablesAreFullHoldsUpNoWrite(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		w.Disk("x").Intercept(func(ctx context.Context, op vfs.Op, name string) error {
			if op == vfs.OpCreate && strings.HasSuffix(name, ".sst") {
				<-ctx.Done()
			}
			return nil
		})
		var err error
		for i := 0; err == nil; i++ {
			_, err = w.Node("x").Replica.Store().Apply(w.ctx(), w.put(fmt.Sprint("ballast", i), strings.Repeat("v", 1<<18)))
		}
		for i := range 12 {
			w.within(100*time.Millisecond, "a write", func() { w.Must(w.write("a", EachQuorum, w.put(fmt.Sprint(i), "v"))) })
		}
	})
}

// The relay lets the write in, and its peers refuse it as stale before its own copy is synced.
func TestARelayPassesOnAFence(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		replicas, _ := w.replicasOf("k")
		west := slices.DeleteFunc(replicas, func(name string) bool { return name < "x" })
		relay := west[uint64(keyOf("k").Token())%uint64(len(west))]
		w.Must(w.write("a", All, w.put("k", "before")))
		w.Network.SetLatency(func(from, to string) time.Duration {
			if from == relay && to >= "x" {
				return 200 * time.Millisecond
			}
			return time.Millisecond
		})
		w.delaySyncs(relay, slowSync)
		outcome := make(chan error, 1)
		m := w.put("k", "after")
		go func() { outcome <- w.write("a", All, m) }()
		time.Sleep(2 * time.Millisecond)
		w.Must(w.Node("a").Cluster.Update(w.ctx(), func(*metadata.State) (metadata.Change, error) { return metadata.Change{Fence: true}, nil }))
		w.Must(<-outcome)
		w.expectHeld("k", "after", west...)
	})
}

func TestLocalLevelsGoOnWhileDatacentersAreApart(t *testing.T) {
	simulateTwoDatacenters(t, func(w *world) {
		w.Network.Partition([]string{"a", "b", "c"}, []string{"x", "y", "z"})
		began := time.Now()
		for _, via := range []string{"a", "x"} {
			w.Must(w.write(via, LocalQuorum, w.put(via, "v")))
			w.expect(via, LocalQuorum, via, "v")
			w.Must(w.swap(via, LocalSerial, via, "v", "w").err)
		}
		equal(w.T, "time spent waiting", time.Since(began), 0)
		time.Sleep(2 * simnet.DetectionDelay)
		equal(w.T, "error", *as[*Unavailable](w.T, w.write("a", EachQuorum, w.put("k", "v"))), Unavailable{Consistency: EachQuorum, Required: 2})
		w.Network.Heal()
		w.Await("the datacenters converge", func() bool { return w.Divergence(w.table) == nil })
		w.expectHeld("a", "w", "z")
	})
}

func TestALoggedBatchIsFinishedWithoutItsCoordinator(t *testing.T) {
	simulate(t, 4, 1, func(w *world) {
		var keys []string
		var mutations []row.Mutation
		for i := range 16 {
			keys = append(keys, fmt.Sprint(i))
			mutations = append(mutations, w.put(keys[i], "v"))
		}
		// The log entries arrive after one delay, and the mutations would leave after two.
		const delay = 10 * time.Millisecond
		for _, key := range keys {
			w.expect("a", One, key, "") // opens the connections
		}
		w.Network.SetFaults(simnet.Faults{MinDelay: delay, MaxDelay: delay})
		a := w.Node("a")
		go func() {
			_ = a.Do(func(ctx context.Context) error { return a.Coordinator.Batch(ctx, One, mutations, true) })
		}()
		time.Sleep(delay * 3 / 2)
		w.CutPower("a")
		w.Network.SetFaults(simnet.Faults{})
		w.start("a")
		time.Sleep(3 * DefaultWriteTimeout)
		for _, key := range keys {
			w.expect("b", One, key, "v")
		}
	})
}

func TestAFinishedBatchIsNotReplayed(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.via("a").Batch(w.ctx(), Quorum, []row.Mutation{w.put("j", "v"), w.put("k", "v")}, true))
		time.Sleep(time.Minute)
		for _, n := range w.Nodes() {
			w.expectHeld("j", "v", n.Name)
			equal(w.T, "batches replayed", n.Coordinator.Stats().BatchesReplayed, 0)
		}
	})
}

func (w *world) increment(via string, level Consistency, key string, delta int64) error {
	m := w.mutation(key, func(b *row.Builder) { b.Increment(valueColumn, time.Now().UnixMicro(), delta) })
	return w.via(via).Increment(w.ctx(), level, m[0])
}

func TestCountersCountOnceOnANetworkThatRepeatsItself(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		w.Network.SetFaults(simnet.Faults{Duplicate: 1})
		for _, n := range w.Nodes() {
			for _, delta := range []int64{10, -3} {
				// The refusal of the repeat may overtake the answer. The leader alone then has the total.
				if err := w.increment(n.Name, Quorum, "k", delta); err != nil {
					_ = as[*Timeout](w.T, err)
				}
			}
		}
		time.Sleep(time.Millisecond)
		w.expect("a", All, "k", "35")
	})
}

func TestALeaderThatLostItsTotalDoesNotOverwriteIt(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Sync = storage.SyncPeriodic
		w.stop("a")
		w.start("a")
		for range 5 {
			w.Must(w.increment("a", All, "k", 1))
		}
		w.CutPower("a")
		w.start("a")
		w.Must(w.increment("a", All, "k", 1))
		w.expect("b", Quorum, "k", "6")
	})
}
