// Package gossip finds out which nodes are alive, and nothing else.
//
// It runs SWIM (hashicorp/memberlist) inside the peer transport, so it needs no port of its own and
// is authenticated and encrypted like everything else. What it says may be late or wrong: safety
// never rests on it, only speed.
package gossip

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
)

const (
	// With these, a dead node of a small cluster is noticed in about three seconds.
	probeInterval  = 500 * time.Millisecond
	probeTimeout   = 300 * time.Millisecond
	gossipInterval = 100 * time.Millisecond
	// maxSuspicionStretch is how many times longer a suspect lives when no third node confirms.
	maxSuspicionStretch = 2

	streamTimeout = 2 * time.Second
	// rejoinInterval is how often members that seem dead are tried, which heals a partition.
	rejoinInterval = time.Second
	// greetingTimeout is how long a starting node waits for peers that do not answer.
	greetingTimeout = 500 * time.Millisecond
	// farewells is how many peers a stopping node tells. They tell the rest.
	farewells = 4
)

// View is what a detector sees of its node.
type View struct {
	Self  ring.NodeID
	State func() *metadata.State
	// Report takes a verdict, which need not be news. It does not block.
	Report func(node ring.NodeID, up bool)
}

// Detector tells a node which of its peers are up. A peer is down until it is reported up.
type Detector interface {
	// Start reports the peers that are up now, and goes on reporting until stop is called.
	Start(View) (stop func(), err error)
}

// SWIM is the detector of real clusters.
type SWIM struct {
	tunnel *tunnel
	logger *slog.Logger
}

// NewSWIM returns a detector whose packets travel over t with the given verb.
func NewSWIM(t *transport.Transport, verb transport.Verb, logger *slog.Logger) *SWIM {
	return &SWIM{newTunnel(t, verb), logger}
}

// Start implements [Detector]. It may be called once.
func (s *SWIM) Start(view View) (func(), error) {
	ctx, cancel := context.WithCancel(context.Background())
	s.tunnel.ctx = ctx
	s.tunnel.self = view.Self
	cfg := memberlist.DefaultLANConfig()
	cfg.Name = strconv.Itoa(int(view.Self))
	cfg.Transport = s.tunnel
	cfg.Events = events(view.Report)
	cfg.ProbeInterval = probeInterval
	cfg.ProbeTimeout = probeTimeout
	cfg.GossipInterval = gossipInterval
	cfg.SuspicionMaxTimeoutMult = maxSuspicionStretch
	cfg.TCPTimeout = streamTimeout
	cfg.DisableTcpPings = true
	cfg.EnableCompression = false
	cfg.Logger = slog.NewLogLogger(s.logger.Handler(), slog.LevelDebug)
	list, err := memberlist.Create(cfg)
	if err != nil {
		cancel()
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	m := &member{list: list, view: view, greeting: map[ring.NodeID]bool{}}
	m.tasks.Go(func() { m.rejoin(ctx) })
	select {
	case <-m.greetAbsent():
	case <-time.After(greetingTimeout):
	}
	return func() {
		m.leave()
		cancel()
		m.tasks.Wait()
		_ = list.Shutdown()
	}, nil
}

// member is this node in the gossip group.
type member struct {
	list  *memberlist.Memberlist
	view  View
	tasks sync.WaitGroup

	mu       sync.Mutex
	greeting map[ring.NodeID]bool
}

// leave announces that the node is stopping. If nobody hears, peers find out by probing.
func (m *member) leave() {
	// Leave would wait for rounds of gossip to carry the news. Pings carry it too, and at once.
	_ = m.list.Leave(time.Nanosecond)
	var pings sync.WaitGroup
	peers := m.list.Members()
	for _, n := range peers[:min(len(peers), farewells)] {
		pings.Go(func() { _, _ = m.list.Ping(n.Name, net.UDPAddrFromAddrPort(addressOf(idOfName(n.Name)))) })
	}
	pings.Wait()
}

func (m *member) rejoin(ctx context.Context) {
	ticker := time.NewTicker(rejoinInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			m.greetAbsent()
		case <-ctx.Done():
			return
		}
	}
}

// greetAbsent exchanges views with each member of the cluster that gossip does not hold alive. The
// channel closes when that is over.
func (m *member) greetAbsent() <-chan struct{} {
	present := map[ring.NodeID]bool{}
	for _, n := range m.list.Members() {
		present[idOfName(n.Name)] = true
	}
	var round sync.WaitGroup
	for _, n := range m.view.State().Nodes {
		if !present[n.ID] && !n.Lost() && !m.setGreeting(n.ID, true) {
			round.Go(func() {
				defer m.setGreeting(n.ID, false)
				// The first exchange may tell a node that it is thought dead. The second carries its denial.
				if _, err := m.list.Join([]string{addressOf(n.ID).String()}); err == nil {
					_, _ = m.list.Join([]string{addressOf(n.ID).String()})
				}
			})
		}
	}
	done := make(chan struct{})
	m.tasks.Go(func() {
		round.Wait()
		close(done)
	})
	return done
}

func (m *member) setGreeting(id ring.NodeID, greeting bool) (was bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	was = m.greeting[id]
	m.greeting[id] = greeting
	return was
}

type events func(ring.NodeID, bool)

func (e events) NotifyJoin(n *memberlist.Node)  { e(idOfName(n.Name), true) }
func (e events) NotifyLeave(n *memberlist.Node) { e(idOfName(n.Name), false) }
func (events) NotifyUpdate(*memberlist.Node)    {}

func idOfName(name string) ring.NodeID {
	id, _ := strconv.ParseUint(name, 10, 32) // 0 is no node
	return ring.NodeID(id)
}
