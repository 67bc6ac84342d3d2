package coordinator

import (
	"context"
	"math"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// fence makes a replica that is asked anything from now on refuse the requests that are under way.
// The first feature level has no such change, and waits for them to time out.
func (c *Coordinator) fence(ctx context.Context) error {
	if !c.cluster.State().Speaks(metadata.Level2) {
		return wait.Sleep(ctx, c.cfg.ReadTimeout+2*c.cfg.WriteTimeout)
	}
	return c.cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) { return metadata.Change{Fence: true}, nil })
}

// FinishProposals returns once every compare-and-set on a table that was decided under an earlier
// definition of it has been committed, or never can be. It needs every replica up,
// since one alone may hold such a proposal.
func (c *Coordinator) FinishProposals(ctx context.Context, table row.TableID) error {
	if len(c.cluster.State().Nodes) == 1 {
		return c.replica.Drain(ctx)
	}
	// A fence disturbs requests, so it is not raised for an attempt that must fail.
	if err := c.eachSyncer(table, func(*syncer, replica.Span) error { return nil }); err != nil {
		return err
	}
	if err := c.fence(ctx); err != nil {
		return err
	}
	return c.eachSyncer(table, func(s *syncer, span replica.Span) error { return c.retireRounds(ctx, s, table, span) })
}

// eachSyncer calls f for each range of a table that has replicas, with a syncer of all of them.
func (c *Coordinator) eachSyncer(table row.TableID, f func(*syncer, replica.Span) error) error {
	for covered := int64(math.MinInt64); covered < math.MaxInt64; {
		r, err := c.route(table, covered+1)
		if err != nil || r.placement == nil {
			return err
		}
		s, err := c.syncerOf(&r)
		if err == nil && len(s.nodes) > 0 {
			err = f(s, replica.Span{First: covered + 1, Last: r.Range.End})
		}
		if err != nil {
			return err
		}
		covered = r.Range.End
	}
	return nil
}

// CheckSchema is for a compare-and-set whose decision depends on the schema. Once it has passed in
// Decide, this node knows every table that an earlier decision on the same data knew.
func (c *Coordinator) CheckSchema() error {
	if c.cluster.Behind() {
		return &Unavailable{Consistency: Serial, Required: 1, Reason: "this node cannot fetch the latest schema"}
	}
	return nil
}
