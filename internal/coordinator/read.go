package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// Read returns what q selects, tombstones included, as level of its replicas have it
// between them. The iterator fetches more for as long as it is pulled, and keeps ctx and
// q until it is closed.
func (c *Coordinator) Read(ctx context.Context, level Consistency, q *row.Query) (row.Iterator, error) {
	c.traceRead(ctx, level, q)
	switch {
	case level == Any:
		return nil, &Invalid{"ANY ConsistencyLevel is only supported for writes"}
	case !level.Valid():
		return nil, &Invalid{fmt.Sprintf("Unknown %s", level)}
	case level.IsSerial():
		return c.readSerial(ctx, level, q)
	}
	r, end, err := c.routeQuery(q)
	if err != nil {
		return nil, err
	}
	if end == nil && (r.sole(level) || (level == One || level == LocalOne) && slices.Contains(r.Read, c.self)) {
		it, err := c.replica.Read(ctx, q)
		if err != nil || c.stands(&r) {
			return it, err
		}
		it.Close()
	}
	return c.newPager(ctx, level, q).open()
}

// ReadSettled is a linearizable read of data that is written only by CAS with Commit at
// QUORUM. It is a quorum read, and writes nothing unless it meets an open round or
// replicas that differ.
func (c *Coordinator) ReadSettled(ctx context.Context, q *row.Query) (row.Iterator, error) {
	c.traceRead(ctx, Quorum, q)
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
		return c.readOwnPage(ctx, r, request)
	}
	q := r.readQuorum(level)
	if err := c.available(level, q); err != nil {
		return replica.Page{}, nil, err
	}
	request.PurgeBefore = purgeBefore(r.state, r.table, request.Query.Now)
	request.digest = true
	nodes := slices.DeleteFunc(c.nearest(r, firstToken(&request.Query)), func(id ring.NodeID) bool { return !q.includes(id) })
	replies, err := c.gather(ctx, r, level, q, nodes, &request)
	if err != nil {
		return replica.Page{}, nil, err
	}
	if page, ok := agreedPage(replies); ok {
		decoded, err := replica.DecodePage(request.Query.Table, page)
		return decoded, openRounds(replies), err
	}
	if slices.ContainsFunc(replies, func(reply readReply) bool { return reply.page == nil }) {
		// Ask those who have just answered first.
		for _, reply := range slices.Backward(replies) {
			nodes = slices.Insert(slices.DeleteFunc(nodes, func(id ring.NodeID) bool { return id == reply.from }), 0, reply.from)
		}
		request.digest = false
		if replies, err = c.gather(ctx, r, level, q, nodes, &request); err != nil {
			return replica.Page{}, nil, err
		}
	}
	merged, err := reconcile(&request.PageRequest, replies)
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
	encoded, end, err := c.replica.AppendPage(ctx, make([]byte, 0, usualPageBytes), &request.PageRequest)
	if err != nil {
		return replica.Page{}, nil, err
	}
	open, err := c.roundsBehind(ctx, &request, end)
	switch {
	case err != nil:
		return replica.Page{}, nil, err
	case !c.stands(r):
		return replica.Page{}, nil, errStale
	}
	page, err := replica.DecodePage(request.Query.Table, encoded)
	return page, open, err
}

// gather asks the first of the nodes for data, and as many more as q needs for what the
// request says. For each that fails, and when one is slow, it asks a spare for data.
func (c *Coordinator) gather(ctx context.Context, r *route, level Consistency, q quorum, nodes []ring.NodeID, request *readRequest) ([]readReply, error) {
	p := c.newPoll(r.state, level, q, len(nodes), c.cfg.ReadTimeout)
	contacts, spares := pick(q, nodes)
	full := request.encode(nil)
	asRequested := slices.Clone(full)
	full[0] &^= readDigest
	began := time.Now()
	p.askAll(ctx, contacts, verbRead, func(id ring.NodeID) []byte {
		if id == contacts[0] {
			return full
		}
		return asRequested
	})
	var alarm <-chan time.Time
	if len(spares) > 0 {
		timer := time.NewTimer(c.readPace.patience())
		defer timer.Stop()
		alarm = timer.C
	}
	replies := make([]readReply, 0, len(nodes))
	for !p.won() {
		if p.lost() {
			i := slices.IndexFunc(spares, func(id ring.NodeID) bool { return q.wants(id, p.mayGrant) })
			if i < 0 {
				return nil, p.shortfall("", len(contacts) > 0 && p.hasGranted(contacts[0]))
			}
			p.ask(ctx, spares[i], verbRead, full)
			spares = slices.Delete(spares, i, i+1)
			continue
		}
		switch a, err := p.next(ctx, alarm); {
		case errors.Is(err, errSlow):
			spares = c.speculate(ctx, &p, spares, full)
		case err != nil:
			return nil, err
		case a.err == nil:
			reply, err := decodeReadReply(a.from, request.Query.Table, a.body)
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
			p.grant(a.from)
		}
	}
	c.readPace.observe(time.Since(began))
	return replies, nil
}

// pick splits nodes into the first that meet q, and the rest.
func pick(q quorum, nodes []ring.NodeID) (contacts, spares []ring.NodeID) {
	room := make([]ring.NodeID, 2*len(nodes))
	contacts, spares = room[:0:len(nodes)], room[len(nodes):len(nodes)]
	for _, id := range nodes {
		if q.wants(id, func(other ring.NodeID) bool { return slices.Contains(contacts, other) }) {
			contacts = append(contacts, id)
		} else {
			spares = append(spares, id)
		}
	}
	return contacts, spares
}

// speculate asks a spare that could stand in for a slow replica, and returns the others.
func (c *Coordinator) speculate(ctx context.Context, p *poll, spares []ring.NodeID, payload []byte) []ring.NodeID {
	i := slices.IndexFunc(spares, func(id ring.NodeID) bool { return p.quorum.wants(id, p.hasGranted) })
	if i < 0 {
		return spares
	}
	c.counts.speculativeReads.Add(1)
	p.ask(ctx, spares[i], verbRead, payload)
	return slices.Delete(spares, i, i+1)
}

// Bounds of the wait before a speculative read, which is slowFactor times the usual latency.
const (
	minPatience = 5 * time.Millisecond
	maxPatience = 250 * time.Millisecond
	slowFactor  = 4
	paceWeight  = 64 // how many reads the average remembers
)

// A pace is a moving average of read latency. A lost update does no harm.
type pace struct{ average atomic.Int64 }

// observe ignores how far a read overran, or a stalled replica would teach patience with itself.
func (p *pace) observe(latency time.Duration) {
	average := p.average.Load()
	if patience := p.patience(); latency >= patience {
		latency = patience / slowFactor * 5 / 4
	}
	p.average.Store(average + (int64(latency)-average)/paceWeight)
}

func (p *pace) patience() time.Duration {
	return min(max(slowFactor*time.Duration(p.average.Load()), minPatience), maxPatience)
}
