package simulation

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Repair repairs a table from this node, and returns the bytes that it streamed.
func (n *Node) Repair(table *schema.Table) (streamed uint64, err error) {
	err = n.Do(func(ctx context.Context) error {
		done, err := n.Coordinator.Repair(ctx, repair.Request{Tables: []*schema.Table{table}})
		for _, progress := range done {
			streamed += progress.StreamedBytes
		}
		return err
	})
	return streamed, err
}

// Compact flushes and compacts everything that the node stores, which purges what may be purged.
func (n *Node) Compact() error {
	return n.Do(func(ctx context.Context) error {
		for _, table := range n.Cluster.State().Schema.Tables() {
			for _, id := range []row.TableID{table.Storage, replica.RoundsTable(table.Storage)} {
				if err := n.Replica.Store().Compact(ctx, id); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Holds returns the live data that the node itself has of a range, encoded.
func (n *Node) Holds(table *schema.Table, tokens ring.Range) (data []byte, err error) {
	it, err := n.Replica.Read(n.ctx, &row.Query{Table: table.Storage, Range: replica.Span{First: tokens.Start + 1, Last: tokens.End}.Keys()})
	if err != nil {
		return nil, err
	}
	// A node whose clock is a little ahead has already expired what the others are about to.
	it = row.Purge(it, row.PurgeOptions{Now: time.Now().Add(clock.MaxSkew).Unix(), Before: math.MaxInt64})
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		data = row.AppendEntries(append(data, key...), it)
	}
	return data, it.Err()
}

// Divergence returns an error unless the replicas of each range of a table hold the same
// live data. All of them must be running.
func (c *Cluster) Divergence(table *schema.Table) error {
	state := c.State()
	for _, replicas := range state.Placement(table.Keyspace).Ranges() {
		var first []byte
		for i, id := range replicas.Read {
			data, err := c.Node(state.Node(id).Address).Holds(table, replicas.Range)
			switch {
			case err != nil:
				return err
			case i == 0:
				first = data
			case !bytes.Equal(data, first):
				return fmt.Errorf("%s differs in %s: %s has\n%x\nand %s has\n%x",
					table, replicas.Range, state.Node(replicas.Read[0]), first, state.Node(id), data)
			}
		}
	}
	return nil
}
