package simulation_test

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/simulation"
)

// countedBudget has even the storm's small requests draw on one pool for clients, and one for peers.
var countedBudget = budget.Limits{Large: 64 << 20, PeerLarge: 64 << 20}

// squeezeMemory leaves a node's requests, or its work for peers, a few KiB for moments at a time.
// They are then short of memory at any step, wait, run again or are refused.
func (s *storm) squeezeMemory(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		share, whose := &n.Coordinator.Budget().Clients, "clients"
		if oneIn(rng, 3) {
			share, whose = &n.Coordinator.Budget().Peers, "peers"
		}
		defer s.disturb(&disturbance{what: n.Name + " is short of memory for " + whose})()
		for end := time.Now().Add(s.faultLength(rng)); time.Now().Before(end) && s.raging.Err() == nil; {
			hold := share.Hold(share.Largest() - rng.IntN(8<<10))
			s.pause(below(rng, 3*time.Second))
			hold.Release()
			s.pause(below(rng, 100*time.Millisecond))
		}
	})
}

// checkMemory requires that requests which have ended, in whatever way, have given back their memory.
func (s *storm) checkMemory() {
	inUse := func(p budget.Stats) bool { return p.Used != 0 || p.Waiting != 0 }
	for _, n := range s.Nodes() {
		pools := n.Coordinator.Budget().Stats
		for end := time.Now().Add(recoveryTime); slices.ContainsFunc(pools(), inUse); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(end) {
				s.T.Errorf("%s's requests still hold memory: %+v", n.Name, pools())
				break
			}
		}
	}
}
