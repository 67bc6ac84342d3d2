// Package stream copies token ranges to this node and deletes those that it has given up. It does
// so when the ring changes (stream.go), and when a scrub has left a gap in the replica (mend.go).
//
// From feature level 5 on ranges come as files. plan.go says from whom, copy.go in which order, pull.go
// takes them in, and journal.go remembers how far that has come. Below it they come as rows (rows.go).
//
// Invariants:
//   - A range comes with its sources' ballot floors and Paxos state, so the new acceptor breaks no promise of an old one.
//   - A copy begins only after a fence. What was acknowledged before is then on a source, or was refused there.
//   - All that a source has of a key at one moment is taken in in one step, so no row comes without its tombstone.
//     A tombstone that no source had by then is newer than the latest repair, and so is not purged here.
//   - A node that is given counters first retires its shard id: it may have led them before, and lost its totals.
//   - What is left in a gap is deleted only once every source has shown that it can read the whole range.
//   - Every step may be repeated, and nothing is copied by a clock that no peer has checked.
package stream

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/schema"
)

// Config is what a Streamer needs. All of it is required.
type Config struct {
	Cluster *cluster.Cluster
	Replica *replica.Replica
	RPC     *rpc.Endpoint
	// Repairer copies rows: that is a repair of which only this node is a target.
	Repairer *repair.Repairer
	Logger   *slog.Logger
}

// A Streamer keeps this node's replica in step with the ranges that it should hold.
type Streamer struct {
	cluster  *cluster.Cluster
	replica  *replica.Replica
	rpc      *rpc.Endpoint
	repairer *repair.Repairer
	logger   *slog.Logger
	self     ring.NodeID

	// phase belongs to the calls of Stream, which do not overlap.
	phase    phase
	received atomic.Uint64
	// mendErr is why the latest attempt left gaps unfilled.
	mendErr atomic.Pointer[error]
}

// phase is what earlier attempts have done of the phase of a move that began at an epoch.
type phase struct {
	since   uint64
	retired bool            // the counter shard id
	rows    map[string]bool // the transfers that have come as rows
}

// New returns a streamer that fills no gap until [Streamer.MendGaps] is called.
func New(cfg Config) *Streamer {
	return &Streamer{cluster: cfg.Cluster, replica: cfg.Replica, rpc: cfg.RPC, repairer: cfg.Repairer, logger: cfg.Logger, self: cfg.Cluster.Self()}
}

// ReceivedBytes returns the size of the files that this node has taken in from others.
func (s *Streamer) ReceivedBytes() uint64 { return s.received.Load() }

// Stream copies the ranges that the move under way in state gives this node, for all tables of their keyspaces.
func (s *Streamer) Stream(ctx context.Context, state *metadata.State, transfers []cluster.Transfer, report func(cluster.Streamed)) error {
	if s.phase.since != state.Move.Since {
		s.phase = phase{since: state.Move.Since, rows: map[string]bool{}}
	}
	plans := plansOf(state, s.self, transfers)
	if len(plans) == 0 {
		return nil
	}
	if err := s.retireShard(ctx, plans); err != nil {
		return err
	}
	if !state.Speaks(metadata.Level5) {
		return s.streamRows(ctx, state, transfers, report)
	}
	c := &copier{Streamer: s, state: state, plans: plans, journal: s.openJournal(ctx, state.Move.Since), report: report}
	if err := c.run(ctx); err != nil {
		return err
	}
	taken := c.journal.takenBytes()
	report(cluster.Streamed{Share: 1, Bytes: taken, Expected: taken})
	return nil
}

func (s *Streamer) retireShard(ctx context.Context, plans map[string]*plan) error {
	for _, p := range plans {
		if s.phase.retired || !slices.ContainsFunc(p.tables, (*schema.Table).IsCounter) {
			continue
		}
		if err := s.replica.RetireShard(ctx); err != nil {
			return err
		}
		s.phase.retired = true
	}
	return nil
}

// adoptFloors is the first step of a copy. It raises this node's ballot floor to those of the sources.
func (s *Streamer) adoptFloors(ctx context.Context, state *metadata.State, sources []ring.NodeID) error {
	if !s.cluster.Clock().Checked {
		return cluster.ErrClockUnchecked
	}
	floor, err := s.syncer(state, sources).RaiseFloors(ctx, 0) // which only reads them
	if err != nil {
		return err
	}
	_, err = s.replica.RaiseFloor(ctx, floor)
	return err
}

func (s *Streamer) syncer(state *metadata.State, sources []ring.NodeID) *repair.Syncer {
	targets := []ring.NodeID{s.self}
	return s.repairer.NewSyncer(state.Epoch, slices.Concat(sources, targets), targets)
}

// Cleanup deletes the ranges that this node is sent no writes for under state.
func (s *Streamer) Cleanup(ctx context.Context, state *metadata.State) error {
	var keep []replica.Extent
	for _, keyspace := range state.Schema.Keyspaces() {
		placement := state.Placement(keyspace.Name)
		if placement == nil {
			continue
		}
		held := replica.Extent{Spans: rpc.SpansOf(placement.Held(s.self)...)}
		for _, table := range keyspace.SortedTables() {
			held.Tables = append(held.Tables, table.Storage)
		}
		keep = append(keep, held)
	}
	if err := s.replica.Cleanup(ctx, keep...); err != nil {
		return fmt.Errorf("cleaning up: %w", err)
	}
	if state.Speaks(metadata.Level5) {
		_ = s.replica.ForgetMoves(ctx, state.Settled) // on a full disk that waits for the next move
	}
	return nil
}
