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
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

// mendInterval is how often the replica's gaps are looked at.
const mendInterval = time.Second

// mendForever fills the gaps that scrubs leave in this replica, from the other replicas.
func (c *Coordinator) mendForever() {
	complaints := rate.Sometimes{Interval: time.Minute}
	for wait.Sleep(c.ctx, mendInterval) == nil {
		byTable := map[row.TableID][]replica.Gap{}
		for _, gap := range c.replica.Incomplete() {
			byTable[row.TableID(gap.Table)] = append(byTable[row.TableID(gap.Table)], gap)
		}
		for table, gaps := range byTable {
			if err := c.mend(c.ctx, table, gaps); err != nil && c.ctx.Err() == nil {
				complaints.Do(func() {
					c.cfg.Logger.Warn("keys that were lost to disk damage cannot be copied from the other replicas yet. "+
						"If those have lost them too, restart one of the nodes with --accept-data-loss", "error", err)
				})
			}
		}
	}
}

// mend deletes what is left in a table's gaps, and copies them afresh from all other replicas.
func (c *Coordinator) mend(ctx context.Context, id row.TableID, gaps []replica.Gap) error {
	state := c.cluster.State()
	table := state.Schema.Stored(id)
	if table == nil {
		return c.replica.CloseGaps(ctx, gaps)
	}
	// Nothing is deleted before it is known that the others can make up for it.
	var spans []replica.Span
	for _, t := range c.transfersFor(state, table, gaps) {
		if err := c.checkSources(ctx, state, table, t); err != nil {
			return fmt.Errorf("%s: %w", table, err)
		}
		spans = append(spans, spanOf(t.Range))
	}
	if slices.ContainsFunc(gaps, func(g replica.Gap) bool { return !g.Emptied }) {
		if err := c.replica.EmptyGaps(ctx, gaps, spans); err != nil {
			return err
		}
		for i := range gaps {
			gaps[i].Emptied = true
		}
	}
	// What this node acknowledged before is then either on another replica of its quorum, or refused there.
	if err := c.fence(ctx); err != nil {
		return err
	}
	state = c.cluster.State()
	for _, t := range c.transfersFor(state, table, gaps) {
		if err := c.copyRange(replica.Mending(ctx), state, t, table); err != nil {
			return err
		}
	}
	if err := c.replica.CloseGaps(ctx, gaps); err != nil {
		return err
	}
	c.cfg.Logger.Info("copied the keys that were lost to disk damage from the other replicas", "table", table.String())
	return nil
}

// transfersFor returns, in order, the ranges that cover the gaps and have other replicas to copy from.
func (c *Coordinator) transfersFor(state *metadata.State, table *schema.Table, gaps []replica.Gap) (transfers []cluster.Transfer) {
	placement := state.Placement(table.Keyspace)
	if placement == nil {
		return nil
	}
	for _, span := range joinSpans(gaps) {
		for _, r := range placement.Ranges() {
			first, last := max(span.First, r.Range.Start+1), min(span.Last, r.Range.End)
			from := slices.DeleteFunc(slices.Clone(r.Read), func(id ring.NodeID) bool { return id == c.self || state.Node(id).Lost() })
			if first <= last && len(from) > 0 && slices.Contains(r.Write, c.self) {
				transfers = append(transfers, cluster.Transfer{Keyspace: table.Keyspace, Range: ring.Range{Start: first - 1, End: last}, From: from})
			}
		}
	}
	return transfers
}

// joinSpans returns the tokens of the gaps in order, with those that overlap joined.
func joinSpans(gaps []replica.Gap) (spans []replica.Span) {
	for _, g := range slices.SortedFunc(slices.Values(gaps), func(a, b replica.Gap) int { return cmp.Compare(a.Span.First, b.Span.First) }) {
		if last := len(spans) - 1; last >= 0 && g.Span.First <= spans[last].Last {
			spans[last].Last = max(spans[last].Last, g.Span.Last)
		} else {
			spans = append(spans, g.Span)
		}
	}
	return spans
}

// checkSources has every source of a transfer show that it is up, and has no gap there itself.
func (c *Coordinator) checkSources(ctx context.Context, state *metadata.State, table *schema.Table, t cluster.Transfer) error {
	if !c.cluster.Clock().Checked {
		return errUnchecked
	}
	s := &syncer{c: c, epoch: state.Epoch}
	request := readRequest{PageRequest: replica.PageRequest{Query: row.Query{Table: table.Storage, Range: spanOf(t.Range).Keys(), Limit: 1}}, digest: true}
	return s.each(t.From, func(_ int, node ring.NodeID) error {
		if !c.alive(node) {
			return fmt.Errorf("%s is down", state.Node(node))
		}
		_, err := s.step(ctx, node, verbFetch, request.encode(nil))
		return err
	})
}

// errUnchecked holds back work that would make lasting changes by the time.
var errUnchecked = errors.New("this node's clock has not been checked against a peer's")
