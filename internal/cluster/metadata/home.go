package metadata

import (
	"fmt"
	"maps"
	"slices"
)

// largestDC returns the datacenter with the most nodes in the ring, and of equals the oldest.
func (s *State) largestDC() string {
	sizes := map[string]int{}
	for _, n := range s.Nodes {
		if n.InRing() {
			sizes[n.DC]++
		}
	}
	return slices.MaxFunc(s.Nodes, func(a, b *Node) int { return sizes[a.DC] - sizes[b.DC] }).DC
}

func (s *State) changeHome(dc string) error {
	known := map[string]bool{}
	for _, n := range s.Nodes {
		known[n.DC] = true
	}
	if !known[dc] {
		return fmt.Errorf("no node is in datacenter %q: the cluster has %q", dc, slices.Sorted(maps.Keys(known)))
	}
	s.setHome(dc)
	return nil
}

// setHome asks for adaptive keyspaces to lie in a datacenter. A move takes them there.
func (s *State) setHome(dc string) {
	s.Home = dc
	s.followReplication(s.Schema.Keyspaces())
}
