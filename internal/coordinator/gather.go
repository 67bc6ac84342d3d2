package coordinator

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// maxReadyBytes is the longest page that is handed on by the goroutine that reads a peer's replies.
const maxReadyBytes = 16 << 10

// A gathering is one round of a replicated read, and its pendingPage. It asks the nearest replica
// for data, and as many more as the quorum needs for a digest. For each that fails, and when they
// are slow, it asks a spare for data. It is reused once all whom it asked have answered.
type gathering struct {
	poll
	gatheringBuffers
	route   route
	request readRequest
	began   time.Duration // by the pace's clock
	alarmed bool          // the alarm has been set

	// page is set, and decoded is true, once the replies have been found to agree.
	page    replica.Page
	decoded bool
	ready   func(bool) // that notify was given

	// These are guarded by mu. Once the read is over, its request's memory may be another's.
	claim budget.Claim // covers the replies
	over  bool
}

// gatheringBuffers are what a gathering keeps from one read to the next.
type gatheringBuffers struct {
	nodes             []ring.NodeID // all that may be asked, the best first
	contacts, spares  []ring.NodeID
	full, asRequested []byte // the request for data, and for what will do from the other contacts
	ownBody           []byte
	peerBodies        []byte // guarded by mu
	replies           []rpc.ReadReply

	alarm   *time.Timer
	decided func(met bool) // checkReady, bound once
}

func (p quorumPath) beginPage(ctx context.Context, r route, request readRequest) (pendingPage, error) {
	c := p.c
	q := r.readQuorum(r.level)
	if err := c.available(r.level, q); err != nil {
		return nil, err
	}
	g := c.newGathering(ctx, &r, q, &request)
	g.request.Digest = true
	// The reads of one batch ask the same peer, and so share a system call each way.
	g.nodes = c.nearest(g.nodes[:0], &r, g.batch.Serial(g.token))
	g.nodes = slices.DeleteFunc(g.nodes, func(id ring.NodeID) bool { return !q.includes(id) })
	g.start(ctx)
	return g, nil
}

func (c *Coordinator) newGathering(ctx context.Context, r *route, q quorum, request *readRequest) *gathering {
	g, _ := c.gatherings.Get().(*gathering)
	if g == nil {
		g = new(gathering)
		g.decided = g.checkReady
	}
	g.init(c, r.state, r.level, q, c.cfg.ReadTimeout)
	g.token = firstToken(&request.Query)
	g.batch = inline.BatchOf(ctx)
	g.route = *r
	g.request = *request
	g.claim = request.Query.Memory.Claim()
	return g
}

// release keeps the gathering for another read, unless something may still refer to it.
func (g *gathering) release() {
	ringing := g.alarmed && !g.alarm.Stop()
	g.mu.Lock()
	g.over = true
	g.claim.Release()
	reusable := g.tally.complete() && cap(g.ownBody)+cap(g.peerBodies) <= maxPooledPageBytes
	g.mu.Unlock()
	if ringing || !reusable {
		return
	}
	c := g.c
	*g = gathering{gatheringBuffers: g.gatheringBuffers}
	g.peerBodies = g.peerBodies[:0]
	clear(g.replies)
	c.gatherings.Put(g)
}

// start asks the contacts: the first of the nodes that meet the quorum.
func (g *gathering) start(ctx context.Context) {
	g.contacts, g.spares = g.contacts[:0], g.spares[:0]
	contacted := func(id ring.NodeID) bool { return slices.Contains(g.contacts, id) }
	for _, id := range g.nodes {
		if g.quorum.wants(id, contacted) {
			g.contacts = append(g.contacts, id)
		} else {
			g.spares = append(g.spares, id)
		}
	}
	g.asRequested = g.request.Append(g.asRequested[:0])
	g.began = g.c.readPace.now()
	for i, id := range g.contacts {
		if id != g.c.self {
			g.askPeer(ctx, id, i == 0)
		}
	}
	if contacted(g.c.self) {
		g.askSelf(ctx)
	}
	if len(g.spares) > 0 {
		g.setAlarm()
	}
}

func (g *gathering) askPeer(ctx context.Context, to ring.NodeID, forData bool) {
	payload := g.asRequested
	if forData {
		g.full = rpc.AppendUndigested(g.full[:0], g.asRequested)
		payload = g.full
	}
	g.expect(ctx, to)
	g.c.cluster.Transport().Go(g.message(to, rpc.VerbRead, payload), g.timeout, g)
}

// askSelf always asks for data, which costs no more here than a digest.
func (g *gathering) askSelf(ctx context.Context) {
	g.expect(ctx, g.c.self)
	digest := g.request.Digest
	g.request.Digest = false
	body, err := g.c.rpc.Read(ctx, g.state.Epoch, &g.request.ReadRequest, g.ownBody[:0])
	g.request.Digest = digest
	g.ownBody = body
	g.mu.Lock()
	if err == nil {
		err = g.claim.Add(len(body))
	}
	g.recordAndUnlock(answer{from: g.c.self, body: body, err: err})
}

// Receive implements transport.Receiver.
func (g *gathering) Receive(from ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	g.mu.Lock()
	if err == nil {
		body, err = g.keep(body)
	}
	g.recordAndUnlock(answer{from: from, body: body, err: err})
}

// keep copies a peer's reply. The caller holds mu.
func (g *gathering) keep(body []byte) ([]byte, error) {
	if g.over {
		return nil, nil
	}
	if err := g.claim.Add(len(body)); err != nil {
		return nil, err
	}
	if len(body) > maxPooledPageBytes {
		return bytes.Clone(body), nil
	}
	start := len(g.peerBodies)
	g.peerBodies = append(g.peerBodies, body...)
	return g.peerBodies[start:], nil
}

func (g *gathering) setAlarm() {
	g.alarmed = true
	if g.alarm == nil {
		g.alarm = time.AfterFunc(g.c.readPace.patience(), g.markOverdue)
	} else {
		g.alarm.Reset(g.c.readPace.patience())
	}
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

func (g *gathering) notify(f func(ready bool)) {
	g.ready = f
	g.watch(g.quorum, g.decided)
}

// checkReady tells whoever was to be notified whether the read is over. If not, wait meets the reason again.
func (g *gathering) checkReady(met bool) {
	var over bool
	// On a peer's reader a panic would end the node. When wait meets it again, it costs the request.
	_ = panics.Run(func() error {
		over = met && g.decodeReplies() == nil && g.decodeShortPage()
		return nil
	})
	g.ready(over)
}

// decodeShortPage decodes the page, if the replies agree on a short one, and reports whether that ends the read.
func (g *gathering) decodeShortPage() bool {
	encoded, agreed := agreedPage(g.replies)
	if !agreed || len(encoded) > maxReadyBytes || len(openRounds(g.replies)) > 0 {
		return false
	}
	return g.decodePage(encoded) == nil && g.page.Next.End()
}

// decodePage copies the page out of the gathering's buffers, unless it is too long for those to be reused.
func (g *gathering) decodePage(encoded []byte) (err error) {
	if len(encoded) <= maxPooledPageBytes {
		buffer := g.request.emptyBuffer()
		*buffer = append(*buffer, encoded...)
		encoded = *buffer
	}
	g.page, err = replica.DecodePage(&g.request.Query, encoded)
	g.decoded = err == nil
	return err
}

func (g *gathering) wait(ctx context.Context) (replica.Page, []replica.Subject, error) {
	defer g.release()
	if g.decoded {
		g.c.readPace.observeSince(g.began)
		return g.page, nil, nil
	}
	if err := g.awaitReplies(ctx); err != nil {
		return replica.Page{}, nil, err
	}
	encoded, agreed := agreedPage(g.replies)
	if !agreed {
		return g.reconcile(ctx)
	}
	err := g.decodePage(encoded)
	return g.page, openRounds(g.replies), err
}

// awaitReplies waits for a quorum of replies. It asks a spare for each node that fails, and one if the contacts are slow.
func (g *gathering) awaitReplies(ctx context.Context) error {
	for {
		met, err := g.await(ctx, g.quorum)
		if err != nil {
			return err
		}
		if met {
			g.c.readPace.observeSince(g.began)
			return g.decodeReplies()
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
	spare := g.spares[i]
	g.spares = slices.Delete(g.spares, i, i+1)
	if spare == g.c.self {
		g.askSelf(ctx)
	} else {
		g.askPeer(ctx, spare, true)
	}
	return true
}

// decodeReplies decodes the answers that have been granted so far.
func (g *gathering) decodeReplies() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.replies = g.replies[:0]
	for i := range g.tally {
		a := &g.tally[i]
		if !a.granted() {
			continue
		}
		reply, err := rpc.DecodeReadReply(a.from, g.request.Query.Table, a.body)
		if err != nil {
			return err
		}
		g.replies = append(g.replies, reply)
	}
	return nil
}
