package simulation_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

// upkeep is what an operator does at a bad time: a repair, which moves the marks that let tombstones
// go and raises the ballot floor, and then a compaction of the rows everywhere.
func (s *storm) upkeep(rng *rand.Rand) {
	s.withNode(rng, func(n *simulation.Node) {
		s.repairAndCompact(n, oneOf(rng, rowsTable, rowsTable, "leases", "counters"))
	})
}

// longOutage keeps a node down until a repair would count as covering the deletes that it has
// missed, and then has the others repair and compact the rows without it.
func (s *storm) longOutage(rng *rand.Rand) {
	const length = 18 * time.Second
	s.withNode(rng, func(n *simulation.Node) {
		defer s.disturb(&disturbance{what: n.Name + " is down for long", notice: detectionTime, spares: notThrough(n)})()
		s.cutPower(n.Name)
		s.pause(length)
		s.withNode(rng, func(other *simulation.Node) { s.repairAndCompact(other, rowsTable) })
		s.startAgain(n)
	}, powerOf)
}

func (s *storm) repairAndCompact(n *simulation.Node, name string) {
	table := n.Cluster.State().Schema.Table(simulation.Keyspace, name)
	if table == nil {
		return // the node has only just joined
	}
	_, err := n.Repair(table)
	s.Note("%s repairs %s: %v", n.Name, table, err)
	if name != rowsTable {
		return
	}
	together(s.Nodes(), func(n *simulation.Node) {
		err := n.Do(func(ctx context.Context) error { return n.Replica.Store().Compact(ctx, table.Storage) })
		s.Note("%s compacts: %v", n.Name, err)
	})
}
