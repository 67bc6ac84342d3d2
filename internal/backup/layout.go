package backup

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A Segment is keys that a backup takes from the files of one node, their base.
type Segment struct {
	Keys row.KeyRange `json:"keys"`
	// Others are the replicas whose files are left out. What only they have is in the base's patch.
	Others []ring.NodeID `json:"others,omitzero"`
}

// Segments are those of one node in one keyspace, in order.
type Segments []Segment

// Keys returns the keys of all the segments.
func (all Segments) Keys() row.KeyRanges {
	return all.keysWhere(func(Segment) bool { return true })
}

// SharedWith returns the keys that another node also has.
func (all Segments) SharedWith(node ring.NodeID) row.KeyRanges {
	return all.keysWhere(func(s Segment) bool { return slices.Contains(s.Others, node) })
}

func (all Segments) keysWhere(wanted func(Segment) bool) row.KeyRanges {
	var keys []row.KeyRange
	for _, s := range all {
		if wanted(s) {
			keys = append(keys, s.Keys)
		}
	}
	return row.Union(keys...)
}

// Others returns the nodes that share any of the segments.
func (all Segments) Others() (nodes []ring.NodeID) {
	for _, s := range all {
		nodes = append(nodes, s.Others...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (all Segments) equal(other Segments) bool {
	return slices.EqualFunc(all, other, func(a, b Segment) bool {
		return bytes.Equal(a.Keys.Start, b.Keys.Start) && bytes.Equal(a.Keys.End, b.Keys.End) && slices.Equal(a.Others, b.Others)
	})
}

func (all Segments) with(next Segment) Segments {
	last := len(all) - 1
	if last < 0 || !bytes.Equal(all[last].Keys.End, next.Keys.Start) || !slices.Equal(all[last].Others, next.Others) {
		return append(all, next)
	}
	all[last].Keys.End = next.Keys.End
	return all
}

// A Layout says which keys of which node's files count in a backup, by keyspace.
//
// The rest are another's to give, or stale: a node that was down when a move ended has its old ranges until
// it has cleaned up, and their replicas may since have deleted rows and purged the tombstones.
type Layout map[string]map[ring.NodeID]Segments

// Layout returns the layout of a cut, which has this state.
func (c *Cut) Layout(state *metadata.State) Layout {
	rank := map[ring.NodeID]int{}
	for i, snapshot := range c.Snapshots {
		rank[snapshot.Node] = i
	}
	layout := Layout{}
	for _, keyspace := range state.Schema.Keyspaces() {
		layout[keyspace.Name] = c.segments(state.Placement(keyspace.Name), rank)
	}
	return layout
}

func (c *Cut) segments(placement *ring.Placement, rank map[ring.NodeID]int) map[ring.NodeID]Segments {
	byNode := map[ring.NodeID]Segments{}
	fromAnyNode := func(keys row.KeyRange) {
		for node := range rank {
			byNode[node] = byNode[node].with(Segment{Keys: keys})
		}
	}
	if placement == nil {
		fromAnyNode(row.KeyRange{})
		return byNode
	}
	for _, r := range placement.Ranges() {
		keys := replica.Span{First: r.Range.Start + 1, Last: r.Range.End}.Keys()
		live := slices.DeleteFunc(slices.Clone(r.Write), func(node ring.NodeID) bool {
			_, ranked := rank[node]
			return !ranked
		})
		slices.SortFunc(live, func(a, b ring.NodeID) int { return cmp.Compare(rank[a], rank[b]) })
		switch {
		case len(r.Write) == 0:
			fromAnyNode(keys)
		case c.OneCopy && len(live) > 1:
			byNode[live[0]] = byNode[live[0]].with(Segment{Keys: keys, Others: live[1:]})
		default:
			for _, node := range live {
				byNode[node] = byNode[node].with(Segment{Keys: keys})
			}
		}
	}
	return byNode
}

// rankNodes puts the snapshots in the order in which nodes are chosen as the base. That of the parent, which
// may be nil, stays, so that its files do. Otherwise a rack comes together, since it often has just one copy.
func (c *Cut) rankNodes(state *metadata.State, parent *Cut) {
	seniority := map[ring.NodeID]int{}
	if parent != nil && parent.OneCopy {
		for i, snapshot := range parent.Snapshots {
			seniority[snapshot.Node] = len(parent.Snapshots) - i
		}
	}
	slices.SortFunc(c.Snapshots, func(a, b *NodeSnapshot) int {
		x, y := state.Node(a.Node), state.Node(b.Node)
		return cmp.Or(cmp.Compare(seniority[y.ID], seniority[x.ID]), cmp.Compare(x.DC, y.DC), cmp.Compare(x.Rack, y.Rack), cmp.Compare(x.ID, y.ID))
	})
}
