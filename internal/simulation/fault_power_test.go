package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/simulation"
)

// restart takes one node down for a while.
func (s *storm) restart(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) { s.outage(rng, []*simulation.Node{n}, notThrough(n)) }, powerOf)
}

// muteAndCrash loses what a node sends to one peer, and cuts its power before it can notice.
func (s *storm) muteAndCrash(rng *rand.Rand) {
	const longestMute = coordinator.DefaultWriteTimeout
	s.with(func() {
		s.withNode(rng, func(n *simulation.Node) {
			peer := oneOf(rng, s.Nodes()...)
			what := fmt.Sprintf("%s is not heard by %s, and crashes", n.Name, peer.Name)
			defer s.disturb(&disturbance{what: what, notice: longestMute + detectionTime, spares: notThrough(n)})()
			s.Network.Cut(n.Name, peer.Name)
			time.Sleep(below(rng, longestMute))
			s.cutPower(n.Name)
			s.Network.Heal()
			s.startAgain(n)
		}, powerOf)
	}, theLinks)
}

// blackout takes down, at one moment, every node that no other fault holds.
func (s *storm) blackout(rng *rand.Rand) {
	victims, release := s.claimPower(s.Nodes())
	defer release()
	s.outage(rng, victims, nil)
}

// stopRack takes down a rack, which has one copy of everything.
func (s *storm) stopRack(rng *rand.Rand) {
	rack := oneOf(rng, racks...)
	victims, release := s.claimPower(slices.DeleteFunc(s.Nodes(), func(n *simulation.Node) bool { return n.Cluster.Node().Rack != rack }))
	defer release()
	s.outage(rng, victims, notThrough(victims...))
}

// claimPower returns those of some nodes whose power it could claim.
func (s *storm) claimPower(nodes []*simulation.Node) (claimed []*simulation.Node, release func()) {
	var releases []func()
	for _, n := range nodes {
		release, ok := s.claims.try(powerOf(n))
		if !ok {
			continue
		}
		releases = append(releases, release)
		if s.Node(n.Name) == n {
			claimed = append(claimed, n)
		}
	}
	return claimed, func() {
		for _, release := range releases {
			release()
		}
	}
}

func (s *storm) outage(rng *rand.Rand, victims []*simulation.Node, spares func(request) bool) {
	if len(victims) == 0 {
		return
	}
	defer s.disturb(&disturbance{what: fmt.Sprintf("%v are down", namesOf(victims)), notice: detectionTime, spares: spares})()
	stop := oneOf(rng, s.cutPower, s.cutPower, s.cutPower, s.Stop)
	together(victims, func(n *simulation.Node) { stop(n.Name) })
	s.linger(rng)
	together(victims, s.startAgain)
}

func together(nodes []*simulation.Node, f func(*simulation.Node)) {
	var all sync.WaitGroup
	for _, n := range nodes {
		all.Go(func() { f(n) })
	}
	all.Wait()
}

// startAgain starts a node that has lost nothing. Only one that has been decommissioned may refuse.
func (s *storm) startAgain(n *simulation.Node) {
	if err := s.Start(n.Name); err != nil && n.Cluster.Node().Status != metadata.Leaving {
		s.T.Errorf("restarting %s: %v", n.Name, err)
	}
}

// reboot cuts a node's power and starts it at once. Its peers may need as long to notice as with any crash.
func (s *storm) reboot(n *simulation.Node) {
	defer s.disturb(&disturbance{what: n.Name + " reboots", notice: detectionTime, spares: notThrough(n)})()
	s.cutPower(n.Name)
	s.startAgain(n)
}
