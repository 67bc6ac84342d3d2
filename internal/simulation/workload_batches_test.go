package simulation_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/simulation"
)

const batchSize = 3

// batches checks that a logged batch is applied whole in the end, or not at all.
type batches struct {
	*storm
	sent     []request
	readings []map[int]int64
}

func (w *batches) setUp() []client {
	w.define(`CREATE TABLE batches (k bigint PRIMARY KEY, v bigint)`)
	return []client{{step: w.step, think: time.Second}}
}

func (w *batches) step(n *simulation.Node, _ *rand.Rand) {
	var inserts strings.Builder
	for i := range batchSize {
		fmt.Fprintf(&inserts, "INSERT INTO batches (k, v) VALUES (%d, 1); ", len(w.sent)*batchSize+i)
	}
	_, r := w.cql(n, atQuorum, "BEGIN BATCH %s APPLY BATCH", &inserts)
	w.sent = append(w.sent, r)
}

func (w *batches) observe() {
	options := asScan
	if w.plan.shape == twoDatacenters {
		// A batch is replayed to a quorum of one datacenter, and left to hints and repair in the other.
		options.level = coordinator.All
	}
	values, _ := w.scanValuesAt(options, "batches")
	w.readings = append(w.readings, values)
}

func (w *batches) check() {
	for batch, r := range w.sent {
		for _, values := range w.readings {
			var applied int64
			for i := range batchSize {
				applied += values[batch*batchSize+i]
			}
			if !w.allows(r, applied) {
				w.T.Errorf("%d of %d writes were applied of the batch\n%v", applied, batchSize, r)
				return
			}
		}
	}
}

func (w *batches) allows(batch request, applied int64) bool {
	switch {
	case batch.refused():
		return applied == 0
	case w.exposed(batch):
		return true
	case batch.err == nil:
		return applied == batchSize
	}
	return applied == 0 || applied == batchSize
}
