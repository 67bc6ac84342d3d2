package coordinator_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

func TestHintsStopAtTheirLimitUntilTheyAreDelivered(t *testing.T) {
	const limit, size = 10_000, 1000
	simulate(t, 3, 3, func(w *world) {
		miss := func() (stored uint64) {
			before := w.via("a").Stats().HintsStored
			for k := range 3 * limit / size {
				w.Must(w.write("a", Quorum, w.put(fmt.Sprint(k), strings.Repeat("v", size))))
			}
			return w.via("a").Stats().HintsStored - before
		}
		for range 2 {
			w.stop("c")
			equal(t, "hints stored", miss(), limit/size)
			w.stop("a")
			w.start("a")
			time.Sleep(2 * time.Second)
			equal(t, "hints stored after a restart", miss(), 0)
			w.start("c")
			w.Await("the hints are delivered", func() bool { return w.via("a").Stats().HintsDelivered == limit/size })
		}
	}, func(c *Config) { c.HintLimit = limit })
}

func TestAdoptedHintsDoNotReplaceThoseOfTheSameMoment(t *testing.T) {
	simulate(t, 4, 3, func(w *world) {
		var keys []string
		for k := 0; len(keys) < 2; k++ {
			if _, others := w.replicasOf(fmt.Sprint(k)); others[0] != "b" {
				keys = append(keys, fmt.Sprint(k))
			}
		}
		w.stop("b")
		w.Must(w.write("a", Quorum, w.put(keys[0], "v")))
		w.Must(w.write("d", Quorum, w.put(keys[1], "v")))
		w.Must(w.via("d").Handover(w.ctx()))
		w.start("b")
		time.Sleep(5 * time.Second)
		for _, key := range keys {
			w.expectHeld(key, "v", "b")
		}
	})
}

func TestABatchThatCannotBeReplayedHoldsUpNoLaterOne(t *testing.T) {
	simulate(t, 4, 1, func(w *world) {
		keysOn := map[string][]string{}
		for k := range 100 {
			replicas, _ := w.replicasOf(fmt.Sprint(k))
			keysOn[replicas[0]] = append(keysOn[replicas[0]], fmt.Sprint(k))
			w.expect("a", One, fmt.Sprint(k), "") // opens the connections
		}
		// The log entries arrive after one delay, and the mutations would leave after two.
		const delay = 10 * time.Millisecond
		w.Network.SetFaults(simnet.Faults{MinDelay: delay, MaxDelay: delay})
		a := w.Node("a")
		for _, node := range []string{"d", "c"} {
			batch := []row.Mutation{w.put(keysOn[node][0], "v"), w.put(keysOn[node][1], "v")}
			go func() {
				_ = a.Do(func(ctx context.Context) error { return a.Coordinator.Batch(ctx, One, batch, true) })
			}()
			time.Sleep(time.Millisecond)
		}
		time.Sleep(delay)
		w.CutPower("a")
		w.Network.SetFaults(simnet.Faults{})
		w.Stop("d")
		w.start("a")
		time.Sleep(5 * DefaultWriteTimeout)
		w.expectHeld(keysOn["c"][0], "v", "c")
		w.start("d")
		w.Await("the first batch is replayed", func() bool { return w.held("d", keysOn["d"][0]) == "v" })
	})
}
