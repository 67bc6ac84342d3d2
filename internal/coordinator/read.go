package coordinator

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// Read returns what q selects, tombstones included, as level of its replicas have it
// between them. The iterator fetches more for as long as it is pulled, and keeps ctx and
// q until it is closed. Paxos covers one partition, so a range at a serial level is a plain
// read of that level's quorum.
func (c *Coordinator) Read(ctx context.Context, level Consistency, q *row.Query) (row.Iterator, error) {
	c.traceRead(ctx, level, q)
	switch {
	case level == Any:
		return nil, &Invalid{"ANY ConsistencyLevel is only supported for writes"}
	case !level.Valid():
		return nil, &Invalid{fmt.Sprintf("Unknown %s", level)}
	case level.IsSerial() && q.Key != nil:
		return c.readSerial(ctx, level, q)
	}
	if err := c.admit(level, q.Table); err != nil {
		return nil, err
	}
	r, end, err := c.routeQuery(q)
	if err != nil {
		return nil, err
	}
	if end == nil && (r.sole(level) || (level == One || level == LocalOne) && c.readsAlone(&r)) {
		it, err := c.replica.Read(ctx, q)
		if err != nil {
			return nil, err
		}
		if c.epochHolds(&r) {
			return c.bounded(ctx, level, q, it), nil
		}
		it.Close()
	}
	return c.newPager(ctx, level, q).open()
}

// readsAlone reports whether this node's own copy is as good as any for a read of one replica.
func (c *Coordinator) readsAlone(r *route) bool {
	return slices.Contains(r.Read, c.self) && c.cluster.Condition(c.self) == 0 && len(c.replica.Incomplete()) == 0
}

// ReadSettled is a linearizable read of data that is written only by CAS with Commit at
// QUORUM. It is a quorum read, and writes nothing unless it meets an open round or
// replicas that differ.
func (c *Coordinator) ReadSettled(ctx context.Context, q *row.Query) (row.Iterator, error) {
	if err := c.admit(Quorum, q.Table); err != nil {
		return nil, err
	}
	c.traceRead(ctx, Quorum, q)
	if r, err := c.route(q.Table, firstToken(q)); err == nil && r.sole(Quorum) {
		it, ok, err := c.replica.ReadDecided(ctx, q)
		if err != nil {
			return nil, soleOutcome(err, Quorum, "")
		}
		if ok && c.epochHolds(&r) {
			return c.bounded(ctx, Quorum, q, it), nil
		}
		if ok {
			it.Close()
		}
	}
	p := c.newPager(ctx, Quorum, q)
	p.settle = true
	return p.open()
}

// routeQuery returns the route of the query's first token. If that does not serve the whole
// of a range, it also returns the key at which another is needed.
func (c *Coordinator) routeQuery(q *row.Query) (r route, end row.Key, err error) {
	if r, err = c.route(q.Table, firstToken(q)); err != nil || q.Key != nil || r.placement == nil {
		return r, nil, err
	}
	for last := r.Range.End; last < math.MaxInt64; {
		end = row.TokenKey(last + 1)
		if !q.Range.Reaches(end) {
			break
		}
		next := r.placement.For(last + 1)
		if !sameNodes(next.Read, r.Read) || !sameNodes(next.Write, r.Write) {
			return r, end, nil
		}
		last = next.Range.End
	}
	return r, nil, nil
}

func firstToken(q *row.Query) int64 {
	switch {
	case q.Key != nil:
		return q.Key.Token()
	case len(q.Range.Start) > 0:
		return q.Range.Start.Token()
	}
	return math.MinInt64
}

func sameNodes(a, b []ring.NodeID) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(id ring.NodeID) bool { return !slices.Contains(b, id) })
}

// readPage returns the next page of a query that lies within one route, and the open
// rounds that the replicas reported.
func (c *Coordinator) readPage(ctx context.Context, r *route, level Consistency, request readRequest) (replica.Page, []replica.Subject, error) {
	if r.sole(level) {
		request.Patience = c.cfg.ReadTimeout
		page, open, err := c.readOwnPage(ctx, r, request)
		return page, open, slowAsTimeout(err, level)
	}
	q := r.readQuorum(level)
	if err := c.available(level, q); err != nil {
		return replica.Page{}, nil, err
	}
	request.Digest = true
	nodes := c.nearest(make([]ring.NodeID, 0, usualReplicas), r, firstToken(&request.Query))
	nodes = slices.DeleteFunc(nodes, func(id ring.NodeID) bool { return !q.includes(id) })
	replies, err := c.gather(ctx, make([]rpc.ReadReply, 0, usualReplicas), r, level, q, nodes, &request)
	if err != nil {
		return replica.Page{}, nil, err
	}
	if page, ok := agreedPage(replies); ok {
		decoded, err := replica.DecodePage(&request.Query, page)
		return decoded, openRounds(replies), err
	}
	if slices.ContainsFunc(replies, func(reply rpc.ReadReply) bool { return reply.Page == nil }) {
		// Ask those who have just answered first.
		for _, reply := range slices.Backward(replies) {
			nodes = slices.Insert(slices.DeleteFunc(nodes, func(id ring.NodeID) bool { return id == reply.From }), 0, reply.From)
		}
		request.Digest = false
		if replies, err = c.gather(ctx, replies[:0], r, level, q, nodes, &request); err != nil {
			return replica.Page{}, nil, err
		}
	}
	merged, err := rpc.MergePages(&request.PageRequest, replies)
	if err == nil && request.Query.Lookup != nil {
		page, err := c.recheck(ctx, r, level, &request.Query, &merged)
		return page, nil, err
	}
	if err == nil {
		err = c.repairRead(ctx, level, &merged, request.Query.Reverse)
	}
	return merged.Page, openRounds(replies), err
}

func (c *Coordinator) readOwnPage(ctx context.Context, r *route, request readRequest) (replica.Page, []replica.Subject, error) {
	buffer := cmp.Or(request.buffer, new([]byte))
	encoded, state, err := c.rpc.AppendPage(ctx, slices.Grow((*buffer)[:0], rpc.UsualPageBytes), &request.ReadRequest)
	*buffer = encoded
	if err == nil {
		err = c.replica.Store().Await(ctx, state.After)
	}
	switch {
	case err != nil:
		return replica.Page{}, nil, err
	case !c.epochHolds(r):
		return replica.Page{}, nil, rpc.ErrStale
	}
	page, err := replica.DecodePage(&request.Query, encoded)
	return page, state.Open, err
}

// A readRequest asks for one page.
type readRequest struct {
	rpc.ReadRequest
	// buffer, if set, is reused for the page of a sole replica.
	buffer *[]byte
}

func (c *Coordinator) newReadRequest(state *metadata.State, q *row.Query, purgeBefore int64) readRequest {
	return readRequest{ReadRequest: rpc.NewReadRequest(state, q, purgeBefore, c.cfg.PageRowBytes)}
}
