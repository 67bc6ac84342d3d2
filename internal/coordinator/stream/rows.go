package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// maxTablesAtOnce is how many tables or ranges are synced side by side. A small one costs little but round trips.
const maxTablesAtOnce = 4

// streamRows is how a move copies below feature level 5: one range after another.
func (s *Streamer) streamRows(ctx context.Context, state *metadata.State, transfers []cluster.Transfer, report func(cluster.Streamed)) error {
	var total, done float64
	for _, t := range transfers {
		total += t.Range.Share()
	}
	for _, t := range transfers {
		key := fmt.Sprint(t.Keyspace, t.Range)
		keyspace := s.cluster.State().Schema.Keyspace(t.Keyspace)
		if keyspace != nil && !s.phase.rows[key] {
			if err := s.copyRows(ctx, state, t, keyspace.SortedTables()...); err != nil {
				return err
			}
			s.phase.rows[key] = true
		}
		done += t.Range.Share()
		report(cluster.Streamed{Share: done / total})
	}
	return nil
}

// copyRows gives this node what a transfer's sources have of some tables, their ballot floors included.
func (s *Streamer) copyRows(ctx context.Context, state *metadata.State, t cluster.Transfer, tables ...*schema.Table) error {
	if err := s.adoptFloors(ctx, state, t.From); err != nil {
		return err
	}
	copyTable := func(_ int, table *schema.Table) error {
		return s.sync(ctx, state, table, t.From, repair.SpanOf(t.Range))
	}
	for some := range slices.Chunk(tables, maxTablesAtOnce) {
		if err := wait.Each(ctx, some, copyTable); err != nil {
			return err
		}
	}
	return nil
}

// sync writes the rows and the Paxos state that some sources have, and this node lacks.
func (s *Streamer) sync(ctx context.Context, state *metadata.State, table *schema.Table, sources []ring.NodeID, span replica.Span) error {
	err := s.syncer(state, sources).Sync(ctx, table.Storage, span)
	// A table that was truncated meanwhile has been written to both sides from its start.
	if err != nil && s.cluster.State().Schema.Stored(table.Storage) != nil {
		return fmt.Errorf("copying tokens %d to %d of %s: %w", span.First, span.Last, table, err)
	}
	return nil
}
