package coordinator

import (
	"context"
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
		g = new(gathering)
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
	replies, err := g.replies(ctx, dst, request)
	if err == nil {
		c.readPace.observe(time.Since(began))
	}
	return replies, err
}

func (g *gathering) release() {
	if g.alarm != nil && !g.alarm.Stop() {
		return
	}
	if g.answers().complete() {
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

// replies waits for a quorum of replies, and appends them.
func (g *gathering) replies(ctx context.Context, replies []rpc.ReadReply, request *readRequest) ([]rpc.ReadReply, error) {
	if g.alarm == nil {
		g.alarm = time.AfterFunc(g.c.readPace.patience(), g.markOverdue)
	} else {
		g.alarm.Reset(g.c.readPace.patience())
	}
	if err := g.awaitQuorum(ctx); err != nil {
		return nil, err
	}
	for _, a := range g.answers() {
		if !a.granted() {
			continue
		}
		reply, err := rpc.DecodeReadReply(a.from, request.Query.Table, a.body)
		if err != nil {
			return nil, err
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

func (g *gathering) markOverdue() {
	g.mu.Lock()
	g.overdue = true
	g.unlockAndNotify()
}

// takeOverdue reports whether the alarm has rung since it was last called.
func (g *gathering) takeOverdue() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	overdue := g.overdue
	g.overdue = false
	return overdue
}

// awaitQuorum asks a spare for each node that fails, and one if the contacts are slow.
func (g *gathering) awaitQuorum(ctx context.Context) error {
	for {
		met, err := g.await(ctx, g.quorum)
		if met || err != nil {
			return err
		}
		answers := g.answers()
		if g.takeOverdue() {
			if g.askSpare(ctx, answers.hasGranted) {
				g.c.counts.speculativeReads.Add(1)
			}
		} else if !g.askSpare(ctx, answers.mayGrant) {
			return g.shortfall(g.quorum, "", len(g.contacts) > 0 && answers.hasGranted(g.contacts[0]))
		}
	}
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
