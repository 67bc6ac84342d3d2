package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

// touchInterval is how often a node compares epochs with one peer, in case Raft does not reach it.
const touchInterval = time.Second

// Alive reports whether a node seems to be up and not [Out]. It may be wrong either way, except about this node.
func (c *Cluster) Alive(id ring.NodeID) bool {
	if id == c.Self() {
		return !c.Condition(id).Has(Out)
	}
	return c.peerAlive(id)
}

func (c *Cluster) peerAlive(id ring.NodeID) bool { return (*c.standings.Load())[id].up }

// Vetted reports whether this node may vote with another, which takes having heard its witness.
func (c *Cluster) Vetted(id ring.NodeID) bool {
	return id == c.Self() || (*c.standings.Load())[id].vetted || !c.State().Speaks(metadata.Level2)
}

// WatchClientPorts has f called whenever a peer begins or ceases to take clients, which it does while
// it is alive and has called [Cluster.PortsOpened]. The function must not block. The peer may be
// missing from this node's metadata.
func (c *Cluster) WatchClientPorts(f func(id ring.NodeID, open bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.portWatchers = append(c.portWatchers, f)
}

// report takes a detector's verdict.
func (c *Cluster) report(id ring.NodeID, up bool) {
	if id == c.Self() {
		return
	}
	c.updatePeer(id, func(p *peer) {
		if p.gossipUp != up {
			p.gossipUp = up
			p.wake.Wake()
		}
	})
}

// awaitPeers returns once the cluster has a second member, or false if the node is closing.
func (c *Cluster) awaitPeers() bool {
	_, err := c.Await(c.ctx, func(s *metadata.State) bool { return len(s.Nodes) > 1 })
	return err == nil && c.ctx.Err() == nil
}

// watchPeers runs the detector from when there are peers, and closes informed once it has looked.
func (c *Cluster) watchPeers(informed chan<- struct{}) {
	if !c.awaitPeers() {
		close(informed)
		return
	}
	stop, err := c.cfg.Liveness.Start(gossip.View{Self: c.Self(), State: c.State, Report: c.report})
	close(informed)
	if err != nil {
		c.cfg.Logger.Error("every peer will be taken for down", "reason", err)
		return
	}
	<-c.ctx.Done()
	stop()
}

// keepInTouch makes sure that an idle node neither stays behind nor stays unknown at a new address.
// Errors only mean that the next round has the same work.
func (c *Cluster) keepInTouch() {
	for round := int(c.Self()); c.awaitPeers(); round++ {
		ctx, cancel := context.WithTimeout(c.ctx, touchInterval)
		s := c.State()
		peer := s.Nodes[round%len(s.Nodes)].ID
		if peer != c.Self() {
			_ = c.ping(ctx, peer)
		}
		_ = c.readdress(ctx)
		<-ctx.Done()
		cancel()
		if !slices.ContainsFunc(s.Nodes, func(n *metadata.Node) bool { return c.peerAlive(n.ID) }) {
			_ = c.greetSeeds()
		}
	}
}
