// Package ring says which nodes hold which tokens.
//
// A node owns the range that ends at each of its tokens, and further replicas are found by walking
// on round the ring, exactly as Cassandra's drivers compute them. Everything here is pure, and
// immutable once built: callers must not change the slices that they are handed.
package ring

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// NodeID is a node's number in its cluster. Numbers start at 1 and are never reused.
type NodeID uint32

// Member is a node that holds tokens.
type Member struct {
	ID       NodeID
	DC, Rack string
	Tokens   []int64
}

// Range is the tokens above Start, up to and including End. It never wraps round: no key has the
// token math.MinInt64, so the ranges from there to math.MaxInt64 cover every key.
type Range struct{ Start, End int64 }

// Contains reports whether token lies in r.
func (r Range) Contains(token int64) bool { return r.Start < token && token <= r.End }

// Share is the fraction of all tokens that lie in r.
func (r Range) Share() float64 { return float64(uint64(r.End-r.Start)) / (1 << 64) }

func (r Range) String() string { return fmt.Sprintf("(%d, %d]", r.Start, r.End) }

// Ring is the tokens of a set of members, in order.
type Ring struct {
	members []Member
	vnodes  []vnode
}

type vnode struct {
	token int64
	owner *Member
}

// New builds the ring of members, whose tokens must all differ.
func New(members []Member) *Ring {
	r := &Ring{members: members}
	for i := range members {
		for _, token := range members[i].Tokens {
			r.vnodes = append(r.vnodes, vnode{token, &members[i]})
		}
	}
	slices.SortFunc(r.vnodes, func(a, b vnode) int { return cmp.Compare(a.token, b.token) })
	return r
}

// Members returns the nodes that the ring was built from.
func (r *Ring) Members() []Member { return r.members }

// successor returns the position of the vnode whose range holds token.
func (r *Ring) successor(token int64) int {
	i, _ := slices.BinarySearchFunc(r.vnodes, token, func(v vnode, t int64) int { return cmp.Compare(v.token, t) })
	if i == len(r.vnodes) {
		return 0
	}
	return i
}

// rangeEnds returns the last token of each range that the rings' tokens together cut out.
func rangeEnds(rings ...*Ring) []int64 {
	ends := []int64{math.MaxInt64}
	for _, r := range rings {
		for _, v := range r.vnodes {
			ends = append(ends, v.token)
		}
	}
	slices.Sort(ends)
	return slices.Compact(ends)
}
