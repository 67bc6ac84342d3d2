package stream

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// A second copy of a table is taken as files up to maxSecondCopyBytes, and less on a node with
	// little memory. A larger one is compared with the first, which takes round trips but no disk.
	maxSecondCopyBytes    = 1 << 20
	secondCopyMemoryShare = 64
)

// A copier brings the ranges of some plans to this node as files. It belongs to feature level 5.
type copier struct {
	*Streamer
	state   *metadata.State
	plans   map[string]*plan // by keyspace
	journal *journal
	// report, if set, is told of the progress, by one goroutine at a time.
	report func(cluster.Streamed)

	mu       sync.Mutex // orders reports, and guards expected
	expected int64      // bytes in all, by the sources' estimates
}

// wants is what each source is asked for.
type wants map[ring.NodeID][]replica.Extent

// run copies what the journal lacks.
func (c *copier) run(ctx context.Context) error {
	if err := c.adoptFloors(ctx, c.state, c.sources()); err != nil {
		return err
	}
	first := c.wanted(func(p *plan, table row.TableID, source ring.NodeID) (row.TableID, replica.Spans) {
		return table, c.journal.untouched(table, p.first[source])
	})
	if err := c.estimate(ctx, first); err != nil {
		return err
	}
	// A proposal that is copied as settled has then been committed by the time that the data is read.
	rounds := c.wanted(func(p *plan, table row.TableID, source ring.NodeID) (row.TableID, replica.Spans) {
		id := replica.RoundsTable(table)
		return id, c.journal.lacking(id, source, p.all[source])
	})
	if err := c.eachSource(ctx, rounds, c.pull); err != nil {
		return err
	}
	if err := c.eachSource(ctx, first, c.pull); err != nil {
		return err
	}
	others := c.wanted(func(p *plan, table row.TableID, source ring.NodeID) (row.TableID, replica.Spans) {
		return table, c.journal.lacking(table, source, p.all[source])
	})
	if err := c.eachSource(ctx, others, c.pullSmall); err != nil {
		return err
	}
	return c.compareRest(ctx)
}

func (c *copier) sources() []ring.NodeID {
	var sources []ring.NodeID
	for _, p := range c.plans {
		sources = slices.AppendSeq(sources, maps.Keys(p.all))
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// wanted asks, for each table and source, which stored table and tokens are wanted.
func (c *copier) wanted(of func(*plan, row.TableID, ring.NodeID) (row.TableID, replica.Spans)) wants {
	w := wants{}
	for _, p := range c.plans {
		for source := range p.all {
			for _, table := range p.tables {
				id, tokens := of(p, table.Storage, source)
				if len(tokens) > 0 {
					w[source] = replica.AddExtent(w[source], id, tokens)
				}
			}
		}
	}
	return w
}

// eachSource works with several sources at once. One that fails does not stop the others.
func (c *copier) eachSource(ctx context.Context, w wants, work func(context.Context, ring.NodeID, []replica.Extent) error) error {
	var group errgroup.Group
	group.SetLimit(rpc.MaxTransfers)
	for source, extents := range w { // in random order, so that the nodes of a move do not all queue at one
		group.Go(func() error {
			err := panics.Survive(c.logger, func() error { return work(ctx, source, extents) })
			if err != nil {
				return fmt.Errorf("copying from %s: %w", c.state.Node(source).Address, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// estimate finds out how much there is to copy, if anyone is to be told.
func (c *copier) estimate(ctx context.Context, w wants) error {
	if c.report == nil {
		return nil
	}
	c.expected = c.journal.takenBytes()
	return c.eachSource(ctx, w, func(ctx context.Context, source ring.NodeID, extents []replica.Extent) error {
		sizes, err := c.rpc.Source(source, c.state.Epoch).Measure(ctx, extents)
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, size := range sizes {
			c.expected += size
		}
		return err
	})
}

func (c *copier) reportProgress() {
	const almostAll = 0.99 // the estimate may have been low
	if c.report == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.journal.takenBytes()
	c.expected = max(c.expected, taken)
	c.report(cluster.Streamed{Share: min(float64(taken)/float64(max(c.expected, 1)), almostAll), Bytes: taken, Expected: c.expected})
}

// pullSmall pulls those tables of which the source has little to give.
func (c *copier) pullSmall(ctx context.Context, source ring.NodeID, extents []replica.Extent) error {
	sizes, err := c.rpc.Source(source, c.state.Epoch).Measure(ctx, extents)
	if err != nil {
		return err
	}
	limit := min(c.replica.Store().Memory()/secondCopyMemoryShare, maxSecondCopyBytes)
	var small []replica.Extent
	for _, extent := range extents {
		for i, table := range extent.Tables {
			if sizes[i] <= limit {
				small = replica.AddExtent(small, table, extent.Spans)
			}
		}
		sizes = sizes[len(extent.Tables):]
	}
	if len(small) == 0 {
		return nil
	}
	return c.pull(ctx, source, small)
}

// compareRest takes what this node still lacks from the sources that have sent no files.
func (c *copier) compareRest(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxTablesAtOnce)
	for _, p := range c.plans {
		for _, table := range p.tables {
			if !c.lacksAny(p, table.Storage) {
				continue
			}
			for _, t := range p.transfers {
				group.Go(func() error {
					return panics.Survive(c.logger, func() error { return c.compare(ctx, table, t) })
				})
			}
		}
	}
	return group.Wait()
}

func (c *copier) lacksAny(p *plan, table row.TableID) bool {
	for source, tokens := range p.all {
		if len(c.journal.lacking(table, source, tokens)) > 0 {
			return true
		}
	}
	return false
}

func (c *copier) compare(ctx context.Context, table *schema.Table, t cluster.Transfer) error {
	tokens := rpc.SpansOf(t.Range)
	t.From = slices.DeleteFunc(slices.Clone(t.From), func(source ring.NodeID) bool {
		return len(c.journal.lacking(table.Storage, source, tokens)) == 0
	})
	if len(t.From) == 0 {
		return nil
	}
	if err := c.sync(ctx, c.state, table, t.From, repair.SpanOf(t.Range)); err != nil {
		return err
	}
	var notes []note
	for _, source := range t.From {
		notes = append(notes, note{source: source, extents: replica.AddExtent(nil, table.Storage, tokens)})
	}
	defer c.reportProgress()
	return c.journal.record(ctx, notes...)
}
