package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// The replica's gaps are looked at after a pause that doubles from the first of these to the second while they stay.
const (
	minMendDelay = time.Second
	maxMendDelay = 8 * time.Second
)

// A mender fills the gaps that scrubs leave in this replica. It deletes what is left in each, and
// copies it afresh from all other replicas. A gap whose replicas cannot do that holds up no other.
type mender struct {
	*Coordinator
	// fenced means that there has been a fence since a gap was last emptied.
	fenced bool
}

func (c *Coordinator) mendForever() {
	m := mender{Coordinator: c}
	complaints := rate.Sometimes{Interval: time.Minute}
	for delay := minMendDelay; wait.Sleep(c.ctx, delay) == nil; {
		byTable := map[row.TableID][]replica.Gap{}
		for _, gap := range c.replica.Incomplete() {
			byTable[row.TableID(gap.Table)] = append(byTable[row.TableID(gap.Table)], gap)
		}
		var trouble error
		for table, gaps := range byTable {
			trouble = cmp.Or(trouble, panics.Survive(c.cfg.Logger, func() error { return m.mend(c.ctx, table, gaps) }))
		}
		if trouble == nil || c.ctx.Err() != nil {
			c.mendTrouble.Store(nil)
			delay = minMendDelay
			continue
		}
		c.mendTrouble.Store(&trouble)
		delay = min(2*delay, maxMendDelay)
		complaints.Do(func() {
			c.cfg.Logger.Warn("some keys that were lost to disk damage cannot be copied from the other replicas yet", "error", trouble)
		})
	}
}

func (m *mender) mend(ctx context.Context, id row.TableID, gaps []replica.Gap) error {
	state := m.cluster.State()
	table := state.Schema.Stored(id)
	if table == nil {
		return m.replica.ReplaceGaps(ctx, gaps)
	}
	parts := m.cutByRange(state, table, gaps)
	if err := m.replica.ReplaceGaps(ctx, gaps, parts...); err != nil {
		return err
	}
	trouble := m.empty(ctx, table, parts)
	for _, gap := range parts {
		if gap.Emptied {
			trouble = cmp.Or(trouble, m.fill(ctx, table, gap))
		}
	}
	if trouble != nil {
		return fmt.Errorf("%s: %w", table, trouble)
	}
	m.cfg.Logger.Info("copied the keys that were lost to disk damage from the other replicas", "table", table.String())
	return nil
}

// cutByRange cuts gaps at the ends of ranges. It leaves out the parts that there is no other copy of, or no use for.
func (m *mender) cutByRange(state *metadata.State, table *schema.Table, gaps []replica.Gap) (parts []replica.Gap) {
	for _, gap := range gaps {
		for _, r := range state.Placement(table.Keyspace).Ranges() {
			part := gap
			part.Span = replica.Span{First: max(gap.Span.First, r.Range.Start+1), Last: min(gap.Span.Last, r.Range.End)}
			if part.Span.First <= part.Span.Last && len(m.sources(state, &r)) > 0 && slices.Contains(r.Write, m.self) {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

func (m *mender) sources(state *metadata.State, r *ring.Replicas) []ring.NodeID {
	return slices.DeleteFunc(slices.Clone(r.Read), func(id ring.NodeID) bool { return id == m.self || state.Node(id).Lost() })
}

// transferOf returns what must be copied to fill a gap, if all its sources are up.
func (m *mender) transferOf(state *metadata.State, table *schema.Table, gap replica.Gap) (cluster.Transfer, error) {
	t := cluster.Transfer{Keyspace: table.Keyspace, Range: ring.Range{Start: gap.Span.First - 1, End: gap.Span.Last}}
	placement := state.Placement(table.Keyspace)
	if placement == nil || !placement.For(gap.Span.First).Range.Contains(gap.Span.Last) {
		return t, rpc.ErrStale
	}
	t.From = m.sources(state, placement.For(gap.Span.First))
	for _, id := range t.From {
		if !m.alive(id) {
			return t, fmt.Errorf("%s is down", state.Node(id))
		}
	}
	return t, nil
}

// empty empties, and marks so, the gaps whose other replicas have shown that they can read all of them.
func (m *mender) empty(ctx context.Context, table *schema.Table, gaps []replica.Gap) (trouble error) {
	var ready []replica.Gap
	for _, gap := range gaps {
		if gap.Emptied {
			continue
		}
		if err := m.checkSources(ctx, table, gap); err != nil {
			trouble = cmp.Or(trouble, err)
		} else {
			ready = append(ready, gap)
		}
	}
	if len(ready) == 0 {
		return trouble
	}
	m.fenced = false
	if err := m.replica.EmptyGaps(ctx, ready); err != nil {
		return err
	}
	for i := range gaps {
		gaps[i].Emptied = gaps[i].Emptied || slices.Contains(ready, gaps[i])
	}
	return trouble
}

func (m *mender) checkSources(ctx context.Context, table *schema.Table, gap replica.Gap) error {
	state := m.cluster.State()
	t, err := m.transferOf(state, table, gap)
	for _, id := range []row.TableID{replica.RoundsTable(table.Storage), table.Storage} {
		if err != nil {
			break
		}
		s := &syncer{c: m.Coordinator, epoch: state.Epoch, table: id}
		err = s.each(t.From, func(_ int, node ring.NodeID) error {
			_, err := s.hashes(ctx, node, gap.Span)
			return err
		})
	}
	return err
}

func (m *mender) fill(ctx context.Context, table *schema.Table, gap replica.Gap) error {
	// What this node acknowledged before is then either on another replica of its quorum, or refused there.
	if !m.fenced {
		if err := m.fence(ctx); err != nil {
			return err
		}
		m.fenced = true
	}
	state := m.cluster.State()
	t, err := m.transferOf(state, table, gap)
	if err == nil {
		err = m.copyRange(replica.Mending(ctx), state, t, table)
	}
	if err != nil {
		return err
	}
	return m.replica.ReplaceGaps(ctx, []replica.Gap{gap})
}

// errUnchecked holds back work that would make lasting changes by the time.
var errUnchecked = errors.New("this node's clock has not been checked against a peer's")
