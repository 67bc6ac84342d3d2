// Package simnet is a network and a failure detector for running whole clusters in one process,
// on real time or on that of testing/synctest.
//
// It carries the peer transport's own frames, without a cluster secret, and misbehaves a frame at a
// time. That is worse than TCP ever does, and so covers what reconnecting and retrying can do.
package simnet

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
)

// backlog is how many connections may wait to be accepted.
const backlog = 1024

// Faults says how badly the network behaves. The zero value is a perfect network.
type Faults struct {
	// Drop and Duplicate are the chances that a message is lost, or comes twice.
	Drop, Duplicate float64
	// Each message takes between MinDelay and MaxDelay, and so may overtake others.
	MinDelay, MaxDelay time.Duration
	// Misjudge is the chance that a detector, on each look at a peer, gets it wrong.
	Misjudge float64
}

// Network joins nodes that are known by their peer addresses, which may be any strings.
type Network struct {
	mu        sync.Mutex
	random    *rand.Rand
	faults    Faults
	latency   func(from, to string) time.Duration
	cut       map[link]bool
	listeners map[string]*listener
}

type link struct{ from, to string }

// New returns a perfect network whose later faults follow from seed.
func New(seed uint64) *Network {
	return &Network{random: rand.New(rand.NewPCG(seed, 0)), cut: map[link]bool{}, listeners: map[string]*listener{}}
}

// SetFaults changes how the network behaves from now on.
func (n *Network) SetFaults(f Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = f
}

// SetLatency adds to each message's delay the time that it takes from one address to the other.
func (n *Network) SetLatency(latency func(from, to string) time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.latency = latency
}

// Cut silently loses all that goes from one address to another. The other way is untouched.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[link{from, to}] = true
}

// Partition cuts every link between two groups of addresses, both ways.
func (n *Network) Partition(these, those []string) {
	for _, a := range these {
		for _, b := range those {
			n.Cut(a, b)
			n.Cut(b, a)
		}
	}
}

// Heal mends every cut.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cut)
}

// Unplug takes a node off the network at once, as a power cut does: nothing more that it says gets
// out, not even that it is closing. The next Listen at the address plugs it in again.
func (n *Network) Unplug(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l := n.listeners[address]; l != nil {
		l.unplugged = true
	}
}

// Listen returns the peer port of the node at address, in place of any earlier one.
func (n *Network) Listen(address string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{address: address, accepted: make(chan net.Conn, backlog), closed: make(chan struct{})}
	n.listeners[address] = l
	return l
}

// Dialer returns the dialer of the node that listens at from.
func (n *Network) Dialer(from string) transport.Dialer {
	return func(ctx context.Context, to string) (net.Conn, error) {
		n.mu.Lock()
		local, remote := n.listeners[from], n.listeners[to]
		silent := local == nil || remote != nil && !n.open(local, remote)
		n.mu.Unlock()
		if silent {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		if remote != nil {
			if near, far := n.connect(local, remote); remote.offer(far) {
				return near, nil
			}
		}
		return nil, errors.New("connection refused")
	}
}

// open reports whether anything passes from one node to another. The caller holds n.mu.
func (n *Network) open(from, to *listener) bool {
	return !from.unplugged && !to.unplugged && !n.cut[link{from.address, to.address}]
}

// fate returns when each copy of a frame arrives: there are none, one or two. A handshake is only
// ever lost to a cut, and takes no time.
func (n *Network) fate(from, to *listener, handshake bool) (delays [2]time.Duration, copies int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch f := n.faults; {
	case !n.open(from, to):
		return delays, 0
	case handshake:
		return delays, 1
	case n.chance(f.Drop):
		return delays, 0
	case n.chance(f.Duplicate):
		return [2]time.Duration{n.delay(from, to), n.delay(from, to)}, 2
	default:
		return [2]time.Duration{n.delay(from, to)}, 1
	}
}

func (n *Network) chance(p float64) bool { return p > 0 && n.random.Float64() < p }

func (n *Network) delay(from, to *listener) time.Duration {
	delay := n.faults.MinDelay
	if spread := n.faults.MaxDelay - n.faults.MinDelay; spread > 0 {
		delay += time.Duration(n.random.Int64N(int64(spread)))
	}
	if n.latency != nil {
		delay += n.latency(from.address, to.address)
	}
	return delay
}

// listener stands for one life of a node.
type listener struct {
	address   string
	accepted  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
	// Both guarded by Network.mu. A node is serving while its detector runs.
	unplugged, serving bool
}

func (l *listener) isClosed() bool {
	select {
	case <-l.closed:
		return true
	default:
		return false
	}
}

func (l *listener) offer(c net.Conn) bool {
	if l.isClosed() {
		return false
	}
	select {
	case l.accepted <- c:
		return true
	default:
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return addr(l.address) }

type addr string

func (addr) Network() string  { return "simnet" }
func (a addr) String() string { return string(a) }
