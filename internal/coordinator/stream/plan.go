package stream

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/schema"
)

// A plan says where the ranges of some tables of one keyspace come from.
type plan struct {
	tables    []*schema.Table
	transfers []cluster.Transfer
	// all is what each source must give. Every range has one of them as its first, which sends the bulk of it.
	all, first map[ring.NodeID]replica.Spans
	// sole is the ranges that have no other.
	sole replica.Spans
}

// plansOf returns the plan of each keyspace of a move's transfers.
func plansOf(state *metadata.State, self ring.NodeID, transfers []cluster.Transfer) map[string]*plan {
	byKeyspace := map[string][]cluster.Transfer{}
	for _, t := range transfers {
		byKeyspace[t.Keyspace] = append(byKeyspace[t.Keyspace], t)
	}
	plans := map[string]*plan{}
	for name, own := range byKeyspace {
		tables := state.Schema.Keyspace(name).SortedTables()
		if len(tables) > 0 {
			plans[name] = newPlan(state, self, tables, own)
		}
	}
	return plans
}

func newPlan(state *metadata.State, self ring.NodeID, tables []*schema.Table, transfers []cluster.Transfer) *plan {
	p := &plan{tables: tables, transfers: transfers, all: map[ring.NodeID]replica.Spans{}, first: map[ring.NodeID]replica.Spans{}}
	candidates := make([][]ring.NodeID, len(transfers))
	for i, t := range transfers {
		tokens := rpc.SpansOf(t.Range)
		for _, source := range t.From {
			p.all[source] = p.all[source].Union(tokens)
		}
		if len(t.From) == 1 {
			p.sole = p.sole.Union(tokens)
		}
		candidates[i] = nearest(state, self, t.From)
	}
	for i, source := range spread(transfers, candidates) {
		p.first[source] = p.first[source].Union(rpc.SpansOf(transfers[i].Range))
	}
	return p
}

// nearest returns the nodes that share this one's datacenter, or all if none does.
func nearest(state *metadata.State, self ring.NodeID, nodes []ring.NodeID) []ring.NodeID {
	near := slices.DeleteFunc(slices.Clone(nodes), func(id ring.NodeID) bool { return state.Node(id).DC != state.Node(self).DC })
	if len(near) == 0 {
		return nodes
	}
	return near
}

// spread picks a candidate for each transfer. A source goes on to the next range until it has
// its share of the work, so that files which lie across two ranges can travel whole.
func spread(transfers []cluster.Transfer, candidates [][]ring.NodeID) []ring.NodeID {
	room := map[ring.NodeID]float64{}
	for i, t := range transfers {
		for _, source := range candidates[i] {
			room[source] += t.Range.Share() / float64(len(candidates[i]))
		}
	}
	picked := make([]ring.NodeID, len(transfers))
	var source ring.NodeID
	for i, t := range transfers {
		if room[source] <= 0 || !slices.Contains(candidates[i], source) {
			source = slices.MaxFunc(candidates[i], func(a, b ring.NodeID) int { return cmp.Compare(room[a], room[b]) })
		}
		room[source] -= t.Range.Share()
		picked[i] = source
	}
	return picked
}
