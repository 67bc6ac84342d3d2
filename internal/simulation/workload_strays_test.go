package simulation_test

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	straysTable = "strays"
	strayKeys   = 400
)

// strays are writes and deletes that reach one replica alone, some of them backdated, between frequent
// repairs. Nothing reads them, so one that a repair passes over still parts the replicas at the end.
type strays struct{ *storm }

func (w *strays) setUp() []client {
	w.define(`CREATE TABLE strays (k bigint PRIMARY KEY, v bigint)`)
	return []client{{step: w.write, think: 400 * time.Millisecond}, {step: w.repair, think: 8 * time.Second}}
}

func (w *strays) write(n *simulation.Node, rng *rand.Rand) {
	state, key := n.Cluster.State(), bigintKey(rng.IntN(strayKeys))
	table := state.Schema.Table(simulation.Keyspace, straysTable)
	if table == nil || !slices.Contains(state.Placement(table.Keyspace).For(key.Token()).Read, n.Cluster.Self()) {
		return
	}
	stamp := time.Now()
	if oneIn(rng, 30) {
		stamp = stamp.Add(-below(rng, stormLength))
	}
	var b row.Builder
	if oneIn(rng, 4) {
		b.DeletePartition(row.Deletion{Timestamp: stamp.UnixMicro(), DeletedAt: time.Now().Unix()})
	} else {
		b.Row([]byte{row.At})
		b.Cell(row.Cell{Column: table.Column("v").ID, Timestamp: stamp.UnixMicro(), Value: binary.BigEndian.AppendUint64(nil, rng.Uint64())})
	}
	_ = n.Do(func(ctx context.Context) error { // a stray that is refused is as good as none
		return n.Replica.Write(ctx, row.Mutation{{Table: table.Storage, Key: key, Entries: b.Entries()}})
	})
}

func (w *strays) repair(n *simulation.Node, rng *rand.Rand) {
	request := repair.Request{Full: oneIn(rng, 10)}
	for _, name := range []string{straysTable, rowsTable}[:1+rng.IntN(2)] {
		request.Tables = append(request.Tables, n.Cluster.State().Schema.Table(simulation.Keyspace, name))
	}
	if slices.Contains(request.Tables, (*schema.Table)(nil)) {
		return // the node has only just joined
	}
	err := n.Do(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, longestFault)
		defer cancel()
		_, err := n.Coordinator.Repair(ctx, request)
		return err
	})
	w.Note("%s repairs %v, in full: %t: %v", n.Name, request.Tables, request.Full, err)
}

func (w *strays) observe() {}

// check judges what the storm has left, and then some more strays: a later repair that reads more can hide a miss.
func (w *strays) check() {
	w.checkOneRepair()
	rng := w.NewRand()
	for range 10 {
		w.write(oneOf(rng, w.Nodes()...), rng)
		time.Sleep(time.Millisecond)
	}
	w.checkOneRepair()
}

func (w *strays) checkOneRepair() {
	table := w.State().Schema.Table(simulation.Keyspace, straysTable)
	w.finally("a repair of the strays", func(n *simulation.Node) error {
		_, err := n.Repair(table)
		return err
	})
	if err := w.Divergence(table); err != nil {
		w.T.Error(err)
	}
}
