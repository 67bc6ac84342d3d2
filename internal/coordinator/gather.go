package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// A gathering is one round of a replicated read. It is reused once all whom it asked have answered.
type gathering struct {
	poll
	contacts, spares  []ring.NodeID
	full, asRequested []byte // the request for data, and for what will do from the other contacts
	alarm             *time.Timer
}

// gather asks the first of the nodes for data, and as many more as q needs for what the
// request says. For each that fails, and when one is slow, it asks a spare for data.
// It appends the replies to dst.
func (c *Coordinator) gather(ctx context.Context, dst []rpc.ReadReply, r *route, level Consistency, q quorum, nodes []ring.NodeID, request *readRequest) ([]rpc.ReadReply, error) {
	g, _ := c.gatherings.Get().(*gathering)
	if g == nil {
		g = &gathering{alarm: time.NewTimer(maxPatience)}
	}
	defer g.release()
	g.init(c, r.state, level, q, c.cfg.ReadTimeout)
	g.pick(nodes)
	g.asRequested = request.Append(g.asRequested[:0])
	g.full = rpc.AppendUndigested(g.full[:0], g.asRequested)

	began := time.Now()
	g.askAll(ctx, g.contacts, rpc.VerbRead, func(id ring.NodeID) []byte {
		if id == g.contacts[0] {
			return g.full
		}
		return g.asRequested
	})
	replies, err := g.await(ctx, dst, request)
	if err == nil {
		c.readPace.observe(time.Since(began))
	}
	return replies, err
}

func (g *gathering) release() {
	if g.alarm.Stop(); len(g.waiting) == 0 {
		g.c.gatherings.Put(g)
	}
}

// pick splits nodes into contacts, the first that meet the quorum, and spares.
func (g *gathering) pick(nodes []ring.NodeID) {
	g.contacts, g.spares = g.contacts[:0], g.spares[:0]
	for _, id := range nodes {
		if g.quorum.wants(id, func(other ring.NodeID) bool { return slices.Contains(g.contacts, other) }) {
			g.contacts = append(g.contacts, id)
		} else {
			g.spares = append(g.spares, id)
		}
	}
}

// await appends replies until they make a quorum.
func (g *gathering) await(ctx context.Context, replies []rpc.ReadReply, request *readRequest) ([]rpc.ReadReply, error) {
	var alarm <-chan time.Time
	if len(g.spares) > 0 {
		g.alarm.Reset(g.c.readPace.patience())
		alarm = g.alarm.C
	}
	for !g.won() {
		if g.lost() {
			if !g.askSpare(ctx, g.mayGrant) {
				return nil, g.shortfall("", len(g.contacts) > 0 && g.hasGranted(g.contacts[0]))
			}
			continue
		}
		switch a, err := g.next(ctx, alarm); {
		case errors.Is(err, errSlow):
			if g.askSpare(ctx, g.hasGranted) {
				g.c.counts.speculativeReads.Add(1)
			}
		case err != nil:
			return nil, err
		case a.err == nil:
			reply, err := rpc.DecodeReadReply(a.from, request.Query.Table, a.body)
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
			g.grant(a.from)
		}
	}
	return replies, nil
}

// askSpare asks a spare from a group that counts leaves short, and reports whether there was one.
func (g *gathering) askSpare(ctx context.Context, counts func(ring.NodeID) bool) bool {
	i := slices.IndexFunc(g.spares, func(id ring.NodeID) bool { return g.quorum.wants(id, counts) })
	if i < 0 {
		return false
	}
	g.ask(ctx, g.spares[i], rpc.VerbRead, g.full)
	g.spares = slices.Delete(g.spares, i, i+1)
	return true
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
