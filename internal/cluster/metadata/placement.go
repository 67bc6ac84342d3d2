package metadata

import (
	"fmt"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
)

// strategyOf returns the strategy that a keyspace asks for, or false if it is node-local.
func (s *State) strategyOf(k *schema.Keyspace) (ring.Strategy, bool) {
	r := k.Replication
	switch r.Class {
	case schema.SimpleReplication:
		return ring.Strategy{Factor: r.Factor}, true
	case schema.NetworkTopologyReplication:
		return ring.Strategy{PerDC: r.Datacenters}, true
	case schema.AdaptiveReplication:
		return ring.Strategy{Factor: schema.AdaptiveFactor, Adaptive: true, Home: s.Home}, true
	default:
		return ring.Strategy{}, false
	}
}

// wanted returns the schema's strategy for each keyspace whose data lies otherwise.
func (s *State) wanted() map[string]ring.Strategy {
	wanted := map[string]ring.Strategy{}
	for name, current := range s.Strategies {
		if strategy, _ := s.strategyOf(s.Schema.Keyspace(name)); !strategy.Equal(current) {
			wanted[name] = strategy
		}
	}
	return wanted
}

// followSchema places the keyspaces that c creates and forgets those that it drops.
func (s *State) followSchema(c *schema.Change) {
	if len(c.DropKeyspaces)+len(c.Keyspaces) == 0 {
		return
	}
	s.Strategies = cloneMap(s.Strategies)
	s.placements = cloneMap(s.placements)
	for _, name := range c.DropKeyspaces {
		delete(s.Strategies, name)
		delete(s.placements, name)
		if s.Move != nil {
			move := *s.Move
			move.Strategies = cloneMap(move.Strategies)
			delete(move.Strategies, name)
			s.Move = &move
		}
	}
	s.followReplication(c.Keyspaces)
}

// followReplication places new keyspaces. A change of replication is left to a move, unless it moves nothing.
func (s *State) followReplication(keyspaces []*schema.Keyspace) {
	s.Strategies = cloneMap(s.Strategies)
	s.placements = cloneMap(s.placements)
	for _, k := range keyspaces {
		strategy, replicated := s.strategyOf(k)
		if current, exists := s.Strategies[k.Name]; !replicated || exists && !s.swappable(current, strategy) {
			continue
		}
		s.Strategies[k.Name] = strategy
		s.placements[k.Name] = s.place(k.Name, s.targetRing())
	}
}

// swappable reports whether a keyspace can go from one strategy to another in one step.
func (s *State) swappable(from, to ring.Strategy) bool {
	return s.Move == nil &&
		!ring.PlaceJoint(ring.Layout{Ring: s.Ring, Strategy: from}, ring.Layout{Ring: s.Ring, Strategy: to}).Moving()
}

// placeAll works out the ring and all placements. Keyspaces that lie alike share one.
func (s *State) placeAll() {
	s.Ring = s.ringOf(func(n *Node) bool { return n.InRing() && (!s.Move.joint() || n.ID != s.Move.Joining) })
	s.placements = make(map[string]*ring.Placement, len(s.Strategies))
	target, shared := s.targetRing(), map[string]*ring.Placement{}
	for name, strategy := range s.Strategies {
		key := fmt.Sprint(strategy, s.targetStrategy(name))
		if shared[key] == nil {
			shared[key] = s.place(name, target)
		}
		s.placements[name] = shared[key]
	}
}

func (s *State) place(keyspace string, target *ring.Ring) *ring.Placement {
	from := ring.Layout{Ring: s.Ring, Strategy: s.Strategies[keyspace]}
	to := ring.Layout{Ring: target, Strategy: s.targetStrategy(keyspace)}
	switch {
	case !s.Move.joint():
		return ring.Place(from)
	case s.Move.Phase < ReadNew:
		return ring.PlaceJoint(from, to)
	default:
		return ring.PlaceJoint(to, from)
	}
}

// targetRing returns the ring as it will be after the move.
func (s *State) targetRing() *ring.Ring {
	if !s.Move.joint() {
		return s.Ring
	}
	return s.ringOf(func(n *Node) bool { return n.ID == s.Move.Joining || n.InRing() && n.ID != s.Move.Leaving })
}

// targetStrategy returns a keyspace's strategy as it will be after the move.
func (s *State) targetStrategy(keyspace string) ring.Strategy {
	if s.Move.joint() {
		if strategy, changes := s.Move.Strategies[keyspace]; changes {
			return strategy
		}
	}
	return s.Strategies[keyspace]
}

func (s *State) ringOf(include func(*Node) bool) *ring.Ring {
	var members []ring.Member
	for _, n := range s.Nodes {
		if include(n) {
			members = append(members, n.Member())
		}
	}
	return ring.New(members)
}
