// Package cql serves Cassandra's native protocol.
//
// Each connection has one read loop, which runs requests itself and gathers
// their replies until it has nothing more to read: a request answered from
// memory pays for no goroutine switch, and a burst pays for two system calls. A
// request that is about to block calls inline.Leave, which passes the loop to
// another goroutine, so that no request holds up those behind it. A plain write or
// the read of one partition waits for its replicas with no goroutine at all (park.go).
// A loop that has more in hand than it can soon run passes some to idle cores (offload.go).
//
// Statements are planned and run by the packages below this one, behind the
// contract in package statement.
package cql

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/stripe"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// Limits bounds what clients can make a server hold.
type Limits struct {
	// Connections beyond this many are told that the node is overloaded, and closed.
	Connections int
	// InFlight bounds the requests that are waiting for something. At the bound,
	// each connection runs one request at a time.
	InFlight int64
	// PreparedBytes bounds the prepared statements, by an estimate of their size.
	PreparedBytes int

	// IdleTimeout closes a connection that sends nothing. Drivers send
	// heartbeats far more often.
	IdleTimeout time.Duration
	// StallTimeout closes a connection that stops in the middle of a frame or of
	// the handshake, or stops reading replies.
	StallTimeout time.Duration
	// DrainTimeout is how long Close waits for requests in flight.
	DrainTimeout time.Duration
}

// Config is what a server needs.
type Config struct {
	Env    *statement.Env
	TLS    *tls.Config // nil for plain connections
	Limits Limits
	// Resolve is nil outside tests.
	Resolve system.Resolver
	Logger  *slog.Logger
	// SlowQuery, if positive, is how long a request may take before it is logged.
	SlowQuery time.Duration
	// SpareCores, if set, tells how many idle cores may help busy connections.
	SpareCores func() int
	// Controls is nil outside an application's tests.
	Controls *testcontrol.Controls
}

// Server answers CQL clients.
type Server struct {
	Config
	// Meter measures the clients' statements.
	Meter *measure.Meter
	// Addresses is kept fresh from Serve on.
	Addresses *system.Addresses

	ctx    context.Context // of every request; ends when draining does
	cancel context.CancelFunc

	prepared   preparedCache
	workers    sync.Pool
	readers    inline.Pool
	nodeEvents chan nodeEvent
	cores      spareCores
	inFlight   stripe.Gauge
	gate       *admission.Shedder
	memory     *budget.Share
	backlogged func() bool // whether the storage is
	members    members
	draining   atomic.Bool
	closing    chan struct{} // closed once draining is set
	graceEnds  time.Time     // set before draining

	mu        sync.Mutex
	listener  net.Listener
	conns     map[*conn]struct{}
	running   sync.WaitGroup // the accept loop and every connection
	announcer sync.WaitGroup
}

// NewServer returns a server that follows the cluster's changes. Call it before
// the cluster starts.
func NewServer(config Config) *Server {
	s := &Server{Config: config, Meter: measure.New(config.SlowQuery), conns: map[*conn]struct{}{}, nodeEvents: make(chan nodeEvent, maxNodeEvents)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.closing = make(chan struct{})
	s.Addresses = system.NewAddresses(config.Resolve)
	s.gate = admission.NewShedder()
	s.memory = &config.Env.Coordinator.Budget().Clients
	s.backlogged = config.Env.Coordinator.Backlogged
	s.prepared.limit, s.prepared.forgot = config.Limits.PreparedBytes, config.Env.Cluster.Restarted()
	s.cores.count = config.SpareCores
	s.workers.New = func() any { return newWorker(s) }
	s.members.state, s.members.open = config.Env.Cluster.State(), map[ring.NodeID]bool{}
	config.Env.Cluster.Watch(s.announceChanges)
	config.Env.Cluster.WatchClientPorts(s.announceStatus)
	return s
}

func (s *Server) roomInFlight() bool { return s.inFlight.Below(s.Limits.InFlight) }

// Serve accepts connections from l, in the background, until Close.
func (s *Server) Serve(l net.Listener) {
	s.resolve(s.Env.Cluster.State().Nodes...)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listener = l
	s.running.Go(func() { s.accept(l) })
	s.announcer.Go(s.announceNodes)
	s.Env.Cluster.PortsOpened()
}

func (s *Server) accept(l net.Listener) {
	// Running out of file descriptors passes; spinning on it would not help.
	const retryDelay = 100 * time.Millisecond
	for {
		socket, err := l.Accept()
		switch {
		case err == nil:
			s.admit(socket)
		case errors.Is(err, net.ErrClosed) || s.draining.Load():
			return
		default:
			s.Logger.Warn("cannot accept a CQL connection", "error", err)
			time.Sleep(retryDelay)
		}
	}
}

// maxRefusals bounds the connections over the limit that wait to be told so.
const maxRefusals = 64

func (s *Server) admit(socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	excess := len(s.conns) - s.Limits.Connections
	if excess >= maxRefusals || s.draining.Load() {
		_ = socket.Close()
		return
	}
	c := newConn(s, socket)
	if refused, ok := socket.(*admission.Refused); ok {
		c.refusal = cqlerr.New(cqlerr.CodeOverloaded, "Too many connections: %v", refused.Reason)
	} else if excess >= 0 {
		c.refusal = cqlerr.New(cqlerr.CodeOverloaded, "Too many connections: this node takes at most %d", s.Limits.Connections)
	}
	s.conns[c] = struct{}{}
	s.running.Add(1)
	go c.readLoop()
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	delete(s.conns, c)
	s.mu.Unlock()
	s.running.Done()
}

func (s *Server) eachConn(f func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		f(c)
	}
}

// Clients describes the open connections.
func (s *Server) Clients() []system.Client {
	var clients []system.Client
	s.eachConn(func(c *conn) { clients = append(clients, c.describe()) })
	return clients
}

// Close stops reading requests, answers those in flight, and closes every
// connection. Requests that outlast the drain timeout are cancelled. While there
// are other nodes for drivers to go on with, each connection is served until a lull.
func (s *Server) Close() {
	if len(s.Env.Cluster.State().Nodes) > 1 {
		s.graceEnds = time.Now().Add(min(closingGrace, s.Limits.DrainTimeout/2))
	}
	if !s.draining.Swap(true) {
		close(s.closing)
	}
	s.mu.Lock()
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.mu.Unlock()
	s.eachConn(func(c *conn) { _ = c.socket.SetReadDeadline(time.Now()) })

	impatient := time.AfterFunc(s.Limits.DrainTimeout, func() {
		s.cancel()
		s.eachConn(func(c *conn) { _ = c.socket.Close() })
	})
	s.running.Wait()
	impatient.Stop()
	s.cancel()
	s.announcer.Wait()
	s.readers.Close()
}
