// Package stream copies token ranges to this node and deletes those that it has given up. It does
// so when the ring changes (stream.go), and when a scrub has left a gap in the replica (mend.go).
//
// Invariants:
//   - A range comes with its sources' ballot floors and Paxos state, so the new acceptor breaks no promise of an old one.
//   - A copy begins only after a fence. What was acknowledged before is then on a source, or was refused there.
//   - A node that is given counters first retires its shard id: it may have led them before, and lost its totals.
//   - What is left in a gap is deleted only once every source has shown that it can read the whole range.
//   - Every step may be repeated, and nothing is copied by a clock that no peer has checked.
package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// Config is what a Streamer needs. All of it is required.
type Config struct {
	Cluster *cluster.Cluster
	Replica *replica.Replica
	// Repairer does the copying: a move is a repair of which only this node is a target.
	Repairer *repair.Repairer
	Logger   *slog.Logger
}

// A Streamer keeps this node's replica in step with the ranges that it should hold.
type Streamer struct {
	cluster  *cluster.Cluster
	replica  *replica.Replica
	repairer *repair.Repairer
	logger   *slog.Logger
	self     ring.NodeID

	// retiredFor is the phase of a move for which the counter shard id was last retired.
	retiredFor atomic.Uint64
	// mendErr is why the latest attempt left gaps unfilled.
	mendErr atomic.Pointer[error]
}

// New returns a streamer that fills no gap until [Streamer.MendGaps] is called.
func New(cfg Config) *Streamer {
	return &Streamer{cluster: cfg.Cluster, replica: cfg.Replica, repairer: cfg.Repairer, logger: cfg.Logger, self: cfg.Cluster.Self()}
}

// Stream copies a range that a move gives this node, for all tables of its keyspace.
func (s *Streamer) Stream(ctx context.Context, t cluster.Transfer) error {
	state := s.cluster.State()
	keyspace := state.Schema.Keyspace(t.Keyspace)
	if keyspace == nil || state.Move == nil {
		return nil
	}
	tables := keyspace.SortedTables()
	if slices.ContainsFunc(tables, (*schema.Table).IsCounter) && s.retiredFor.Load() != state.Move.Since {
		if err := s.replica.RetireShard(ctx); err != nil {
			return err
		}
		s.retiredFor.Store(state.Move.Since)
	}
	return s.copyRange(ctx, state, t, tables...)
}

// maxTablesAtOnce is how many tables of a range are copied side by side. A small one costs little but round trips.
const maxTablesAtOnce = 4

// copyRange gives this node what a transfer's sources have of some tables, their ballot floors included.
func (s *Streamer) copyRange(ctx context.Context, state *metadata.State, t cluster.Transfer, tables ...*schema.Table) error {
	if !s.cluster.Clock().Checked {
		return cluster.ErrClockUnchecked
	}
	targets := []ring.NodeID{s.self}
	nodes := slices.Concat(t.From, targets)
	floor, err := s.repairer.NewSyncer(state.Epoch, nodes, targets).RaiseFloors(ctx, 0) // which only reads them
	if err != nil {
		return err
	}
	if _, err := s.replica.RaiseFloor(ctx, floor); err != nil {
		return err
	}
	copyTable := func(_ int, table *schema.Table) error {
		err := s.repairer.NewSyncer(state.Epoch, nodes, targets).Sync(ctx, table.Storage, repair.SpanOf(t.Range))
		// A table that was truncated meanwhile has been written to both sides from its start.
		if err != nil && s.cluster.State().Schema.Stored(table.Storage) != nil {
			return fmt.Errorf("copying %s of %s: %w", t.Range, table, err)
		}
		return nil
	}
	for some := range slices.Chunk(tables, maxTablesAtOnce) {
		if err := wait.Each(ctx, some, copyTable); err != nil {
			return err
		}
	}
	return nil
}

// Cleanup deletes the ranges that this node is sent no writes for under state.
func (s *Streamer) Cleanup(ctx context.Context, state *metadata.State) error {
	for _, table := range state.Schema.Tables() {
		placement := state.Placement(table.Keyspace)
		if placement == nil {
			continue
		}
		var keep []row.KeyRange
		for _, held := range placement.Held(s.self) {
			keep = append(keep, repair.SpanOf(held).Keys())
		}
		err := s.replica.Cleanup(ctx, table.Storage, keep)
		if err != nil && !errors.Is(err, storage.ErrNoTable) {
			return fmt.Errorf("cleaning up %s: %w", table, err)
		}
	}
	return nil
}
