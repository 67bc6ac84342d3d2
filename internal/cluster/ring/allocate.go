package ring

import (
	"cmp"
	"math"
	"slices"
)

// TokensPerNode is how many tokens each node has.
const TokensPerNode = 16

const (
	// refinements is how many times every token is taken out and placed again, knowing the rest.
	refinements = 2
	// leastCut keeps a token this far, as a share of the range that it cuts, from either end:
	// slivers are of no use to the nodes that come later.
	leastCut = 0.1
)

// Allocate chooses tokens for a node that joins r, so as to even out ownership in its datacenter
// for one, two and three copies at once. The result depends on nothing but its arguments.
func (r *Ring) Allocate(joining Member) []int64 {
	members := slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return m.DC != joining.DC })
	tokens := make([]int64, 0, TokensPerNode)
	if len(members) == 0 {
		const spacing = 1 << 64 / TokensPerNode
		for i := range int64(TokensPerNode) {
			tokens = append(tokens, math.MinInt64+spacing/2+i*spacing)
		}
	}
	place := func(progress float64) int64 {
		joining.Tokens = tokens
		return newAllocator(New(append(slices.Clip(members), joining)), progress).bestToken()
	}
	for len(tokens) < TokensPerNode {
		tokens = append(tokens, place(float64(len(tokens)+1)/TokensPerNode))
	}
	for i := 0; len(members) > 0 && i < refinements*TokensPerNode; i++ {
		tokens = tokens[1:]
		tokens = append(tokens, place(1))
	}
	for i := range tokens {
		// Another datacenter may have the same token.
		for len(r.vnodes) > 0 && r.vnodes[r.successor(tokens[i])].token == tokens[i] {
			tokens[i]++
		}
	}
	slices.Sort(tokens)
	return tokens
}

// allocator finds where one more token of the ring's last member lowers the sum of the squares of
// the nodes' excess ownership the most.
type allocator struct {
	vnodes []vnode
	joiner *Member
	goals  []*goal

	found  []*Member
	quotas []quota
	shifts []shift
}

// goal is one strategy under which ownership should be even.
type goal struct {
	quotas   []quota
	weight   float64
	replicas [][]*Member // of the range that ends at each vnode
	excess   map[*Member]float64
}

// shift is how a member's ownership changes with a token: by fixed plus slope times the share of
// the range that the token cuts off.
type shift struct {
	member       *Member
	fixed, slope float64
}

// newAllocator aims to give the joiner the part progress of a fair share.
func newAllocator(r *Ring, progress float64) *allocator {
	n := len(r.members)
	a := &allocator{vnodes: r.vnodes, joiner: &r.members[n-1]}
	strategies := []Strategy{{Factor: 1}, {Factor: 2}, {Factor: 3}}
	if slices.ContainsFunc(r.members, func(m Member) bool { return m.Rack != a.joiner.Rack }) {
		strategies = append(strategies, Strategy{PerDC: map[string]int{a.joiner.DC: 3}})
	}
	for _, strategy := range strategies {
		copies := float64(strategy.Total())
		if strategy.Total() >= n {
			continue // everyone owns everything
		}
		g := &goal{quotas: Layout{r, strategy}.quotas(), weight: 1 / (copies * copies), excess: map[*Member]float64{}}
		share := progress * copies / float64(n)
		for i := range r.members {
			g.excess[&r.members[i]] = -(copies - share) / float64(n-1)
		}
		g.excess[a.joiner] = -share
		for i := range r.vnodes {
			g.replicas = append(g.replicas, slices.Clone(a.walk(g, r.vnodes, i)))
			for _, m := range g.replicas[i] {
				g.excess[m] += a.rangeAt(i).Share()
			}
		}
		a.goals = append(a.goals, g)
	}
	return a
}

// rangeAt returns the range that ends at a vnode. The first wraps round, which Share allows for.
func (a *allocator) rangeAt(i int) Range {
	return Range{a.vnodes[(i+len(a.vnodes)-1)%len(a.vnodes)].token, a.vnodes[i].token}
}

func (a *allocator) walk(g *goal, vnodes []vnode, start int) []*Member {
	a.quotas = append(a.quotas[:0], g.quotas...)
	a.found = walk(a.found[:0], vnodes, start, a.quotas)
	return a.found
}

func (a *allocator) bestToken() int64 {
	best, bestCost := int64(0), math.Inf(1)
	// trial is the ring with the new token at position i, just before the vnode whose range it cuts.
	trial := slices.Insert(slices.Clone(a.vnodes), 0, vnode{owner: a.joiner})
	for i := range a.vnodes {
		// The cost is a parabola in the share x that is cut off.
		var square, linear, constant float64
		for _, g := range a.goals {
			for _, s := range a.shiftsAt(g, trial, i) {
				before := g.excess[s.member]
				square += g.weight * s.slope * s.slope
				linear += g.weight * 2 * s.slope * (before + s.fixed)
				constant += g.weight * s.fixed * (2*before + s.fixed)
			}
		}
		r := a.rangeAt(i)
		x := r.Share() / 2
		if square > 0 {
			x = min(max(-linear/(2*square), r.Share()*leastCut), r.Share()*(1-leastCut))
		}
		token := r.Start + int64(uint64(x*(1<<64)))
		if cost := (square*x+linear)*x + constant; cmp.Less(cost, bestCost) && token != r.Start && token != math.MinInt64 {
			best = token
			bestCost = cost
		}
		trial[i], trial[i+1] = trial[i+1], trial[i]
	}
	return best
}

// shiftsAt returns what the token at trial[i] does to ownership: it gives the range that it cuts off
// other replicas, and so it does some of the ranges before, whose walks now meet it.
func (a *allocator) shiftsAt(g *goal, trial []vnode, i int) []shift {
	a.shifts = a.shifts[:0]
	a.transfer(g.replicas[i], a.walk(g, trial, i), 0, 1)
	for back := 1; back < len(a.vnodes); back++ {
		j := (i - back + len(a.vnodes)) % len(a.vnodes)
		now := a.walk(g, trial, (i-back+len(trial))%len(trial))
		if slices.Equal(now, g.replicas[j]) {
			break
		}
		a.transfer(g.replicas[j], now, a.rangeAt(j).Share(), 0)
	}
	return a.shifts
}

func (a *allocator) transfer(from, to []*Member, fixed, slope float64) {
	add := func(m *Member, sign float64) {
		i := slices.IndexFunc(a.shifts, func(s shift) bool { return s.member == m })
		if i < 0 {
			i = len(a.shifts)
			a.shifts = append(a.shifts, shift{member: m})
		}
		a.shifts[i].fixed += sign * fixed
		a.shifts[i].slope += sign * slope
	}
	for _, m := range from {
		add(m, -1)
	}
	for _, m := range to {
		add(m, 1)
	}
}
