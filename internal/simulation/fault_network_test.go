package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/simulation"
)

// garble drops, repeats and delays messages, and misleads the failure detectors.
func (s *storm) garble(rng *rand.Rand) {
	s.with(func() {
		weather := simnet.Faults{
			Drop: rng.Float64() * rng.Float64() / 5, Duplicate: rng.Float64() / 10, Misjudge: rng.Float64() / 50,
			MaxDelay: time.Millisecond << rng.IntN(9),
		}
		defer s.disturb(&disturbance{what: fmt.Sprintf("the network has %+v", weather), lossy: true})()
		s.Network.SetFaults(weather)
		s.linger(rng)
		s.Network.SetFaults(soundNetwork)
	}, theWeather)
}

type direction string

const (
	outward  direction = "to"
	inward   direction = "from"
	bothWays direction = "to and from"
)

// cut severs the links between two groups of nodes, for the length of a fault.
func (s *storm) cut(rng *rand.Rand, these, those []*simulation.Node, spares func(request) bool) {
	way := oneOf(rng, outward, inward, bothWays, bothWays)
	what := fmt.Sprintf("the links of %v %s %v are cut", namesOf(these), way, namesOf(those))
	defer s.disturb(&disturbance{what: what, notice: detectionTime, spares: spares})()
	for _, near := range these {
		for _, far := range those {
			if way != inward {
				s.Network.Cut(near.Name, far.Name)
			}
			if way != outward {
				s.Network.Cut(far.Name, near.Name)
			}
		}
	}
	s.linger(rng)
	s.Network.Heal()
}

func namesOf(nodes []*simulation.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func (s *storm) shuffledNodes(rng *rand.Rand) []*simulation.Node {
	nodes := s.Nodes()
	rng.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}

// isolate cuts one node off from all the others, or from all but one.
func (s *storm) isolate(rng *rand.Rand) {
	s.with(func() {
		nodes := s.shuffledNodes(rng)
		if len(nodes) < 2 {
			return
		}
		others := nodes[1:]
		if len(others) > 1 && oneIn(rng, 4) {
			others = others[1:]
		}
		s.cut(rng, nodes[:1], others, notThrough(nodes[0]))
	}, theLinks)
}

// cutLink parts two nodes that both reach the rest, which must cost no request.
func (s *storm) cutLink(rng *rand.Rand) {
	s.with(func() {
		if nodes := s.shuffledNodes(rng); len(nodes) > 2 {
			s.cut(rng, nodes[:1], nodes[1:2], everyRequest)
		}
	}, theLinks)
}

// cutDatacenter spares the requests at LOCAL levels, on both sides.
func (s *storm) cutDatacenter(rng *rand.Rand) {
	s.with(func() {
		in := func(dc string) []*simulation.Node {
			return slices.DeleteFunc(s.Nodes(), func(n *simulation.Node) bool { return dcOf(n) != dc })
		}
		s.cut(rng, in(east), in(west), func(r request) bool { return r.local })
	}, theLinks)
}
