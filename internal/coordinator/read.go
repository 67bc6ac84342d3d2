package coordinator

import (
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
	pending, err := c.BeginRead(ctx, level, q)
	if err != nil {
		return nil, err
	}
	return pending.Wait()
}

// BeginRead is Read that stops short of waiting for other nodes, unless the level is serial.
func (c *Coordinator) BeginRead(ctx context.Context, level Consistency, q *row.Query) (PendingRead, error) {
	c.traceRead(ctx, level, q)
	switch {
	case level == Any:
		return PendingRead{}, &Invalid{"ANY ConsistencyLevel is only supported for writes"}
	case !level.Valid():
		return PendingRead{}, &Invalid{fmt.Sprintf("Unknown %s", level)}
	case level.IsSerial() && q.Key != nil:
		it, err := c.readSerial(ctx, level, q)
		return PendingRead{opened: it}, err
	}
	return c.beginRead(ctx, level, q, false)
}

// ReadSettled is a linearizable read of data that is written only by CAS with Commit at
// QUORUM. It is a quorum read, and writes nothing unless it meets an open round or
// replicas that differ.
func (c *Coordinator) ReadSettled(ctx context.Context, q *row.Query) (row.Iterator, error) {
	c.traceRead(ctx, Quorum, q)
	pending, err := c.beginRead(ctx, Quorum, q, true)
	if err != nil {
		return nil, err
	}
	return pending.Wait()
}

func (c *Coordinator) beginRead(ctx context.Context, level Consistency, q *row.Query, settle bool) (PendingRead, error) {
	if err := c.admit(level, q.Table); err != nil {
		return PendingRead{}, err
	}
	var r route
	end, err := c.routeQuery(&r, level, q)
	if err != nil {
		return PendingRead{}, err
	}
	if end == nil {
		it, err := r.path.readDirectly(ctx, r, q, settle)
		if it != nil || err != nil {
			return PendingRead{opened: it}, err
		}
	}
	p := c.newPager(ctx, level, q)
	p.settle = settle
	p.buffer = pageBuffers.Get().(*[]byte)
	if err := p.ask(&r, end); err != nil {
		return PendingRead{}, err
	}
	return PendingRead{pager: p}, nil
}

// A PendingRead is a read whose first page may not have arrived yet. A front door can keep many
// of them without a goroutine for each. Wait must be called once.
type PendingRead struct {
	opened row.Iterator
	pager  *pager // nil if the read is open
}

// Done reports whether the read has nothing to wait for.
func (r PendingRead) Done() bool { return r.pager == nil }

// Notify calls f once, on any goroutine and perhaps before it returns, so f must not block. It
// passes true if the whole result is in hand and short, so that neither Wait nor its iterator
// will block. The read must not be Done.
func (r PendingRead) Notify(f func(ready bool)) {
	if r.pager.after.End() {
		r.pager.asked.notify(f)
	} else {
		f(false)
	}
}

// Wait returns what Read would have.
func (r PendingRead) Wait() (row.Iterator, error) {
	if r.Done() {
		return r.opened, nil
	}
	r.pager.fetch()
	if r.pager.err != nil {
		r.pager.Close()
		return nil, r.pager.err
	}
	return r.pager, nil
}

// readDirectly will do for a read of one replica, if this node's own copy is as good as any.
func (p quorumPath) readDirectly(ctx context.Context, r route, q *row.Query, _ bool) (row.Iterator, error) {
	c := p.c
	if r.level != One && r.level != LocalOne {
		return nil, nil
	}
	if !slices.Contains(r.Read, c.self) || c.cluster.Condition(c.self) != 0 || len(c.replica.Incomplete()) > 0 {
		return nil, nil
	}
	return c.readOwnCopy(ctx, &r, q)
}

// routeQuery finds the route of the query's first token. If that does not serve the whole
// of a range, it returns the key at which another is needed.
func (c *Coordinator) routeQuery(r *route, level Consistency, q *row.Query) (end row.Key, err error) {
	err = r.locateAt(c, level, q.Table, firstToken(q))
	if err != nil || q.Key != nil || r.placement == nil {
		return nil, err
	}
	for last := r.Range.End; last < math.MaxInt64; {
		end = row.TokenKey(last + 1)
		if !q.Range.Reaches(end) {
			break
		}
		next := r.placement.For(last + 1)
		if !sameNodes(next.Read, r.Read) || !sameNodes(next.Write, r.Write) {
			return end, nil
		}
		last = next.Range.End
	}
	return nil, nil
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

// A pendingPage is a page that has been asked for. Wait must be called once.
type pendingPage interface {
	// notify is [PendingRead.Notify].
	notify(f func(ready bool))
	// wait returns the page, and the open rounds that the replicas reported.
	wait(ctx context.Context) (replica.Page, []replica.Subject, error)
}

// A readRequest asks for one page.
type readRequest struct {
	rpc.ReadRequest
	// buffer, if set, is reused for the page.
	buffer *[]byte
}

func (r *readRequest) emptyBuffer() *[]byte {
	if r.buffer == nil {
		return new([]byte)
	}
	*r.buffer = (*r.buffer)[:0]
	return r.buffer
}

func (c *Coordinator) newReadRequest(state *metadata.State, q *row.Query, purgeBefore int64) readRequest {
	return readRequest{ReadRequest: rpc.NewReadRequest(state, q, purgeBefore, c.cfg.PageRowBytes)}
}
