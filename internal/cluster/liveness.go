package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

// touchInterval is how often a node compares epochs with one peer, in case Raft does not reach it.
const touchInterval = time.Second

// Alive reports whether a node seems to be up. It may be wrong either way, except about this node.
func (c *Cluster) Alive(id ring.NodeID) bool { return id == c.Self() || c.peerAlive(id) }

func (c *Cluster) peerAlive(id ring.NodeID) bool { return (*c.alive.Load())[id] }

// WatchLiveness has f called whenever a peer goes up or down, after [Cluster.Alive] says so. The
// function must not block. The peer may be missing from this node's metadata.
func (c *Cluster) WatchLiveness(f func(id ring.NodeID, up bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.livenessWatchers = append(c.livenessWatchers, f)
}

// report takes a detector's verdict.
func (c *Cluster) report(id ring.NodeID, up bool) {
	c.mu.Lock()
	if id == c.Self() || c.peerAlive(id) == up || c.ctx.Err() != nil {
		c.mu.Unlock()
		return
	}
	alive := map[ring.NodeID]bool{}
	maps.Copy(alive, *c.alive.Load())
	alive[id] = up
	c.alive.Store(&alive)
	watchers := slices.Clip(c.livenessWatchers)
	c.mu.Unlock()

	if !up {
		c.transport.Disconnect(id)
	}
	if n := c.State().Node(id); n != nil {
		c.cfg.Logger.Info(map[bool]string{true: "peer is up", false: "peer is down"}[up], "peer", n.Address)
	}
	for _, f := range watchers {
		f(id, up)
	}
	c.changes.fire()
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
