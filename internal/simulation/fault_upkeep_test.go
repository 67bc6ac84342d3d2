package simulation_test

import (
	"context"
	"math/rand/v2"

	"github.com/anillodb/anillo/internal/simulation"
)

// upkeep is what an operator does at a bad time: a repair, which moves the marks that let tombstones
// go and raises the ballot floor, and then a compaction of the rows everywhere.
func (s *storm) upkeep(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		table := n.Cluster.State().Schema.Table(simulation.Keyspace, oneOf(rng, rowsTable, rowsTable, "leases", "counters"))
		if table == nil {
			return // the node has only just joined
		}
		_, err := n.Repair(table)
		s.Note("%s repairs %s: %v", n.Name, table, err)
		if table.Name != rowsTable {
			return
		}
		together(s.Nodes(), func(n *simulation.Node) {
			err := n.Do(func(ctx context.Context) error { return n.Replica.Store().Compact(ctx, table.Storage) })
			s.Note("%s compacts: %v", n.Name, err)
		})
	})
}
