package coordinator

import (
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
)

// A group is a set of replicas of which a number must answer.
type group struct {
	members []ring.NodeID
	need    int
}

// A quorum is what a consistency level demands of one range: every one of its
// groups. There are several for EACH_QUORUM, and while the range moves, when
// the level must be met among the old replicas and among the new.
type quorum []group

// A locator returns a node's datacenter.
type locator func(ring.NodeID) string

// demand appends what level demands of one replica set, as seen from the datacenter localDC.
func (q quorum) demand(level Consistency, replicas []ring.NodeID, strategy ring.Strategy, localDC string, dcOf locator) quorum {
	switch {
	case level == LocalOne:
		return append(q, group{inDC(replicas, localDC, dcOf), 1})
	case level.isLocal():
		return append(q, group{inDC(replicas, localDC, dcOf), majority(strategy.In(localDC))})
	case level == EachQuorum && len(strategy.PerDC) > 0 && strategy.Total() > 0:
		for dc, copies := range strategy.PerDC {
			if copies > 0 {
				q = append(q, group{inDC(replicas, dc, dcOf), majority(copies)})
			}
		}
		return q
	case level == Any:
		return append(q, group{replicas, 1})
	case level <= Three:
		return append(q, group{replicas, int(level)})
	case level == All:
		return append(q, group{replicas, max(strategy.Total(), 1)})
	default:
		return append(q, group{replicas, majority(strategy.Total())})
	}
}

// demandJoint appends what level demands of the far side of a move. That side may
// have too few nodes for the level, as when a datacenter is being given up; the
// move must not make writes fail that succeed without it, so all of them then do.
func (q quorum) demandJoint(level Consistency, replicas []ring.NodeID, strategy ring.Strategy, localDC string, dcOf locator) quorum {
	first := len(q)
	q = q.demand(level, replicas, strategy, localDC, dcOf)
	for i := first; i < len(q); i++ {
		q[i].need = min(q[i].need, len(q[i].members))
	}
	return q
}

func majority(n int) int { return n/2 + 1 }

// inDC returns the nodes that stand in dc. It allocates only if some do not.
func inDC(nodes []ring.NodeID, dc string, dcOf locator) []ring.NodeID {
	elsewhere := func(id ring.NodeID) bool { return dcOf(id) != dc }
	if !slices.ContainsFunc(nodes, elsewhere) {
		return nodes
	}
	return slices.DeleteFunc(slices.Clone(nodes), elsewhere)
}

// count returns how many of the group's members satisfy counts.
func (g group) count(counts func(ring.NodeID) bool) int {
	n := 0
	for _, id := range g.members {
		if counts(id) {
			n++
		}
	}
	return n
}

// met reports whether the nodes that satisfy counts are enough.
func (q quorum) met(counts func(ring.NodeID) bool) bool {
	for _, g := range q {
		if g.count(counts) < g.need {
			return false
		}
	}
	return true
}

// MetBy implements paxos.Quorum.
func (q *quorum) MetBy(nodes []ring.NodeID) bool {
	return q.met(func(id ring.NodeID) bool { return slices.Contains(nodes, id) })
}

// progress returns the figures that errors report: those of the first group that
// the nodes satisfying counts leave short, or else of the first group.
func (q quorum) progress(counts func(ring.NodeID) bool) (have, need int) {
	for _, g := range q {
		if n := g.count(counts); n < g.need {
			return n, g.need
		}
	}
	return q[0].count(counts), q[0].need
}

// includes reports whether an answer from the node counts for anything.
func (q quorum) includes(id ring.NodeID) bool {
	return slices.ContainsFunc(q, func(g group) bool { return slices.Contains(g.members, id) })
}

// wants reports whether the node belongs to a group that counts leaves short.
func (q quorum) wants(id ring.NodeID, counts func(ring.NodeID) bool) bool {
	return slices.ContainsFunc(q, func(g group) bool {
		return slices.Contains(g.members, id) && g.count(counts) < g.need
	})
}
