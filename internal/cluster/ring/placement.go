package ring

import (
	"math"
	"slices"
)

// Replicas is the nodes that hold one range.
type Replicas struct {
	Range Range
	// Read is the nodes that answer reads, in ring order.
	Read []NodeID
	// Joint is nil unless the range is moving. It is then the whole replica set on the other side
	// of the move, and a write (or a Paxos round) must meet its consistency level among Read and
	// among Joint, each counted by itself.
	Joint []NodeID
	// Write is the nodes that are sent writes: Read, and then those that are only in Joint.
	Write []NodeID
}

// Pending returns the nodes that take writes but answer no reads.
func (r *Replicas) Pending() []NodeID { return r.Write[len(r.Read):] }

// Placement is the replicas of every range of one keyspace, worked out in advance.
type Placement struct {
	// Strategy gives the factors from which quorums of Read are counted, and JointStrategy those
	// of Joint. While replication changes they differ from the schema's. Neither is adaptive.
	Strategy, JointStrategy Strategy

	ends   []int64
	ranges []Replicas
}

// Place returns the placement of a keyspace that is not moving.
func Place(l Layout) *Placement {
	p := &Placement{Strategy: l.resolved(), JointStrategy: l.resolved(), ends: rangeEnds(l.Ring)}
	p.fill(l)
	return p
}

// PlaceJoint returns the placement of a keyspace that is read by one layout and written by both.
func PlaceJoint(read, joint Layout) *Placement {
	p := &Placement{Strategy: read.resolved(), JointStrategy: joint.resolved(), ends: rangeEnds(read.Ring, joint.Ring)}
	p.fill(read)
	for i, others := range joint.replicas(p.ends) {
		r := &p.ranges[i]
		for _, id := range others {
			if !slices.Contains(r.Read, id) {
				r.Write = append(r.Write, id)
			}
		}
		if len(r.Write) != len(r.Read) || len(others) != len(r.Read) {
			r.Joint = others
		}
	}
	return p
}

func (p *Placement) fill(l Layout) {
	p.ranges = make([]Replicas, len(p.ends))
	start := int64(math.MinInt64)
	for i, nodes := range l.replicas(p.ends) {
		p.ranges[i] = Replicas{Range: Range{start, p.ends[i]}, Read: nodes, Write: nodes}
		start = p.ends[i]
	}
}

// For returns the replicas of token. It allocates nothing.
func (p *Placement) For(token int64) *Replicas {
	i, _ := slices.BinarySearch(p.ends, token)
	return &p.ranges[i]
}

// Ranges returns every range with its replicas, in token order.
func (p *Placement) Ranges() []Replicas { return p.ranges }

// Held returns the ranges that a node is sent writes for, in token order, neighbours joined.
func (p *Placement) Held(id NodeID) []Range {
	var held []Range
	for _, r := range p.ranges {
		last := len(held) - 1
		switch {
		case !slices.Contains(r.Write, id):
		case last >= 0 && held[last].End == r.Range.Start:
			held[last].End = r.Range.End
		default:
			held = append(held, r.Range)
		}
	}
	return held
}

// Ownership returns the fraction of all tokens that each node answers reads for.
func (p *Placement) Ownership() map[NodeID]float64 {
	shares := map[NodeID]float64{}
	for _, r := range p.ranges {
		for _, id := range r.Read {
			shares[id] += r.Range.Share()
		}
	}
	return shares
}

// Moving reports whether any range changes hands.
func (p *Placement) Moving() bool {
	return slices.ContainsFunc(p.ranges, func(r Replicas) bool { return r.Joint != nil })
}
