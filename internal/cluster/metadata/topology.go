package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// Topology is a change of membership or a step of a move. One field is set.
type Topology struct {
	// Register adds a joining node, and gives it the next id.
	Register *Node `json:"register,omitempty"`
	// Readdress records the addresses at which a member has come back.
	Readdress *Node `json:"readdress,omitempty"`
	// Decommission asks for a running node's data to be moved off it.
	Decommission ring.NodeID `json:"decommission,omitempty"`
	// Remove declares a node lost.
	Remove ring.NodeID `json:"remove,omitempty"`

	// Begin starts a move, Advance takes it to its next phase or ends it, and RollBack gives it up.
	Begin    *Plan `json:"begin,omitempty"`
	Advance  bool  `json:"advance,omitempty"`
	RollBack bool  `json:"roll_back,omitempty"`
}

func (s *State) changeTopology(t Topology) error {
	s.Nodes = slices.Clone(s.Nodes)
	switch {
	case t.Register != nil:
		return s.register(*t.Register)
	case t.Readdress != nil:
		return s.readdress(t.Readdress)
	case t.Decommission != 0:
		return s.decommission(t.Decommission)
	case t.Remove != 0:
		return s.remove(t.Remove)
	case t.Begin != nil:
		return s.begin(t.Begin)
	case s.Move == nil:
		return errors.New("no move is under way")
	case t.Advance:
		s.advance()
	case s.Move.Reversible():
		s.rollBack()
	default:
		return errors.New("reads have gone over to the new replicas: the move can only be finished")
	}
	return nil
}

// edit returns a copy of a member, put in its place, that may be changed.
func (s *State) edit(id ring.NodeID) *Node {
	i, _ := s.nodeIndex(id)
	n := *s.Nodes[i]
	s.Nodes[i] = &n
	return &n
}

func (s *State) member(id ring.NodeID) (*Node, error) {
	if n := s.Node(id); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("node %d is not a member of the cluster", id)
}

func (s *State) register(n Node) error {
	if twin := s.Host(n.HostID); twin != nil {
		return fmt.Errorf("host id %s belongs to %s", n.HostID, twin)
	}
	if n.Replaces != 0 {
		if err := s.markReplaced(&n); err != nil {
			return err
		}
	}
	if twin := s.find(func(m *Node) bool { return m.Address == n.Address && !m.Lost() }); twin != nil {
		return fmt.Errorf("%s has this address already: to take its place, start with --replace %s", twin, twin.HostID)
	}
	s.LastNode++
	n.ID = s.LastNode
	n.Status = Joining
	n.Tokens = nil
	s.Nodes = append(s.Nodes, &n)
	return nil
}

func (s *State) markReplaced(by *Node) error {
	old, err := s.member(by.Replaces)
	switch {
	case err != nil:
		return err
	case old.Status == Replaced:
		return fmt.Errorf("%s is being replaced already: start its replacement again, or give that up with `anillo removenode`", old)
	case old.Status != Normal:
		return fmt.Errorf("%s is %s and cannot be replaced: remove it with `anillo removenode`", old, old.Status)
	case old.DC != by.DC || old.Rack != by.Rack:
		return fmt.Errorf("the replacement of %s must stand where it did: start with --dc %s --rack %s", old, old.DC, old.Rack)
	}
	s.abandonMove()
	s.edit(old.ID).Status = Replaced
	return nil
}

func (s *State) readdress(n *Node) error {
	if _, err := s.member(n.ID); err != nil {
		return err
	}
	edited := s.edit(n.ID)
	edited.Address = n.Address
	edited.CQLAddress = n.CQLAddress
	return nil
}

func (s *State) decommission(id ring.NodeID) error {
	n, err := s.member(id)
	switch {
	case err != nil:
		return err
	case n.Status != Normal:
		return fmt.Errorf("%s is %s: only a normal node can be decommissioned", n, n.Status)
	}
	if err := s.checkRoomWithout(n); err != nil {
		return err
	}
	s.edit(id).Status = Leaving
	return nil
}

// checkRoomWithout returns an error if the nodes that stay could not hold every copy.
func (s *State) checkRoomWithout(leaving *Node) error {
	staying, stayingInDC := 0, 0
	for _, n := range s.Nodes {
		if n.Status == Normal && n != leaving {
			staying++
			if n.DC == leaving.DC {
				stayingInDC++
			}
		}
	}
	if staying == 0 {
		return fmt.Errorf("%s is the last node of the cluster", leaving)
	}
	for _, k := range s.Schema.Keyspaces() {
		strategy, _ := s.strategyOf(k)
		room := staying
		if len(strategy.PerDC) > 0 {
			room = stayingInDC
		}
		if copies := strategy.In(leaving.DC); copies > room && !strategy.Adaptive {
			return fmt.Errorf("keyspace %s keeps %d copies and only %d nodes would be left for them: lower its replication first",
				k.Name, copies, room)
		}
	}
	return nil
}

func (s *State) remove(id ring.NodeID) error {
	n, err := s.member(id)
	switch {
	case err != nil:
		return err
	case n.Lost():
		return fmt.Errorf("%s has been given up already: see `anillo status`", n)
	case s.find(func(m *Node) bool { return m != n && m.Status == Normal }) == nil && n.Status == Normal:
		return fmt.Errorf("%s is the last normal node of the cluster: replace it with `anillo serve --replace`", n)
	}
	s.abandonMove()
	// A join that can no longer be rolled back is finished first, and the node then removed like any other.
	if n.Status == Joining && len(s.Node(id).Tokens) == 0 {
		s.forget(id)
		if n.Replaces != 0 {
			s.edit(n.Replaces).Status = Normal
		}
		return nil
	}
	s.edit(id).Status = Removing
	return nil
}

// abandonMove comes before a node is declared lost. A move does not wait for lost nodes, so one
// that was planned with this node alive could hand it a range's only copy.
func (s *State) abandonMove() {
	if s.Move.Reversible() {
		s.rollBack()
	}
}

func (s *State) forget(id ring.NodeID) {
	s.Nodes = slices.DeleteFunc(s.Nodes, func(n *Node) bool { return n.ID == id })
}
