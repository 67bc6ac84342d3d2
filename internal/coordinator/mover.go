package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Drain implements cluster.Mover. Only work under a key's lock has to be waited for: all
// else checks the epoch when it is done, and is routed again if that has been fenced off.
func (c *Coordinator) Drain(ctx context.Context, _ uint64) error { return c.replica.Drain(ctx) }

// Stream implements cluster.Mover.
func (c *Coordinator) Stream(ctx context.Context, t cluster.Transfer) error {
	state := c.cluster.State()
	keyspace := state.Schema.Keyspace(t.Keyspace)
	if keyspace == nil || state.Move == nil {
		return nil
	}
	tables := keyspace.SortedTables()
	// The node may have led counters in this range before, and not be given its own totals back.
	if since := state.Move.Since; slices.ContainsFunc(tables, (*schema.Table).IsCounter) && c.gaining.Load() != since {
		if err := c.replica.RetireShard(ctx); err != nil {
			return err
		}
		c.gaining.Store(since)
	}
	return c.copyRange(ctx, state, t, tables...)
}

// copyRange gives this node what a transfer's sources have of some tables, their ballot floors included.
func (c *Coordinator) copyRange(ctx context.Context, state *metadata.State, t cluster.Transfer, tables ...*schema.Table) error {
	if !c.cluster.Clock().Checked {
		return errUnchecked
	}
	s := &syncer{c: c, epoch: state.Epoch, nodes: append(slices.Clone(t.From), c.self), targets: []ring.NodeID{c.self}}
	floor, err := s.raiseFloors(ctx, 0)
	if err == nil {
		_, err = c.replica.RaiseFloor(ctx, floor)
	}
	if err != nil {
		return err
	}
	for _, table := range tables {
		err := s.syncRounds(ctx, table.Storage, spanOf(t.Range))
		if err == nil {
			err = s.syncData(ctx, table.Storage, spanOf(t.Range))
		}
		// A table that was truncated meanwhile has been written to both sides from its start.
		if err != nil && c.cluster.State().Schema.Stored(table.Storage) != nil {
			return fmt.Errorf("copying %s of %s: %w", t.Range, table, err)
		}
	}
	return nil
}

// Cleanup implements cluster.Mover.
func (c *Coordinator) Cleanup(ctx context.Context, state *metadata.State) error {
	for _, table := range state.Schema.Tables() {
		placement := state.Placement(table.Keyspace)
		if placement == nil {
			continue
		}
		var keep []row.KeyRange
		for _, held := range placement.Held(c.self) {
			keep = append(keep, spanOf(held).Keys())
		}
		if err := c.replica.Cleanup(ctx, table.Storage, keep); err != nil && !errors.Is(err, storage.ErrNoTable) {
			return fmt.Errorf("cleaning up %s: %w", table, err)
		}
	}
	return nil
}
