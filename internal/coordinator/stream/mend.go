package stream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// gapPollInterval is how often the replica is asked whether it has gaps.
const gapPollInterval = time.Second

// mendBackoff spaces the attempts at gaps that cannot be filled.
var mendBackoff = wait.Backoff{Delay: 2 * time.Second, MaxDelay: 8 * time.Second}

// MendGaps fills the gaps that scrubs leave in this replica, until ctx ends. It deletes what is left in
// each, and copies it afresh from all other replicas. A gap whose replicas cannot do that holds up no other.
func (s *Streamer) MendGaps(ctx context.Context) {
	m := mender{Streamer: s}
	warnings := rate.Sometimes{Interval: time.Minute}
	attempt := func() error {
		err := m.mendAll(ctx)
		if err == nil || ctx.Err() != nil {
			return nil
		}
		s.mendErr.Store(&err)
		warnings.Do(func() {
			s.logger.Warn("some keys that were lost to disk damage cannot be copied from the other replicas yet", "error", err)
		})
		return err
	}
	for wait.Sleep(ctx, gapPollInterval) == nil {
		if mendBackoff.Retry(ctx, attempt, nil) == nil {
			s.mendErr.Store(nil)
		}
	}
}

// MendError returns what holds up the filling of gaps, or nil.
func (s *Streamer) MendError() error {
	if err := s.mendErr.Load(); err != nil {
		return *err
	}
	return nil
}

// A mender is the state of MendGaps.
type mender struct {
	*Streamer
	// fenced means that there has been a fence since a gap was last emptied.
	fenced bool
}

// mendAll tries every gap once, and returns the first failure.
func (m *mender) mendAll(ctx context.Context) (failure error) {
	byTable := map[row.TableID][]replica.Gap{}
	for _, gap := range m.replica.Incomplete() {
		id := row.TableID(gap.Table)
		byTable[id] = append(byTable[id], gap)
	}
	for id, gaps := range byTable {
		err := panics.Survive(m.logger, func() error { return m.mendTable(ctx, id, gaps) })
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (m *mender) mendTable(ctx context.Context, id row.TableID, gaps []replica.Gap) error {
	state := m.cluster.State()
	table := state.Schema.Stored(id)
	if table == nil {
		return m.replica.ReplaceGaps(ctx, gaps)
	}
	parts := m.splitByRange(state, table, gaps)
	if err := m.replica.ReplaceGaps(ctx, gaps, parts...); err != nil {
		return err
	}
	failure := m.empty(ctx, table, parts)
	emptied := slices.DeleteFunc(parts, func(gap replica.Gap) bool { return !gap.Emptied })
	failure = cmp.Or(failure, m.fillAll(ctx, table, emptied))
	if failure != nil {
		return fmt.Errorf("%s: %w", table, failure)
	}
	m.logger.Info("copied the keys that were lost to disk damage from the other replicas", "table", table.String())
	return nil
}

// splitByRange cuts gaps at the ends of ranges. It leaves out the parts that there is no other copy of, or no use for.
func (m *mender) splitByRange(state *metadata.State, table *schema.Table, gaps []replica.Gap) (parts []replica.Gap) {
	for _, gap := range gaps {
		for _, replicas := range state.Placement(table.Keyspace).Ranges() {
			tokens := repair.SpanOf(replicas.Range)
			part := gap
			part.Span.First = max(gap.Span.First, tokens.First)
			part.Span.Last = min(gap.Span.Last, tokens.Last)
			if part.Span.First > part.Span.Last {
				continue
			}
			if slices.Contains(replicas.Write, m.self) && len(m.sources(state, &replicas)) > 0 {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// sources returns the other nodes that have a range, up or down.
func (m *mender) sources(state *metadata.State, replicas *ring.Replicas) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(replicas.Read), func(id ring.NodeID) bool { return id == m.self || state.Node(id).Lost() })
}

// transferOf returns what must be copied to fill a gap, if all its sources are up.
func (m *mender) transferOf(state *metadata.State, table *schema.Table, gap replica.Gap) (cluster.Transfer, error) {
	placement := state.Placement(table.Keyspace)
	if placement == nil {
		return cluster.Transfer{}, rpc.ErrStale
	}
	replicas := placement.For(gap.Span.First)
	if !replicas.Range.Contains(gap.Span.Last) {
		return cluster.Transfer{}, rpc.ErrStale
	}
	sources := m.sources(state, replicas)
	for _, id := range sources {
		if !m.cluster.Alive(id) {
			return cluster.Transfer{}, fmt.Errorf("%s is down", state.Node(id))
		}
	}
	tokens := ring.Range{Start: gap.Span.First - 1, End: gap.Span.Last}
	return cluster.Transfer{Keyspace: table.Keyspace, Range: tokens, From: sources}, nil
}

// empty empties, and marks so, the gaps whose sources have shown that they can read all of them.
func (m *mender) empty(ctx context.Context, table *schema.Table, gaps []replica.Gap) error {
	unemptied := slices.DeleteFunc(slices.Clone(gaps), func(gap replica.Gap) bool { return gap.Emptied })
	ready, failure := m.readable(ctx, table, unemptied)
	if len(ready) == 0 {
		return failure
	}
	m.fenced = false
	if err := m.replica.EmptyGaps(ctx, ready); err != nil {
		return err
	}
	for i, gap := range gaps {
		if slices.Contains(ready, gap) {
			gaps[i].Emptied = true
		}
	}
	return failure
}

// readable returns the gaps whose sources pass the check, and the first failure. A lost file
// leaves a gap in each of the node's ranges, so they share the wait for distant sources.
func (m *mender) readable(ctx context.Context, table *schema.Table, gaps []replica.Gap) (passed []replica.Gap, failure error) {
	for some := range slices.Chunk(gaps, maxTablesAtOnce) {
		failures := wait.All(ctx, len(some), func(i int) error { return m.checkSources(ctx, table, some[i]) })
		for i, err := range failures {
			if err == nil {
				passed = append(passed, some[i])
			}
			failure = cmp.Or(failure, err)
		}
	}
	return passed, failure
}

func (m *mender) checkSources(ctx context.Context, table *schema.Table, gap replica.Gap) error {
	state := m.cluster.State()
	t, err := m.transferOf(state, table, gap)
	if err != nil {
		return err
	}
	return m.repairer.NewSyncer(state.Epoch, t.From, nil).CheckReadable(ctx, table.Storage, gap.Span)
}

// fillAll fills gaps together where that saves round trips, and otherwise one by one, so that none holds up another.
func (m *mender) fillAll(ctx context.Context, table *schema.Table, gaps []replica.Gap) (failure error) {
	if len(gaps) > 1 && m.cluster.State().Speaks(metadata.Level5) && m.fill(ctx, table, gaps...) == nil {
		return nil
	}
	for _, gap := range gaps {
		failure = cmp.Or(failure, m.fill(ctx, table, gap))
	}
	return failure
}

// fill copies emptied gaps from their sources, and forgets them.
func (m *mender) fill(ctx context.Context, table *schema.Table, gaps ...replica.Gap) error {
	// What this node acknowledged before is then either on another replica of its quorum, or refused there.
	if !m.fenced {
		if err := m.repairer.Fence(ctx); err != nil {
			return err
		}
		m.fenced = true
	}
	state := m.cluster.State()
	var transfers []cluster.Transfer
	for _, gap := range gaps {
		t, err := m.transferOf(state, table, gap)
		if err != nil {
			return err
		}
		transfers = append(transfers, t)
	}
	if err := m.copyGaps(replica.Mending(ctx), state, table, transfers); err != nil {
		return err
	}
	return m.replica.ReplaceGaps(ctx, gaps)
}

func (m *mender) copyGaps(ctx context.Context, state *metadata.State, table *schema.Table, transfers []cluster.Transfer) error {
	if state.Speaks(metadata.Level5) {
		only := newPlan(state, m.self, []*schema.Table{table}, transfers)
		c := &copier{Streamer: m.Streamer, state: state, plans: map[string]*plan{table.Keyspace: only}, journal: newJournal()}
		return c.run(ctx)
	}
	for _, t := range transfers {
		if err := m.copyRows(ctx, state, t, table); err != nil {
			return err
		}
	}
	return nil
}
