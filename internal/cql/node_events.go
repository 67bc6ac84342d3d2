package cql

import (
	"net/netip"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

const (
	maxNodeEvents = 256
	// resolveInterval is how often the nodes' names are looked up, besides when a node joins or comes up.
	resolveInterval = 10 * time.Second
)

// What an event says of a node.
const (
	nodeAdded   = "NEW_NODE"
	nodeRemoved = "REMOVED_NODE"
	nodeUp      = "UP"
	nodeDown    = "DOWN"
)

// nodeEvent waits in a queue because the node's address may be a name to look up.
type nodeEvent struct {
	kind   eventKind
	change string
	node   *metadata.Node
}

// members is the cluster as the queued events have described it. A node is UP only once it is in the
// ring and its port is open: gocql tries to connect once for each event, and then once a minute.
type members struct {
	mu    sync.Mutex
	state *metadata.State
	open  map[ring.NodeID]bool
}

func (s *Server) announceTopology(old, next *metadata.State) {
	s.members.mu.Lock()
	defer s.members.mu.Unlock()
	s.members.state = next
	for _, was := range old.Nodes {
		if is := next.Node(was.ID); was.InRing() && !sameEndpoint(was, is) {
			s.queueNodeEvent(nodeEvent{topologyChange, nodeRemoved, was})
		}
	}
	for _, is := range next.Nodes {
		if was := old.Node(is.ID); is.InRing() && !sameEndpoint(is, was) {
			s.queueNodeEvent(nodeEvent{topologyChange, nodeAdded, is})
			if s.members.open[is.ID] {
				s.queueNodeEvent(nodeEvent{statusChange, nodeUp, is})
			}
		}
	}
}

func sameEndpoint(n, other *metadata.Node) bool {
	return other != nil && other.InRing() && other.CQLAddress == n.CQLAddress
}

func (s *Server) announceStatus(id ring.NodeID, open bool) {
	s.members.mu.Lock()
	defer s.members.mu.Unlock()
	s.members.open[id] = open
	change := nodeDown
	if open {
		change = nodeUp
	}
	if n := s.members.state.Node(id); n != nil && n.InRing() {
		s.queueNodeEvent(nodeEvent{statusChange, change, n})
	}
}

func (s *Server) queueNodeEvent(e nodeEvent) {
	select {
	case s.nodeEvents <- e:
	default:
		s.Logger.Warn("too many node events to tell CQL clients", "dropped", e.change, "address", e.node.CQLAddress)
	}
}

// announceNodes sends the queued events, and keeps the nodes' addresses fresh.
func (s *Server) announceNodes() {
	ticker := time.NewTicker(resolveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
			s.followAddresses(s.Env.Cluster.State().Nodes...)
		case e := <-s.nodeEvents:
			switch e.change {
			case nodeAdded:
				s.resolve(e.node)
			case nodeUp:
				s.followAddresses(e.node)
			}
			s.announceNode(e)
		}
	}
}

func (s *Server) announceNode(e nodeEvent) {
	address := s.Addresses.Numeric(e.node.CQLAddress)
	if !address.IsValid() {
		s.Logger.Warn("cannot tell CQL clients of a node whose name does not resolve", "event", e.change, "address", e.node.CQLAddress)
		return
	}
	s.broadcast(e.kind, protocol.AppendInet(protocol.AppendString(nil, e.change), address))
}

func (s *Server) resolve(nodes ...*metadata.Node) {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, n.Address, n.CQLAddress)
	}
	s.Addresses.Refresh(s.ctx, addresses...)
}

// followAddresses announces a node whose name has a new address as new, so that drivers read the peers again.
func (s *Server) followAddresses(nodes ...*metadata.Node) {
	before := make([]netip.AddrPort, len(nodes))
	for i, n := range nodes {
		before[i] = s.Addresses.Numeric(n.CQLAddress)
	}
	s.resolve(nodes...)
	for i, n := range nodes {
		if now := s.Addresses.Numeric(n.CQLAddress); now != before[i] && now.IsValid() && n.InRing() {
			s.announceNode(nodeEvent{topologyChange, nodeAdded, n})
		}
	}
}
