package ring

import (
	"maps"
	"slices"
)

// Strategy says how many copies of a keyspace there are, and where.
type Strategy struct {
	// Factor is the number of copies on consecutive nodes, wherever those stand (SimpleStrategy).
	Factor int `json:"factor,omitempty"`
	// PerDC, if not empty, is the number of copies in each datacenter, spread over its racks
	// (NetworkTopologyStrategy).
	PerDC map[string]int `json:"per_dc,omitempty"`
	// Adaptive lowers Factor to the number of nodes, so that a small cluster has its quorums.
	Adaptive bool `json:"adaptive,omitempty"`
	// Home, if set, has an adaptive strategy spread its copies over the racks of that datacenter.
	// Only those for which it has too few nodes go to others.
	Home string `json:"home,omitempty"`
}

// Equal reports whether s and other are the same strategy.
func (s Strategy) Equal(other Strategy) bool {
	return s.Factor == other.Factor && s.Adaptive == other.Adaptive && s.Home == other.Home && maps.Equal(s.PerDC, other.PerDC)
}

// Total is the number of copies in all datacenters together.
func (s Strategy) Total() int {
	total := s.Factor
	for _, copies := range s.PerDC {
		total += copies
	}
	return total
}

// In is the number of copies that the quorums of one datacenter are counted from. As in
// Cassandra, a strategy that knows no datacenters counts from all copies.
func (s Strategy) In(dc string) int {
	if len(s.PerDC) == 0 {
		return s.Factor
	}
	return s.PerDC[dc]
}

// Layout is a strategy on a ring: one complete answer to where a keyspace's data lies.
type Layout struct {
	Ring     *Ring
	Strategy Strategy
}

// resolved returns the strategy with an adaptive factor replaced by its value on this ring.
func (l Layout) resolved() Strategy {
	if !l.Strategy.Adaptive {
		return l.Strategy
	}
	copies := min(l.Strategy.Factor, len(l.Ring.members))
	if l.Strategy.Home == "" {
		return Strategy{Factor: copies}
	}
	return Strategy{PerDC: l.Ring.share(copies, l.Strategy.Home)}
}

// share gives home as many copies as it has nodes for, and deals the rest to the other datacenters in turn.
func (r *Ring) share(copies int, home string) map[string]int {
	nodes := map[string]int{}
	for _, m := range r.members {
		nodes[m.DC]++
	}
	perDC := map[string]int{home: min(copies, nodes[home])}
	for left := copies - perDC[home]; left > 0; {
		for _, dc := range slices.Sorted(maps.Keys(nodes)) {
			if left > 0 && perDC[dc] < nodes[dc] {
				perDC[dc]++
				left--
			}
		}
	}
	return perDC
}

// quota is what a walk round the ring has still to find in one datacenter.
type quota struct {
	dc      string // empty for any node
	copies  int
	repeats int // how many copies may share a rack with another, for want of racks
}

// quotas returns what a walk starts with.
func (l Layout) quotas() []quota {
	s := l.resolved()
	if len(s.PerDC) == 0 {
		copies := min(s.Factor, len(l.Ring.members))
		return []quota{{copies: copies, repeats: copies}}
	}
	var quotas []quota
	for dc, copies := range s.PerDC {
		nodes, racks := 0, map[string]bool{}
		for _, m := range l.Ring.members {
			if m.DC == dc {
				nodes++
				racks[m.Rack] = true
			}
		}
		quotas = append(quotas, quota{dc, min(copies, nodes), copies - len(racks)})
	}
	return quotas
}

// walk appends to found the replicas of the range that ends at vnodes[start], using up quotas.
func walk(found []*Member, vnodes []vnode, start int, quotas []quota) []*Member {
	missing := 0
	for _, q := range quotas {
		missing += q.copies
	}
	for step := 0; missing > 0 && step < len(vnodes); step++ {
		m := vnodes[(start+step)%len(vnodes)].owner
		i := slices.IndexFunc(quotas, func(q quota) bool { return q.dc == "" || q.dc == m.DC })
		if i < 0 || quotas[i].copies == 0 || slices.Contains(found, m) {
			continue
		}
		if slices.ContainsFunc(found, func(f *Member) bool { return f.Rack == m.Rack && f.DC == m.DC }) {
			if quotas[i].repeats <= 0 {
				continue
			}
			quotas[i].repeats--
		}
		found = append(found, m)
		quotas[i].copies--
		missing--
	}
	return found
}

// replicas returns, for each of the tokens, its replicas in ring order.
func (l Layout) replicas(tokens []int64) [][]NodeID {
	var (
		all    = make([][]NodeID, len(tokens))
		full   = l.quotas()
		quotas []quota
		found  []*Member
	)
	for i, token := range tokens {
		quotas = append(quotas[:0], full...)
		found = walk(found[:0], l.Ring.vnodes, l.Ring.successor(token), quotas)
		all[i] = make([]NodeID, len(found))
		for j, m := range found {
			all[i][j] = m.ID
		}
	}
	return all
}
