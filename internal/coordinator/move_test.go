package coordinator_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/schema"
)

// expectPlacement requires each key to be on its replicas and nowhere else.
func (w *world) expectPlacement(keys int) {
	w.T.Helper()
	w.Settle()
	for i := range keys {
		replicas, others := w.replicasOf(fmt.Sprint(i))
		w.expectHeld(fmt.Sprint(i), long, replicas...)
		w.expectHeld(fmt.Sprint(i), "", others...)
	}
}

func TestDataFollowsTheRing(t *testing.T) {
	const keys = 300
	simulate(t, 1, 1, func(w *world) {
		w.fill(keys)
		w.Grow("east", "b", "c")
		w.expectPlacement(keys)
		w.Must(w.Replicate(schema.Replication{Factor: 3}))
		w.expectPlacement(keys)
		w.Grow("east", "d", "e")
		w.expectPlacement(keys)
		w.Must(w.Node("a").Cluster.Decommission(w.ctx()))
		w.expectPlacement(keys)

		lost := w.Node("b").Cluster.Self()
		w.Retire("b")
		w.Settle()
		w.Must(w.Node("c").Cluster.Remove(w.ctx(), lost))
		w.expectPlacement(keys)
		w.Must(w.Replicate(schema.Replication{Factor: 2}))
		w.expectPlacement(keys)
	})
}

func TestLoweringReplicationKeepsWhatOnlyTheLeaversHad(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		replicas, _ := w.replicasOf("k")
		w.plant(w.put("k", "v"), replicas[1:]...)
		w.Must(w.Replicate(schema.Replication{Factor: 1}))
		w.Settle()
		w.expectHeld("k", "v", replicas[0])
	})
}

func TestAWriteThatAMoveOvertakesIsRoutedAgain(t *testing.T) {
	simulate(t, 3, 1, func(w *world) {
		replicas, others := w.replicasOf("k")
		w.expect(others[0], One, "k", "") // opens the connection
		w.Network.SetFaults(simnet.Faults{MinDelay: 20 * time.Second, MaxDelay: 20 * time.Second})
		outcome := make(chan error)
		go func() { outcome <- w.write(others[0], One, w.put("k", "v")) }()
		synctest.Wait()
		w.Network.SetFaults(simnet.Faults{})
		w.Must(w.Replicate(schema.Replication{Factor: 3}))
		w.Settle()
		w.expectHeld("k", "", replicas...)
		w.Must(<-outcome)
		w.expectHeld("k", "v", others[0])
	}, func(c *Config) { c.WriteTimeout = time.Minute })
}

func TestALeavingNodeHandsOverItsHints(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		replicas, others := w.replicasOf("k")
		w.stop(replicas[0])
		w.Must(w.write(others[0], Quorum, w.put("k", "v")))
		w.Must(w.via(others[0]).Handover(w.ctx()))
		w.CutPower(others[0])
		w.start(replicas[0])
		w.Await("the hint arrives", func() bool { return w.held(replicas[0], "k") == "v" })
	})
}
