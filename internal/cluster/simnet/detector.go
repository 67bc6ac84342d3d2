package simnet

import (
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

const (
	// lookInterval is how often a detector looks at its peers.
	lookInterval = 250 * time.Millisecond
	// DetectionDelay is how long a peer has been out of reach when a detector reports it down.
	DetectionDelay = 2 * time.Second
)

// Detector returns the failure detector of the node at address. It sends nothing: it looks at the
// network, and is late by [DetectionDelay] and wrong by [Faults.Misjudge]. As with SWIM's indirect
// probes, a peer is up if some third node reaches both, so one cut link changes no verdict.
func (n *Network) Detector(address string) gossip.Detector { return detector{n, address} }

type detector struct {
	network *Network
	address string
}

func (d detector) Start(view gossip.View) (func(), error) {
	d.network.mu.Lock()
	self := d.network.listeners[d.address]
	self.serving = true
	d.network.mu.Unlock()
	seen := map[ring.NodeID]time.Time{}
	d.look(view, seen)
	stop := make(chan struct{})
	var looking sync.WaitGroup
	looking.Go(func() {
		ticker := time.NewTicker(lookInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				d.look(view, seen)
			case <-stop:
				return
			}
		}
	})
	return func() {
		close(stop)
		looking.Wait()
		d.network.mu.Lock()
		defer d.network.mu.Unlock()
		self.serving = false
	}, nil
}

func (d detector) look(view gossip.View, seen map[ring.NodeID]time.Time) {
	now, s := time.Now(), view.State()
	for _, peer := range s.Nodes {
		reachable, misjudged := d.probe(peer.Address)
		// A lost node's address may have passed to the one that replaces it.
		if reachable && !peer.Lost() {
			seen[peer.ID] = now
		}
		view.Report(peer.ID, now.Sub(seen[peer.ID]) < DetectionDelay != misjudged)
	}
}

func (d detector) probe(address string) (reachable, misjudged bool) {
	n := d.network
	n.mu.Lock()
	defer n.mu.Unlock()
	self, peer := n.listeners[d.address], n.listeners[address]
	misjudged = n.chance(n.faults.Misjudge)
	if n.answers(self, peer) {
		return true, misjudged
	}
	for _, third := range n.listeners {
		if n.answers(self, third) && n.answers(third, peer) {
			return true, misjudged
		}
	}
	return false, misjudged
}

// answers reports whether a probe gets to a peer and back. The caller holds n.mu.
func (n *Network) answers(from, peer *listener) bool {
	return peer != nil && peer.serving && !peer.isClosed() && n.open(from, peer) && n.open(peer, from)
}
