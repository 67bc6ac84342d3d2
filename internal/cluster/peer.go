package cluster

import (
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
)

// A standing is what requests need to know of a peer.
type standing struct {
	up bool
	// vetted means that this run of the node has checked what the peer has witnessed of it.
	vetted    bool
	condition Condition
}

func (s standing) takesClients() bool { return s.up && !s.condition.Has(opening) }

// A peer is all that gossip and heartbeats have told of another node.
type peer struct {
	standing
	gossipUp  bool
	removed   bool     // from the cluster, after which nothing would notice it stop
	announced standing // what the log and the watchers were last told
	answered  bool     // the latest probe was
	// introduced means that the peer's present run has checked what this node has witnessed of it.
	introduced bool

	witnessed, vettedWord metalog.Incarnation
	run, revision         uint64
	sample                clock.Sample
	wake                  inline.Signal // has the next probe sent now
}

func (p *peer) hear(h *heartbeat) {
	p.vetted = true
	p.vettedWord = h.witnessed
	sameRun := h.run == p.run
	switch {
	case sameRun && (h.revision < p.revision || !h.incarnation.Reaches(p.witnessed)):
		// It was overtaken.
	case sameRun, h.vetted == p.witnessed:
		p.run = h.run
		p.revision = h.revision
		p.condition = h.condition
		p.witnessed = h.incarnation
		p.introduced = true
	default:
		// A run that has not checked yet, or has failed to, must not replace the evidence against it.
		p.introduced = false
	}
}

// judge decides whether the peer is up. It comes up by a heartbeat. It goes down when it says so,
// or when gossip and heartbeats have both lost it, as gossip alone is too impatient for a slow link.
func (p *peer) judge(heartbeats, clockChecked bool) {
	switch {
	case !heartbeats:
		p.up = p.gossipUp
	case p.lost(), !p.introduced, p.condition.Has(Out):
		p.up = false
	case p.answered || clockChecked:
		p.up = true
	}
}

func (p *peer) lost() bool { return p.removed || !p.gossipUp && !p.answered }

// peer returns what is known of a node. The caller holds mu.
func (c *Cluster) peer(id ring.NodeID) *peer {
	p := c.peers[id]
	if p == nil {
		p = &peer{witnessed: c.log.Local().Witnessed[id], wake: inline.NewSignal()}
		c.peers[id] = p
	}
	return p
}

// updatePeer edits what is known of a peer, and tells whoever must know if its standing changes.
func (c *Cluster) updatePeer(id ring.NodeID, edit func(*peer)) {
	c.mu.Lock()
	p := c.peer(id)
	before := p.standing
	wasLost := p.lost()
	edit(p)
	newlyLost := p.lost() && !wasLost
	if newlyLost {
		p.vetted = false // it may come back as an old copy, too old to send heartbeats
	}
	p.judge(c.State().Speaks(metadata.Level2), c.clock.Status().Checked)
	after := p.standing
	closed := c.ctx.Err() != nil
	if after != before && !closed {
		c.publishStanding(id, after)
	}
	c.mu.Unlock()

	if closed {
		return
	}
	if newlyLost {
		c.transport.Disconnect(id)
	}
	if after.up && !before.up {
		c.transport.Redial(id)
	}
	if after != before {
		c.announceLiveness(id)
	}
}

// publishStanding replaces the map that requests read without a lock. The caller holds mu.
func (c *Cluster) publishStanding(id ring.NodeID, s standing) {
	standings := map[ring.NodeID]standing{}
	maps.Copy(standings, *c.standings.Load())
	standings[id] = s
	c.standings.Store(&standings)
}

// announceLiveness tells the watchers how a peer stands now, so that the last word that they get is the true one.
func (c *Cluster) announceLiveness(id ring.NodeID) {
	c.announcing.Lock()
	defer c.announcing.Unlock()
	c.mu.Lock()
	p := c.peer(id)
	was, is := p.announced, p.standing
	p.announced = is
	watchers := slices.Clip(c.portWatchers)
	c.mu.Unlock()
	if is.takesClients() != was.takesClients() {
		for _, f := range watchers {
			f(id, is.takesClients())
		}
	}
	if is.up == was.up {
		return
	}
	if n := c.State().Node(id); n != nil {
		message := "peer is down"
		if is.up {
			message = "peer is up"
		}
		c.cfg.Logger.Info(message, "peer", n.Address)
	}
	c.changes.Notify()
}

// dropPeer forgets a node that is no longer a member.
func (c *Cluster) dropPeer(id ring.NodeID) {
	c.updatePeer(id, func(p *peer) { p.removed = true })
	c.transport.SetRelay(id, 0)
}

// Reachable reports whether a peer seems to be running, even if it is [Out].
func (c *Cluster) Reachable(id ring.NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.peer(id).lost()
}

func (c *Cluster) gossipUp(id ring.NodeID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer(id).gossipUp
}

func (c *Cluster) wakeOf(id ring.NodeID) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peer(id).wake
}

// witnessedPeers returns the latest that this node has heard of each member.
func (c *Cluster) witnessedPeers() map[ring.NodeID]metalog.Incarnation {
	c.mu.Lock()
	defer c.mu.Unlock()
	witnessed := map[ring.NodeID]metalog.Incarnation{}
	for _, n := range c.State().Nodes {
		if p := c.peer(n.ID); p.witnessed.ID != 0 {
			witnessed[n.ID] = p.witnessed
		}
	}
	return witnessed
}

// vouchForPeers lets the peers that are up stay so when the level rises and heartbeats begin.
func (c *Cluster) vouchForPeers() {
	for _, n := range c.State().Nodes {
		if c.peerAlive(n.ID) {
			c.updatePeer(n.ID, func(p *peer) {
				p.vetted = true
				p.introduced = true
			})
		}
	}
}
