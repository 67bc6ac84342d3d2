package simulation_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

const batchSize = 3

// batches checks that a logged batch is applied whole in the end, or not at all.
type batches struct {
	table    row.TableID
	outcomes []error
}

func (w *batches) Setup(c *simulation.Cluster) []simulation.Client {
	w.table = c.CreateTable("batches", time.Hour).Storage
	return []simulation.Client{func(n *simulation.Node, _ *rand.Rand) {
		var mutations []row.Mutation
		for i := range batchSize {
			mutations = append(mutations, put(w.table, len(w.outcomes)*batchSize+i, 0, 1, 1))
		}
		w.outcomes = append(w.outcomes, n.Do(func(ctx context.Context) error {
			return n.Coordinator.Batch(ctx, coordinator.Quorum, mutations, true)
		}))
	}}
}

func (w *batches) Check(c *simulation.Cluster) {
	found := readAll(c, w.table)
	for batch, outcome := range w.outcomes {
		var applied int64
		for i := range batchSize {
			applied += found[placeOf(batch*batchSize+i, 0)]
		}
		if whole := applied == batchSize; whole && refused(outcome) || !whole && (applied > 0 || outcome == nil) {
			c.T.Errorf("batch %d ended with %v, and %d of its %d writes were applied", batch, outcome, applied, batchSize)
		}
	}
}
