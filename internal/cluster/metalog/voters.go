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

// joint reports whether the group is halfway through a change of several voters.
func (l *Log) joint() bool { return len(l.conf.GetVotersOutgoing()) > 0 }

// reconfigure has the leader take one step towards a Raft group that mirrors the metadata's
// members. It reports whether it took one.
func (l *Log) reconfigure() bool {
	status := l.node.BasicStatus()
	if last, _ := l.journal.raft.LastIndex(); status.RaftState != raft.StateLeader || last != l.applied || status.LeadTransferee != raft.None {
		return false
	}
	if l.joint() {
		return l.node.ProposeConfChange(new(raftpb.ConfChangeV2)) == nil // an empty change completes it
	}
	seats := map[ring.NodeID]seat{}
	l.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		node := ring.NodeID(id)
		seats[node] = seat{voter: !p.IsLearner, fit: node == l.self || l.cfg.Alive(node) && p.Match > 0 && p.Match+keptEntries >= l.applied}
	})
	change, nodes := nextChange(l.State(), seats, l.self)
	switch {
	case len(nodes) == 0:
		return false
	case slices.Contains(nodes, l.self):
		// The leader does not demote itself: its successor does.
		for _, id := range nodeIDs(l.conf.GetVoters()) {
			if seats[id].fit && !slices.Contains(nodes, id) {
				l.node.TransferLeader(uint64(id))
				break
			}
		}
		return true
	default:
		return l.node.ProposeConfChange(l.changeOf(change, nodes)) == nil
	}
}

// changeOf changes all the nodes at once if the feature level allows, and else the first. One by
// one, a group passes through two voters, and then neither may fail.
func (l *Log) changeOf(change raftpb.ConfChangeType, nodes []ring.NodeID) confChange {
	if len(nodes) == 1 || !l.State().Speaks(metadata.Level2) {
		return &raftpb.ConfChange{Type: &change, NodeId: new(uint64(nodes[0]))}
	}
	joint := &raftpb.ConfChangeV2{Transition: raftpb.ConfChangeTransitionJointExplicit.Enum()}
	for _, id := range nodes {
		joint.Changes = append(joint.Changes, &raftpb.ConfChangeSingle{Type: &change, NodeId: new(uint64(id))})
	}
	return joint
}

// nextChange returns a change to the Raft group and whom it is for: nobody if none is both needed and safe.
func nextChange(s *metadata.State, seats map[ring.NodeID]seat, leader ring.NodeID) (raftpb.ConfChangeType, []ring.NodeID) {
	for _, n := range s.Nodes {
		if _, seated := seats[n.ID]; !seated {
			return raftpb.ConfChangeAddLearnerNode, []ring.NodeID{n.ID}
		}
	}
	wanted := chooseVoters(s, seats, leader)
	if promoted := slices.DeleteFunc(slices.Clone(wanted), func(id ring.NodeID) bool { return seats[id].voter }); len(promoted) > 0 {
		return raftpb.ConfChangeAddNode, promoted
	}
	var demoted []ring.NodeID
	for id, seat := range seats {
		switch {
		case !seat.voter && s.Node(id) == nil:
			return raftpb.ConfChangeRemoveNode, []ring.NodeID{id}
		case seat.voter && !slices.Contains(wanted, id):
			demoted = append(demoted, id)
		}
	}
	if !isMajority(wanted, func(id ring.NodeID) bool { return seats[id].fit }) {
		return 0, nil
	}
	// Those who are down go first.
	rank := func(id ring.NodeID) []int { return []int{number(seats[id].fit), int(id)} }
	slices.SortFunc(demoted, func(a, b ring.NodeID) int { return slices.Compare(rank(a), rank(b)) })
	return raftpb.ConfChangeAddLearnerNode, demoted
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
