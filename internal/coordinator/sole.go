package coordinator

import (
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// A solePath is the path of a request whose only replica is this node. It takes no timer, channel
// or goroutine, and checks the route's epoch after the work, as a peer would.
type solePath struct{ c *Coordinator }

func (solePath) planWrite(route) (quorum, error) { return nil, nil }

func (s solePath) beginWrite(ctx context.Context, w plannedWrite, kind WriteType) (Pending, error) {
	position, err := s.c.replica.Apply(ctx, w.mutation)
	switch {
	case err != nil:
		return Pending{}, soleOutcome(err, w.level, kind)
	case !s.c.epochHolds(&w.route):
		return Pending{}, rpc.ErrStale
	case s.c.replica.Store().Durable(position):
		return Pending{}, nil
	}
	return Pending{c: s.c, position: position, level: w.level}, nil
}

func (s solePath) increment(ctx context.Context, r route, u row.Update) (row.Mutation, error) {
	totals, err := s.c.replica.Increment(ctx, u)
	if err != nil || s.c.epochHolds(&r) {
		return nil, soleOutcome(err, r.level, WriteCounter)
	}
	return row.Mutation{totals}, nil
}

func (s solePath) readDirectly(ctx context.Context, r route, q *row.Query, settled bool) (row.Iterator, error) {
	// Any are from when there were more replicas, which are no longer asked.
	if _, err := s.c.replica.AwaitCommits(ctx, q); err != nil {
		return nil, soleOutcome(err, r.level, "")
	}
	if !settled {
		return s.c.readOwnCopy(ctx, &r, q)
	}
	it, decided, err := s.c.replica.ReadDecided(ctx, q)
	if err != nil || !decided {
		return nil, soleOutcome(err, r.level, "")
	}
	return s.c.admitScan(ctx, &r, q, it), nil
}

func (s solePath) beginPage(_ context.Context, r route, request readRequest) (pendingPage, error) {
	request.PurgeBefore = 0 // there is no other replica that could have purged more
	request.Commits = true
	request.Patience = s.c.cfg.ReadTimeout
	return &ownPage{c: s.c, route: r, request: request}, nil
}

func (s solePath) agree(ctx context.Context, r route, request *casRequest) (err error) {
	c := s.c
	switch {
	case request.Decide == nil && r.placement == nil:
		request.current, err = c.Read(ctx, One, request.Read)
		return err
	case request.Decide == nil:
		// One acceptor cannot hold half a proposal, so there is nothing for a round to shut out.
		request.current, err = c.ReadSettled(ctx, request.Read)
		return err
	}
	if !r.sole(request.Commit) {
		if err := c.available(request.Commit, r.writeQuorum(request.Commit)); err != nil {
			return err
		}
	}
	subject := request.subject()
	if len(r.state.Nodes) > 1 && r.placement != nil {
		// Or a proposer on another node would be outbid for ever.
		turn := c.newTurn(&r, &subject)
		c.takeTurn(ctx, &turn, &r, &subject)
		defer c.endTurn(ctx, &turn)
	}
	err = c.replica.Decide(ctx, &subject, request.Read, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		// The key is locked, and a move waits for the locks before it copies anything.
		now := c.cluster.State()
		if now != r.state && now.Placement(r.table.Keyspace) != r.placement {
			return nil, rpc.ErrStale
		}
		return request.Decide(current, timestamp)
	})
	return soleOutcome(err, request.Serial, request.kind)
}

// An ownPage is a sole replica's page, which is read when it is waited for.
type ownPage struct {
	c       *Coordinator
	route   route
	request readRequest
}

func (*ownPage) notify(f func(ready bool)) { f(false) }

func (p *ownPage) wait(ctx context.Context) (replica.Page, []replica.Subject, error) {
	buffer := p.request.emptyBuffer()
	encoded, state, err := p.c.rpc.AppendPage(ctx, slices.Grow(*buffer, rpc.UsualPageBytes), &p.request.ReadRequest)
	*buffer = encoded
	if err == nil {
		err = p.c.replica.Store().Await(ctx, state.After)
	}
	switch {
	case err != nil:
		return replica.Page{}, nil, slowAsTimeout(err, p.route.level)
	case !p.c.epochHolds(&p.route):
		return replica.Page{}, nil, rpc.ErrStale
	}
	page, err := replica.DecodePage(&p.request.Query, encoded)
	return page, state.Open, err
}
