package metalog

import (
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// Roles is who leads and who votes, as far as this node knows.
type Roles struct {
	// Leader is 0 if there is none.
	Leader ring.NodeID
	Voters []ring.NodeID
	// Outgoing holds the earlier voters while several change at once. A majority of each is needed then.
	Outgoing []ring.NodeID
}

// Votes reports whether a node's vote counts.
func (r Roles) Votes(id ring.NodeID) bool {
	return slices.Contains(r.Voters, id) || slices.Contains(r.Outgoing, id)
}

// Quorate reports whether the nodes that are up can decide.
func (r Roles) Quorate(up func(ring.NodeID) bool) bool {
	return isMajority(r.Voters, up) && (len(r.Outgoing) == 0 || isMajority(r.Outgoing, up))
}

func isMajority(voters []ring.NodeID, counts func(ring.NodeID) bool) bool {
	counted := 0
	for _, id := range voters {
		counted += number(counts(id))
	}
	return counted > len(voters)/2
}

func (l *Log) publishRoles() {
	roles := Roles{
		Leader:   ring.NodeID(l.node.BasicStatus().Lead),
		Voters:   nodeIDs(l.conf.GetVoters()),
		Outgoing: nodeIDs(l.conf.GetVotersOutgoing()),
	}
	if old := l.Roles(); old.Leader != roles.Leader || !slices.Equal(old.Voters, roles.Voters) || !slices.Equal(old.Outgoing, roles.Outgoing) {
		l.roles.Store(&roles)
		l.cfg.Changed()
	}
}

func nodeIDs(raftIDs []uint64) (ids []ring.NodeID) {
	for _, id := range raftIDs {
		ids = append(ids, ring.NodeID(id))
	}
	return ids
}
