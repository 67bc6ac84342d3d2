package simulation_test

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

// counterCount is large, so that most counters see no timeout and have an exact total.
const counterCount = 16

// counters checks that a counter lies between the increments acknowledged and those attempted.
type counters struct {
	table                   row.TableID
	acknowledged, attempted [counterCount]atomic.Int64
}

func (w *counters) Setup(c *simulation.Cluster) []simulation.Client {
	w.table = c.CreateTable("counters", time.Hour).Storage
	client := func(n *simulation.Node, rng *rand.Rand) {
		if key := rng.IntN(counterCount); rng.IntN(4) == 0 {
			_ = w.check(c, n, key)
		} else {
			w.increment(n, key)
		}
	}
	return []simulation.Client{client, client}
}

func (w *counters) increment(n *simulation.Node, key int) {
	var b row.Builder
	b.Row(clusteringOf(0))
	b.Increment(valueColumn, n.Now().UnixMicro(), 1)
	w.attempted[key].Add(1)
	switch err := n.Do(func(ctx context.Context) error {
		return n.Coordinator.Increment(ctx, coordinator.Quorum, row.Update{Table: w.table, Key: keyOf(key), Entries: b.Entries()})
	}); {
	case err == nil:
		w.acknowledged[key].Add(1)
	case refused(err):
		w.attempted[key].Add(-1)
	}
}

func (w *counters) check(c *simulation.Cluster, n *simulation.Node, key int) error {
	least := w.acknowledged[key].Load()
	found, err := read(n, coordinator.Quorum, row.Query{Table: w.table, Key: keyOf(key)})
	if total, most := found[placeOf(key, 0)], w.attempted[key].Load(); err == nil && (total < least || total > most) {
		c.T.Errorf("at %v counter %d is %d, with %d acknowledged and %d attempted", c.Elapsed(), key, total, least, most)
	}
	return err
}

func (w *counters) Check(c *simulation.Cluster) {
	for key := range counterCount {
		finally(c, func(n *simulation.Node) error { return w.check(c, n, key) })
	}
}
