// Package cluster makes a node a member of a cluster, of one node or of many: it joins the
// metadata log, the peer transport and liveness together, and drives changes of shape.
//
// The order of use is [Open]; [Cluster.Watch] and the transport's Handle for whoever needs them;
// [Cluster.Start]; and at last [Cluster.Close].
//
// Invariants:
//   - Data never waits for the metadata log. Without a majority of voters only updates and moves do.
//   - Every step of a move is in the log and every node's part of it can be repeated, so a move
//     goes on after a crash of any node, the one driving it included.
//   - From feature level 2 on, two nodes count with each other only once each has checked that it
//     has not forgotten what the other has seen it hold.
package cluster

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/gossip"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/vfs"
	"github.com/anillodb/anillo/internal/wait"
)

// Where a node stands unless it is told otherwise.
const (
	DefaultDC   = "datacenter1"
	DefaultRack = "rack1"
)

// Config is what a node needs to be a member. Only FS and Dir are required.
type Config struct {
	// FS and Dir say where the metadata log is kept. The folder is the log's alone.
	FS  vfs.FS
	Dir string

	// Listener is the peer port, which the cluster closes. A node without one stays alone.
	Listener net.Listener
	// Dial defaults to TCP.
	Dial transport.Dialer
	// Address is the host and port that peers are told, by default the listener's. CQLAddress is
	// what drivers are told.
	Address, CQLAddress string
	// DC and Rack are fixed at the first start.
	DC, Rack string

	// Name, if set, must be the cluster's. A member gives it to a cluster that has none.
	Name string
	// Join is the peer addresses of some members. An empty node asks them, for as long as it takes, to admit it.
	Join []string
	// Secret authenticates and encrypts all that passes between nodes. A listener off loopback needs it.
	Secret string
	// Found makes an empty node found a cluster. One with neither Join nor Secret does so anyway.
	Found bool
	// Replace is the host id or address of a lost node whose tokens an empty node is to take.
	Replace string
	// HoldLevel, if set, keeps the cluster's feature level from rising above it.
	HoldLevel metadata.Level
	// AcceptLoss lets a node start that has lost data, or would be taken to have.
	AcceptLoss bool
	// maxLevel is lower than this build's only when a test plays an older one.
	maxLevel metadata.Level

	// Liveness defaults to gossip.
	Liveness gossip.Detector
	// WallClock defaults to time.Now. Everything else on the node should go by [Cluster.Now].
	WallClock func() time.Time
	// Load returns the bytes that the node stores, for status reports.
	Load func() int64
	// Rand is where ids come from, by default crypto/rand.
	Rand   io.Reader
	Logger *slog.Logger
}

// The cluster's own messages.
const (
	verbRaft = transport.Admit + 1 + iota
	verbGossip
	verbFetch
	verbPing
	verbStep
	verbReport
	verbHeartbeat
)

// Data is the node's data, as the cluster needs it.
type Data interface {
	Mover
	Store
}

// Cluster is one node's membership of its cluster.
type Cluster struct {
	cfg       Config
	log       *metalog.Log
	transport *transport.Transport
	clock     *clock.Clock
	run       uint64 // tells this start from others
	data      Data   // set before started is
	me        atomic.Pointer[metadata.Node]
	removed   chan struct{}
	// failure ends, with the reason as its cause, when this node must not go on as a member.
	failure context.Context
	fail    context.CancelCauseFunc

	restarted   bool
	openedEpoch uint64
	recorded    atomic.Bool // whether this run is among the node's incarnations

	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	started atomic.Bool

	// changes is notified when the metadata, the leader, liveness or this node's part in a move changes.
	changes  wait.Broadcast
	updating wait.Mutex
	fetching wait.Mutex
	missed   atomic.Uint64 // the latest epoch that could not be fetched
	progress atomic.Pointer[progress]
	// news is notified when this node's condition changes.
	news wait.Broadcast
	// These two are written under mu.
	standings atomic.Pointer[map[ring.NodeID]standing]
	condition atomic.Uint32

	// announcing orders the calls of portWatchers. It is taken before mu.
	announcing sync.Mutex

	mu            sync.Mutex
	peers         map[ring.NodeID]*peer
	serving, sick bool
	portsOpen     bool
	revision      uint64 // of condition
	stateWatchers []func(old, next *metadata.State)
	sleepers      []inline.Signal
	portWatchers  []func(ring.NodeID, bool)
}

// State returns the latest metadata that this node has.
func (c *Cluster) State() *metadata.State { return c.log.State() }

// Self returns this node's id.
func (c *Cluster) Self() ring.NodeID { return c.log.Self() }

// Node returns this node's entry in the metadata, or its last if the node has been removed.
func (c *Cluster) Node() *metadata.Node { return c.me.Load() }

// Restarted reports whether this node was a member before it was opened.
func (c *Cluster) Restarted() bool { return c.restarted }

// Transport returns the node's connections to its peers. Verbs of the Control lane are the cluster's own.
func (c *Cluster) Transport() *transport.Transport { return c.transport }

// Removed is closed when this node has ceased to be a member, and should stop.
func (c *Cluster) Removed() <-chan struct{} { return c.removed }

// Failed is closed when this node has found that it cannot be a member as it is, and should stop.
func (c *Cluster) Failed() <-chan struct{} { return c.failure.Done() }

// Err returns the reason for [Cluster.Failed], or nil.
func (c *Cluster) Err() error { return context.Cause(c.failure) }

// Watch has f called with each later state, in order, before [Cluster.State] returns it. A state
// may be many epochs after the one before. Until [Cluster.Start] only this node's own updates bring
// new states. The function must not wait for an update.
func (c *Cluster) Watch(f func(old, next *metadata.State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stateWatchers = append(c.stateWatchers, f)
}

// WakeOnChange has a signal woken once [Cluster.State] returns a later state. A worker that a
// function of [Cluster.Watch] woke could still read the one before, and go back to sleep.
func (c *Cluster) WakeOnChange(signal inline.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sleepers = append(c.sleepers, signal)
}

// changed follows a change of the state, the leader or the voters.
func (c *Cluster) changed() {
	c.changes.Notify()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, signal := range c.sleepers {
		signal.Wake()
	}
}

func (c *Cluster) publishing(old, next *metadata.State) {
	if me := next.Node(c.Self()); me != nil {
		c.me.Store(me)
	} else if old.Node(c.Self()) != nil {
		defer close(c.removed)
	}
	c.mu.Lock()
	watchers := slices.Clip(c.stateWatchers)
	c.mu.Unlock()
	for _, f := range watchers {
		f(old, next)
	}
	c.logTopology(old, next)
	if next.Level() != old.Level() {
		c.cfg.Logger.Info("the feature level has risen", "feature_level", next.Level())
	}
	if !old.Speaks(metadata.Level2) && next.Speaks(metadata.Level2) {
		c.vouchForPeers()
	}
}

// Await returns the first state, from the present one on, that satisfies done.
func (c *Cluster) Await(ctx context.Context, done func(*metadata.State) bool) (*metadata.State, error) {
	for {
		changed := c.changes.Next()
		s := c.State()
		if done(s) {
			return s, nil
		}
		inline.Leave(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.ctx.Done():
			return nil, transport.ErrClosed
		}
	}
}

// Ready returns once this node has finished joining. For a member of old that is at once.
func (c *Cluster) Ready(ctx context.Context) error {
	s, err := c.Await(ctx, func(s *metadata.State) bool {
		me := s.Node(c.Self())
		return me == nil || me.Status != metadata.Joining
	})
	if err == nil && s.Node(c.Self()) == nil {
		err = metalog.ErrRemoved
	}
	return err
}

// Close tells peers that the node is going, and stops everything. Handlers, watchers and the mover
// are not called once it has returned. It must be called once.
func (c *Cluster) Close() error {
	if c.started.Load() && c.State().Speaks(metadata.Level2) {
		c.bidFarewell()
	}
	c.cancel()
	c.tasks.Wait()
	c.transport.Close()
	if c.cfg.Listener != nil && !c.started.Load() {
		_ = c.cfg.Listener.Close() // nothing is lost with a listener
	}
	return c.log.Close()
}

// bidFarewell leaves the peers and the metadata log with the last word on how far this run has come.
func (c *Cluster) bidFarewell() {
	c.setServing(false)
	c.beatAll(farewellTimeout, c.peerAlive)
	ctx, cancel := context.WithTimeout(c.ctx, heartbeatTimeout)
	defer cancel()
	if err := c.saveWitnessed(ctx); err != nil {
		c.cfg.Logger.Warn("could not record how far this node and its peers have come", "error", err)
	}
}

// random returns a number from the configured source.
func (c *Cluster) random() uint64 {
	var b [8]byte
	_, _ = io.ReadFull(c.cfg.Rand, b[:]) // only a test's source can fail
	return binary.BigEndian.Uint64(b[:])
}
