package metadata

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// Transfer is a range of a keyspace that a node must copy from each of some others.
type Transfer struct {
	Keyspace string
	Range    ring.Range
	From     []ring.NodeID
}

// moving yields each range that changes hands, with its keyspace.
func (s *State) moving() iter.Seq2[string, *ring.Replicas] {
	return func(yield func(string, *ring.Replicas) bool) {
		for _, name := range slices.Sorted(maps.Keys(s.placements)) {
			ranges := s.placements[name].Ranges()
			for i := range ranges {
				if ranges[i].Joint != nil && !yield(name, &ranges[i]) {
					return
				}
			}
		}
	}
}

// Transfers returns what node self must copy in the [Stream] phase, so that whatever a quorum of a
// range's old replicas had, a quorum of the new has. It fails if too few sources are alive for that.
func (s *State) Transfers(self ring.NodeID, alive func(ring.NodeID) bool) ([]Transfer, error) {
	usable := func(id ring.NodeID) bool { return alive(id) && !s.Node(id).Lost() }
	var transfers []Transfer
	for keyspace, r := range s.moving() {
		from, ok := s.sources(keyspace, r, self, usable)
		if !ok {
			return nil, fmt.Errorf("too few of nodes %v, which hold range %s of keyspace %s, are up", r.Read, r.Range, keyspace)
		}
		last := len(transfers) - 1
		switch {
		case len(from) == 0:
		case last >= 0 && transfers[last].Keyspace == keyspace && transfers[last].Range.End == r.Range.Start &&
			slices.Equal(transfers[last].From, from):
			transfers[last].Range.End = r.Range.End
		default:
			transfers = append(transfers, Transfer{keyspace, r.Range, from})
		}
	}
	return transfers, nil
}

func (s *State) sources(keyspace string, r *ring.Replicas, self ring.NodeID, usable func(ring.NodeID) bool) ([]ring.NodeID, bool) {
	gaining, losing := r.Pending(), filter(r.Read, func(id ring.NodeID) bool { return !slices.Contains(r.Joint, id) })
	switch {
	case !slices.Contains(r.Joint, self):
		return nil, true
	case !slices.Contains(gaining, self) && len(losing) <= 1 && len(losing) <= len(gaining):
		// Those who come make up for the one who goes. Otherwise those who stay must, too.
		return nil, true
	case len(gaining) == 1 && len(losing) == 1 && usable(losing[0]):
		// An exact copy of the one who goes leaves every quorum as it was.
		return losing, true
	}
	from := filter(r.Read, func(id ring.NodeID) bool { return id != self && usable(id) })
	return from, s.meetsEveryQuorum(keyspace, r.Read, usable)
}

// Heirs returns the nodes that are gaining a range, if the given one is losing it.
func (s *State) Heirs(r *ring.Replicas, of ring.NodeID) []ring.NodeID {
	if r.Joint == nil {
		return nil
	}
	before, after := r.Read, r.Joint
	if s.Move.Phase >= ReadNew {
		before, after = after, before
	}
	if slices.Contains(after, of) {
		return nil
	}
	return filter(after, func(id ring.NodeID) bool { return !slices.Contains(before, id) })
}

// Covered reports whether the nodes that have done their part of a phase include one from every
// quorum, old or new, of every moving range. The rest can then be left behind: any request of
// theirs that would do harm needs a replica that refuses it.
func (s *State) Covered(done func(ring.NodeID) bool) bool {
	for keyspace, r := range s.moving() {
		if !s.meetsEveryQuorum(keyspace, r.Read, done) || !s.meetsEveryQuorum(keyspace, r.Joint, done) {
			return false
		}
		if s.Move.Phase != Stream {
			continue
		}
		for _, id := range r.Joint {
			if from, _ := s.sources(keyspace, r, id, func(ring.NodeID) bool { return true }); len(from) > 0 && !done(id) && !s.Node(id).Lost() {
				return false
			}
		}
	}
	return true
}

// meetsEveryQuorum reports whether no quorum of replicas, in one datacenter or in all, can be made
// of nodes that are not chosen. If lost nodes make that impossible, all the others will do.
func (s *State) meetsEveryQuorum(keyspace string, replicas []ring.NodeID, chosen func(ring.NodeID) bool) bool {
	meets := func(group []ring.NodeID) bool {
		absent := filter(group, func(id ring.NodeID) bool { return !chosen(id) })
		return len(absent) <= len(group)/2 || !slices.ContainsFunc(absent, func(id ring.NodeID) bool { return !s.Node(id).Lost() })
	}
	if len(s.Strategies[keyspace].PerDC) > 0 {
		for _, id := range replicas {
			if !meets(filter(replicas, func(other ring.NodeID) bool { return s.Node(other).DC == s.Node(id).DC })) {
				return false
			}
		}
	}
	return meets(replicas)
}

func filter(ids []ring.NodeID, keep func(ring.NodeID) bool) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(ids), func(id ring.NodeID) bool { return !keep(id) })
}
