package metadata

import (
	"slices"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/schema"
)

type failer interface{ Fatal(...any) }

func apply(t failer, s *State, c Change) *State {
	next, err := s.Apply(&Proposal{ID: s.Epoch, Base: s.Epoch, Change: c})
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func step(t failer, s *State, topology Topology) *State {
	return apply(t, s, Change{Topology: topology})
}

func replicate(t failer, s *State, copies int) *State {
	keyspace := &schema.Keyspace{Name: "ks", Replication: schema.Replication{Factor: copies}}
	return apply(t, s, Change{Schema: []schema.Change{{Keyspaces: []*schema.Keyspace{keyspace}}}})
}

func everyone(ring.NodeID) bool { return true }

func register(t failer, s *State, replaces ring.NodeID) *State {
	id := byte(s.LastNode + 1)
	return step(t, s, Topology{Register: &Node{HostID: uuid.UUID{id}, Address: string(rune('a' + id)), Replaces: replaces}})
}

// begin starts the next move. Node n gets the one token 100n, or that of the node it replaces.
func begin(t failer, s *State) *State {
	plan := s.NextMove(everyone)
	if plan.Tokens = []int64{100 * int64(plan.Joining)}; plan.Leaving != 0 {
		plan.Tokens = s.Node(plan.Leaving).Tokens
	}
	return step(t, s, Topology{Begin: plan})
}

func finish(t failer, s *State) *State {
	for s.Move != nil {
		s = step(t, s, Topology{Advance: true})
	}
	return s
}

func clusterOf(t failer, nodes, copies int) *State {
	s := Found(uuid.UUID{9}, Node{HostID: uuid.UUID{1}, Tokens: []int64{100}})
	for len(s.Nodes) < nodes {
		s = finish(t, begin(t, register(t, s, 0)))
	}
	return replicate(t, s, copies)
}

// quorums returns every majority of nodes.
func quorums(nodes []ring.NodeID) (all [][]ring.NodeID) {
	for mask := range 1 << len(nodes) {
		chosen := filter(nodes, func(id ring.NodeID) bool { return mask>>slices.Index(nodes, id)&1 == 1 })
		if len(chosen) == len(nodes)/2+1 {
			all = append(all, chosen)
		}
	}
	return all
}

func meet(a, b []ring.NodeID) bool {
	return slices.ContainsFunc(a, func(id ring.NodeID) bool { return slices.Contains(b, id) })
}

// Whichever quorum took a write before a move, and whoever is down, every quorum after it has the
// write: or else the move waits.
func TestTransfersKeepQuorumWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(2, 7).Draw(t, "nodes")
		s := clusterOf(t, nodes, rapid.IntRange(1, nodes).Draw(t, "copies"))
		s = replicate(t, s, rapid.IntRange(1, nodes-1).Draw(t, "new copies"))
		subject := ring.NodeID(rapid.IntRange(1, nodes).Draw(t, "subject"))
		down := rapid.SliceOfN(rapid.Uint32Range(1, 7), 0, 2).Draw(t, "down")
		switch kind := rapid.SampledFrom([]string{"join", "leave", "remove", "replace", "replicate"}).Draw(t, "kind"); {
		case kind == "join":
			s = register(t, s, 0)
		case kind == "leave":
			s = step(t, s, Topology{Decommission: subject})
		case kind == "remove" && s.Strategies["ks"].Factor > 1:
			s = step(t, s, Topology{Remove: subject})
		case kind == "replace" && s.Strategies["ks"].Factor > 1:
			s = register(t, s, subject)
		case s.Steady():
			return
		}
		s = step(t, begin(t, s), Topology{Advance: true})

		transfers, done := map[ring.NodeID][]Transfer{}, map[ring.NodeID]bool{}
		alive := func(id ring.NodeID) bool { return !slices.Contains(down, uint32(id)) && !s.Node(id).Lost() }
		for _, n := range s.Nodes {
			if mine, err := s.Transfers(n.ID, alive); alive(n.ID) && err == nil {
				transfers[n.ID], done[n.ID] = mine, true
			}
		}
		if !s.Covered(func(id ring.NodeID) bool { return done[id] }) {
			if len(down) == 0 {
				t.Fatal("the move waits though no node that it needs is down")
			}
			return
		}
		for _, r := range s.moving() {
			for _, wrote := range quorums(r.Read) {
				holders := filter(r.Joint, func(id ring.NodeID) bool {
					return slices.Contains(wrote, id) || slices.ContainsFunc(transfers[id], func(tr Transfer) bool {
						return tr.Range.Contains(r.Range.End) && meet(tr.From, wrote)
					})
				})
				for _, read := range quorums(r.Joint) {
					if !meet(read, holders) {
						t.Fatalf("%v: written to %v and then held by %v, which a read of %v misses", *r, wrote, holders, read)
					}
				}
			}
		}
	})
}

// A node one phase behind is served, so no request fails in a healthy move. And any two epochs that
// some replica serves together read what the other writes.
func TestPhasesOverlap(t *testing.T) {
	states := []*State{register(t, clusterOf(t, 2, 1), 0)}
	for s := begin(t, states[0]); s.Move != nil; s = step(t, s, Topology{Advance: true}) {
		states = append(states, s)
	}
	const movingToken = 250
	for i := 1; i < len(states); i++ {
		if !states[i].Admits(states[i-1].Epoch) {
			t.Errorf("%s refuses the phase before", states[i].Move.Phase)
		}
		// While nodes enter phase i, replicas are known only to have reached the one before.
		for _, reader := range states[:i+1] {
			for _, writer := range states[:i+1] {
				if states[i-1].Admits(reader.Epoch) && states[i-1].Admits(writer.Epoch) &&
					!meet(reader.Placement("ks").For(movingToken).Read, writer.Placement("ks").For(movingToken).Write) {
					t.Errorf("in phase %d a read of epoch %d misses a write of epoch %d", i, reader.Epoch, writer.Epoch)
				}
			}
		}
	}
}

// A move does not wait for a lost node, so it must never take a range from a live node for its sake.
func TestNoRangePassesFromALiveNodeToALostOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := clusterOf(t, 5, 3)
		for range 25 {
			subject := rapid.SampledFrom(s.Nodes).Draw(t, "subject").ID
			var topology Topology
			switch rapid.IntRange(0, 6).Draw(t, "action") {
			case 0:
				s = replicate(t, s, rapid.IntRange(1, 3).Draw(t, "copies"))
			case 1:
				topology.Decommission = subject
			case 2:
				topology.Remove = subject
			case 3:
				topology.Register = &Node{HostID: uuid.UUID{byte(s.LastNode + 1)}, Address: string(rune('A' + s.LastNode)), Replaces: subject}
			default:
				if topology.Advance = true; s.NextMove(func(id ring.NodeID) bool { return id != subject }) != nil {
					s = begin(t, s)
				}
			}
			if next, err := s.Apply(&Proposal{Base: s.Epoch, Change: Change{Topology: topology}}); err == nil {
				s = next
			}
			if !s.Move.Reversible() {
				continue
			}
			for _, r := range s.moving() {
				liveNodeLoses := slices.ContainsFunc(r.Read, func(id ring.NodeID) bool { return !s.Node(id).Lost() && !slices.Contains(r.Joint, id) })
				if liveNodeLoses && slices.ContainsFunc(r.Joint, func(id ring.NodeID) bool { return s.Node(id).Lost() }) {
					t.Fatalf("%v, in %+v", *r, *s.Move)
				}
			}
		}
	})
}

func TestReplicationThatMovesNothingTakesEffectAtOnce(t *testing.T) {
	if s := replicate(t, clusterOf(t, 1, 1), 3); !s.Steady() || s.Placement("ks").Strategy.Factor != 3 {
		t.Errorf("one node has %+v", s.Placement("ks").Strategy)
	}
	s := replicate(t, clusterOf(t, 3, 1), 3)
	if s.Steady() || s.Placement("ks").Strategy.Factor != 1 {
		t.Errorf("before their move three nodes have %+v", s.Placement("ks").Strategy)
	}
	// A second change during the move waits its turn.
	s = finish(t, replicate(t, begin(t, s), 2))
	if s.Steady() || s.Placement("ks").Strategy.Factor != 3 {
		t.Errorf("after one move they have %+v", s.Placement("ks").Strategy)
	}
	if s = finish(t, begin(t, s)); !s.Steady() || len(s.Placement("ks").For(0).Read) != 2 {
		t.Errorf("after both they have %+v", s.Placement("ks").Strategy)
	}
}

func TestLosingAJoiningNodeInEachPhase(t *testing.T) {
	for _, replaces := range []ring.NodeID{0, 2} {
		for s := begin(t, register(t, clusterOf(t, 3, 2), replaces)); s.Move != nil; s = step(t, s, Topology{Advance: true}) {
			after := finish(t, step(t, s, Topology{Remove: 4}))
			for !after.Steady() {
				after = finish(t, begin(t, after))
			}
			want := 3
			if replaces != 0 && !s.Move.Reversible() {
				want = 2
			}
			if len(after.Nodes) != want || len(after.Ring.Members()) != want || after.Node(4) != nil {
				t.Errorf("replacing %d, lost while %s: left with %v", replaces, s.Move.Phase, after.Nodes)
			}
		}
	}
}
