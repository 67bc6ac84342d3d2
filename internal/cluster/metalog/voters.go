package metalog

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

const maxVoters = 5

// seat is a node's standing in the Raft group.
type seat struct {
	voter bool
	// fit means up, and abreast of the log.
	fit bool
}

// reconfigure has the leader take one step towards a Raft group that mirrors the metadata's
// members. It reports whether it took one.
func (l *Log) reconfigure() bool {
	status := l.node.BasicStatus()
	if last, _ := l.journal.raft.LastIndex(); status.RaftState != raft.StateLeader || last != l.applied || status.LeadTransferee != raft.None {
		return false
	}
	seats := map[ring.NodeID]seat{}
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		node := ring.NodeID(id)
		seats[node] = seat{voter: !p.IsLearner, fit: node == l.self || l.cfg.Alive(node) && p.Match > 0 && p.Match+keptEntries >= l.applied}
	})
	change, node, ok := nextChange(l.State(), seats, l.self)
	switch id := uint64(node); {
	case !ok:
		return false
	case node == l.self:
		// The leader does not demote itself: its successor does.
		for _, id := range l.conf.GetVoters() {
			if successor := ring.NodeID(id); successor != l.self && seats[successor].fit {
				l.node.TransferLeader(id)
				break
			}
		}
		return true
	default:
		return l.node.ProposeConfChange(&raftpb.ConfChange{Type: &change, NodeId: &id}) == nil
	}
}

// nextChange returns one change to the Raft group, or false if none is both needed and safe.
func nextChange(s *metadata.State, seats map[ring.NodeID]seat, leader ring.NodeID) (raftpb.ConfChangeType, ring.NodeID, bool) {
	for _, n := range s.Nodes {
		if _, seated := seats[n.ID]; !seated {
			return raftpb.ConfChangeAddLearnerNode, n.ID, true
		}
	}
	wanted := chooseVoters(s, seats, leader)
	for _, id := range wanted {
		if !seats[id].voter {
			return raftpb.ConfChangeAddNode, id, true
		}
	}
	var unwanted []ring.NodeID
	for id, seat := range seats {
		switch {
		case !seat.voter && s.Node(id) == nil:
			return raftpb.ConfChangeRemoveNode, id, true
		case seat.voter && !slices.Contains(wanted, id) && majorityFitWithout(seats, id):
			unwanted = append(unwanted, id)
		}
	}
	if len(wanted) == 0 || len(unwanted) == 0 {
		return 0, 0, false
	}
	// Those who are down go first, and the leader last.
	rank := func(id ring.NodeID) []int { return []int{number(seats[id].fit), number(id == leader), int(id)} }
	return raftpb.ConfChangeAddLearnerNode, slices.MinFunc(unwanted, func(a, b ring.NodeID) int { return slices.Compare(rank(a), rank(b)) }), true
}

func majorityFitWithout(seats map[ring.NodeID]seat, leaving ring.NodeID) bool {
	voters, fit := 0, 0
	for id, seat := range seats {
		if seat.voter && id != leaving {
			voters, fit = voters+1, fit+number(seat.fit)
		}
	}
	return fit > voters/2
}

// chooseVoters picks one, three or five normal nodes, spread over datacenters and then racks. Those
// who vote already are preferred, even while down, so that a restart changes nothing.
func chooseVoters(s *metadata.State, seats map[ring.NodeID]seat, leader ring.NodeID) []ring.NodeID {
	candidates := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *metadata.Node) bool {
		return n.Status != metadata.Normal || seats[n.ID] == seat{}
	})
	count := min(len(candidates), maxVoters)
	if count > 0 && count%2 == 0 {
		count--
	}
	var chosen []ring.NodeID
	inDC, inRack := map[string]int{}, map[[2]string]int{}
	rank := func(n *metadata.Node) []int {
		return []int{inDC[n.DC], inRack[[2]string{n.DC, n.Rack}], number(!seats[n.ID].voter), number(n.ID != leader), number(!seats[n.ID].fit)}
	}
	for range count {
		best := slices.MinFunc(candidates, func(a, b *metadata.Node) int { return slices.Compare(rank(a), rank(b)) })
		candidates = slices.DeleteFunc(candidates, func(n *metadata.Node) bool { return n == best })
		chosen = append(chosen, best.ID)
		inDC[best.DC]++
		inRack[[2]string{best.DC, best.Rack}]++
	}
	return chosen
}

func number(b bool) int {
	if b {
		return 1
	}
	return 0
}
