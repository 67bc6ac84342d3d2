package cluster

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
)

const (
	heartbeatInterval = time.Second
	heartbeatTimeout  = 2 * time.Second
	// retryInterval follows a first failure, which may only have found a connection to a peer's earlier run.
	retryInterval = 150 * time.Millisecond
	// relayAfter is how long a heartbeat goes unanswered before another is sent through a third node.
	relayAfter = 500 * time.Millisecond
	// relaysAtOnce is how many third nodes are tried side by side, since few may reach the peer.
	relaysAtOnce = 8
	// introductionTimeout is how long a node that starts waits for its peers, and farewellTimeout one that stops.
	introductionTimeout = time.Second
	farewellTimeout     = 250 * time.Millisecond
	// sampleLifetime is how long a sample of a peer's clock is used.
	sampleLifetime = 5 * time.Second
)

// A heartbeat is what two nodes tell each other every second, in a request and in its reply.
type heartbeat struct {
	incarnation metalog.Incarnation
	// run is random for each start, even one that could not be recorded. revision counts its changes of condition.
	run, revision uint64
	condition     Condition
	// witnessed is the latest that the sender has heard of the receiver. vetted is the latest such
	// word of the receiver's that the sender has found true of itself.
	witnessed, vetted metalog.Incarnation
	clock             clock.Reading
}

func (h *heartbeat) append(dst []byte) []byte {
	for _, i := range []metalog.Incarnation{h.incarnation, h.witnessed, h.vetted} {
		dst = binary.AppendUvarint(dst, i.ID)
		dst = binary.AppendUvarint(dst, i.Synced)
		dst = binary.AppendUvarint(dst, i.Epoch)
	}
	dst = binary.BigEndian.AppendUint64(dst, h.run)
	dst = append(binary.AppendUvarint(dst, h.revision), byte(h.condition))
	dst = binary.AppendVarint(dst, h.clock.Wall.UnixMicro())
	dst = binary.AppendVarint(dst, h.clock.Now.UnixMicro())
	return codec.AppendBool(dst, h.clock.Checked)
}

func decodeHeartbeat(payload []byte) (h heartbeat, err error) {
	r := codec.NewReader(payload)
	for _, i := range []*metalog.Incarnation{&h.incarnation, &h.witnessed, &h.vetted} {
		*i = metalog.Incarnation{ID: r.Uvarint(), Synced: r.Uvarint(), Epoch: r.Uvarint()}
	}
	h.run = r.Uint64()
	h.revision = r.Uvarint()
	h.condition = Condition(r.Byte())
	h.clock = clock.Reading{Wall: time.UnixMicro(r.Varint()), Now: time.UnixMicro(r.Varint()), Checked: r.Bool()}
	return h, r.Err()
}

func (c *Cluster) heartbeatFor(id ring.NodeID) *heartbeat {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.peer(id)
	return &heartbeat{
		incarnation: c.incarnation(), run: c.run, revision: c.revision, condition: Condition(c.condition.Load()),
		witnessed: p.witnessed, vetted: p.vettedWord, clock: c.clock.Read(),
	}
}

// hear takes a peer's heartbeat. Neither node counts with the other until each has checked what the other has witnessed of it.
func (c *Cluster) hear(ctx context.Context, id ring.NodeID, payload []byte) (heartbeat, error) {
	h, err := decodeHeartbeat(payload)
	if err == nil {
		err = c.hearWitness(ctx, id, h.witnessed)
	}
	if err == nil {
		c.updatePeer(id, func(p *peer) { p.hear(&h) })
	}
	return h, err
}

func (c *Cluster) handleHeartbeat(ctx context.Context, req transport.Request, reply []byte) ([]byte, error) {
	inline.Leave(ctx)
	// A node that has failed still answers, with its condition.
	if _, err := c.hear(ctx, req.From, req.Payload); err != nil && c.Err() == nil {
		return nil, err
	}
	c.updatePeer(req.From, func(p *peer) {
		if c.Err() == nil && (!p.introduced || !p.answered) {
			p.wake.Wake()
		}
	})
	return c.heartbeatFor(req.From).append(reply), nil
}

// beat exchanges heartbeats with a peer through via, which may be the peer itself, and reports whether it answered.
func (c *Cluster) beat(ctx context.Context, id, via ring.NodeID) bool {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	sent := time.Now()
	reply, err := c.transport.Call(ctx, transport.Message{To: id, Via: via, Verb: verbHeartbeat, Payload: c.heartbeatFor(id).append(nil)})
	if err != nil {
		return false
	}
	delay := time.Since(sent)
	h, err := c.hear(c.ctx, id, reply)
	if err != nil || delay > heartbeatTimeout { // this process may have been stopped meanwhile
		return false
	}
	// The clock comes first, so that the peer is not counted with on the word of an unchecked one.
	c.updatePeer(id, func(p *peer) { p.sample = clock.Sample{Reading: h.clock, At: sent.Add(delay / 2)} })
	if !c.clock.Status().Checked {
		c.compareClocks()
	}
	c.updatePeer(id, func(p *peer) { p.answered = true })
	return true
}

// probe sends a heartbeat directly and, if that is not answered promptly, another through a third
// node. It has the peer's messages take the way that works, and reports whether the direct one does.
func (c *Cluster) probe(ctx context.Context, id ring.NodeID, failures int) bool {
	direct := make(chan bool, 1)
	go func() { direct <- c.beat(ctx, id, id) }()
	slow := time.NewTimer(relayAfter)
	defer slow.Stop()
	select {
	case answered := <-direct:
		if answered {
			c.transport.SetRelay(id, 0)
			return true
		}
		direct <- false
	case <-slow.C:
	}
	via := c.findRelay(ctx, id, failures)
	c.transport.SetRelay(id, via)
	if <-direct {
		c.transport.SetRelay(id, 0)
		return true
	}
	if via == 0 {
		c.updatePeer(id, func(p *peer) { p.answered = false })
	} else if failures > 0 {
		c.transport.Disconnect(id) // the kernel would retry the old connections ever more slowly
	}
	return false
}

// findRelay returns the first node through which a peer answers a heartbeat, or 0.
func (c *Cluster) findRelay(ctx context.Context, id ring.NodeID, turn int) ring.NodeID {
	candidates := c.chooseRelays(id, turn)
	results := make(chan ring.NodeID, len(candidates))
	for _, via := range candidates {
		c.tasks.Go(func() {
			if c.beat(ctx, id, via) {
				results <- via
			} else {
				results <- 0
			}
		})
	}
	for range candidates {
		if via := <-results; via != 0 {
			return via
		}
	}
	return 0
}

// chooseRelays returns the relay that last worked, or else the next few nodes in turn. It returns none for a peer that nobody reaches.
func (c *Cluster) chooseRelays(id ring.NodeID, turn int) (chosen []ring.NodeID) {
	if via := c.transport.Relay(id); via != 0 {
		return []ring.NodeID{via}
	}
	if !c.gossipUp(id) {
		return nil
	}
	candidates := slices.DeleteFunc(slices.Clone(c.State().Nodes), func(n *metadata.Node) bool {
		return n.ID == id || !c.peerAlive(n.ID) || c.transport.Relay(n.ID) != 0
	})
	first := int(id+c.Self()) + turn*relaysAtOnce
	for i := range min(len(candidates), relaysAtOnce) {
		chosen = append(chosen, candidates[(first+i)%len(candidates)].ID)
	}
	return chosen
}

// keepProbing probes one peer for as long as that is a member.
func (c *Cluster) keepProbing(id ring.NodeID, wake <-chan struct{}) {
	defer c.dropPeer(id)
	for failures := 0; c.ctx.Err() == nil; {
		news := c.news.Next()
		n := c.State().Node(id)
		if n == nil {
			return
		}
		next := time.NewTimer(heartbeatInterval)
		switch {
		case n.Lost():
			c.updatePeer(id, func(p *peer) { p.answered = false })
		case c.probe(c.ctx, id, failures):
			failures = 0
		default:
			if failures == 0 {
				next.Reset(retryInterval)
			}
			failures++
		}
		select {
		case <-next.C:
		case <-news:
		case <-wake:
		case <-c.ctx.Done():
		}
		next.Stop()
	}
}

// probePeers starts to probe each member as it appears.
func (c *Cluster) probePeers() {
	for last := ring.NodeID(0); ; {
		s, err := c.Await(c.ctx, func(s *metadata.State) bool { return s.Speaks(metadata.Level2) && s.LastNode > last })
		if err != nil || c.ctx.Err() != nil {
			return
		}
		for _, n := range s.Nodes {
			if n.ID > last && n.ID != c.Self() {
				wake := c.wakeOf(n.ID)
				c.tasks.Go(func() { c.keepProbing(n.ID, wake) })
			}
		}
		last = s.LastNode
	}
}

// beatAll exchanges heartbeats with the chosen members, and waits for no longer than timeout.
func (c *Cluster) beatAll(timeout time.Duration, chosen func(ring.NodeID) bool) {
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	c.eachPeer(c.State(), chosen, func(id ring.NodeID) { c.beat(ctx, id, 0) })
}

// trustClock has the clock follow the wall clock, and reports so, if there is no comparing it with others.
func (c *Cluster) trustClock(s *metadata.State) bool {
	switch {
	case len(s.Nodes) == 1:
		c.clock.Trust()
	case !s.Speaks(metadata.Level2):
		c.clock.TrustForNow()
	default:
		return false
	}
	return true
}

// compareClocks sets the node's clock by the peers that have answered lately.
func (c *Cluster) compareClocks() {
	c.mu.Lock()
	s := c.State()
	if !c.trustClock(s) {
		var samples []clock.Sample
		for _, p := range c.peers {
			if time.Since(p.sample.At) < sampleLifetime {
				samples = append(samples, p.sample)
			}
		}
		c.clock.Compare(samples, len(s.Nodes))
	}
	c.mu.Unlock()
	c.checkHealth()
}
