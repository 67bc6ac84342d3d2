package coordinator

import (
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// Increment applies an update whose counter cells come from row.Builder.Increment. One
// replica, the leader, turns the changes into its own new totals, and those are replicated
// as any write is. It keeps no reference to u.
func (c *Coordinator) Increment(ctx context.Context, level Consistency, u row.Update) error {
	switch {
	case level == Any:
		return &Invalid{"Consistency level ANY is not yet supported for counter tables"}
	case level.IsSerial():
		return &Invalid{"Counter operations are inherently non-serializable"}
	case !level.Valid():
		return checkWriteLevel(level)
	}
	if err := c.admit(level, u.Table); err != nil {
		return err
	}
	c.traceRoute(ctx, "Increment", level, u.Table, u.Key)
	var totals row.Mutation
	err := rerouting(level, WriteCounter, func() error {
		r, err := c.routeAt(level, u.Table, u.Key.Token())
		if err != nil {
			return err
		}
		totals, err = r.path.increment(ctx, r, u)
		return err
	})
	if err != nil || totals == nil {
		return err
	}
	return unknownOutcome(c.writeAll(ctx, level, WriteCounter, totals), level, WriteCounter)
}

// increment asks the nearest replica that will lead.
func (p quorumPath) increment(ctx context.Context, r route, u row.Update) (row.Mutation, error) {
	c, level := p.c, r.level
	q := r.writeQuorum(level)
	if err := c.available(level, q); err != nil {
		return nil, err
	}
	poll := c.newPoll(r.state, level, q, c.cfg.WriteTimeout)
	payload := rpc.EncodeIncrement(c.nextID(), u)
	for _, leader := range c.counterLeaders(&r, u.Key.Token()) {
		poll.ask(ctx, leader, rpc.VerbIncrement, payload)
		if _, err := poll.await(ctx, quorum{{[]ring.NodeID{leader}, 1}}); err != nil {
			return nil, err
		}
		a := poll.answers().of(leader)
		if a.err == nil {
			return rpc.DecodeTotals(a.body)
		}
		if !rpc.Refused(a.err) {
			break
		}
	}
	return nil, poll.shortfall(q, WriteCounter, false)
}

// counterLeaders returns the live replicas, the best first. An increment waits for its leader's
// disk alone, so of those that are equally near a slow one comes last.
func (c *Coordinator) counterLeaders(r *route, spread int64) []ring.NodeID {
	rank := func(id ring.NodeID) int {
		if c.cluster.SlowDisk(id) {
			return 2*c.distance(r, id) + 1
		}
		return 2 * c.distance(r, id)
	}
	leaders := c.nearest(nil, r, spread)
	slices.SortStableFunc(leaders, func(a, b ring.NodeID) int { return rank(a) - rank(b) })
	return leaders
}
