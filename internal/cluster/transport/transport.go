// Package transport carries opaque requests and replies between the nodes of a cluster.
//
// A node dials one connection to a peer for each lane, so that streaming delays neither requests nor
// heartbeats, and on a machine with many cores several for requests, since one goroutine runs all that
// arrives on a connection. Messages that are ready together share one system call and one TLS record.
//
// Invariants:
//   - A message may be lost, and in a simulation also late or repeated. Every call ends exactly once.
//   - Queues are bounded: a slow or dead peer costs a fixed amount of memory, and never blocks a sender.
//   - Neither a handler nor a receiver runs before this node has reached the other's epoch, unless
//     the message has no epoch.
package transport

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/persistent"
	"github.com/anillodb/anillo/internal/stripe"
)

// Verb says what a message is for. It is one of the lanes below plus a number under 62.
type Verb uint8

// The first verb of each lane.
const (
	Control  Verb = iota << laneShift // metadata and gossip
	Requests                          // what a client is waiting for
	Bulk                              // streaming, repair and hints
)

const (
	laneShift = 6
	lanes     = 3
	// maxRequestConns is the most connections that a node dials to one peer for the requests lane.
	maxRequestConns = 8
	// coresPerConn is how many cores it takes to earn each of them.
	coresPerConn = 2
)

// Errors that end a call without a reply. Only ErrOverloaded promises that the peer saw nothing.
var (
	ErrUnreachable = errors.New("the node cannot be reached")
	ErrTimeout     = errors.New("the node did not answer in time")
	ErrOverloaded  = errors.New("too many messages are waiting for the node")
	ErrClosed      = errors.New("this node is shutting down")
)

// RemoteError is the text of the error that a peer's handler returned.
type RemoteError string

func (e RemoteError) Error() string { return string(e) }

// Message is a request on its way out. The payload is copied before Go, Call or Send returns.
type Message struct {
	To ring.NodeID
	// Via, if set, is the node to go through, which may be To, in place of what [Transport.SetRelay] says.
	Via  ring.NodeID
	Verb Verb
	// Epoch is that of the metadata by which the message was routed.
	Epoch   uint64
	Payload []byte
	// Spread picks among the connections of the requests lane. Messages with the same Spread,
	// such as those of one token, arrive in order. Zero is the first connection.
	Spread uint64
	// Batch, if set, may hold the message back until it ends.
	Batch *inline.Batch
}

// Request is a message that has arrived. The payload is valid until the handler returns.
type Request struct {
	From    ring.NodeID
	Epoch   uint64
	Payload []byte
	// Responder is for a handler that returns ErrAnswerLater.
	Responder Responder
}

// Handler answers a request by appending to reply. It runs on the connection's reader, and so calls
// inline.Leave before anything that blocks. The context ends with the connection.
type Handler func(ctx context.Context, req Request, reply []byte) ([]byte, error)

// Receiver is told how a call ended. It must not block, and reply is valid only until it returns.
type Receiver interface {
	Receive(from ring.NodeID, reply []byte, err error)
}

// ReceiverFunc makes a function a [Receiver].
type ReceiverFunc func(from ring.NodeID, reply []byte, err error)

// Receive calls f.
func (f ReceiverFunc) Receive(from ring.NodeID, reply []byte, err error) { f(from, reply, err) }

// Dialer opens a connection to a host and port.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Identity is who a node says it is. One that has not joined yet has only an address.
type Identity struct {
	Cluster uuid.UUID   `json:"cluster"`
	Node    ring.NodeID `json:"node"`
	Address string      `json:"address"`
	// MaxLevel is the highest feature level that the node speaks.
	MaxLevel metadata.Level `json:"max_level,omitempty"`
}

// Directory is the transport's view of the cluster's metadata.
type Directory interface {
	// Address returns where a node listens, or "" if that is not known.
	Address(ring.NodeID) string
	// Epoch returns this node's epoch.
	Epoch() uint64
	// Level returns the cluster's feature level.
	Level() metadata.Level
	// CatchUp returns once this node has reached an epoch that the peer has.
	CatchUp(ctx context.Context, peer ring.NodeID, epoch uint64) error
}

// Config is what a transport needs.
type Config struct {
	Self      Identity
	Directory Directory
	Dial      Dialer
	// Secret, if not empty, authenticates and encrypts every connection.
	Secret string
	// TooOld, if set, is told when a peer's cluster has a feature level that this node does not speak.
	TooOld func(error)
	// Cores is how many cores the node has, which decides how many connections it dials. Zero means GOMAXPROCS.
	Cores  int
	Logger *slog.Logger
}

// Transport is one node's end of all its connections.
type Transport struct {
	cfg          Config
	security     *security
	handlers     [1 << 8]Handler
	streams      chan net.Conn
	sent         [lanes]stripe.Counter
	complaints   rate.Sometimes
	requestConns uint64
	started      time.Time
	replies      inline.Batch
	relays       atomic.Pointer[map[ring.NodeID]ring.NodeID] // written under mu
	outbound     atomic.Pointer[persistent.Map[link, *conn]] // written under mu

	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	readers inline.Pool

	mu sync.RWMutex
	// heard holds the address that each peer gave when it last connected, which may be news.
	heard map[ring.NodeID]string
}

// A link is one of the connections to a node. Those of the requests lane are numbered from zero.
type link struct {
	node   ring.NodeID
	lane   Verb
	number uint8
}

// links returns every link to a node.
func (t *Transport) links(node ring.NodeID) []link {
	links := []link{{node: node, lane: Control}, {node: node, lane: Bulk}}
	for number := range uint8(t.requestConns) {
		links = append(links, link{node, Requests, number})
	}
	return links
}

// New returns a transport that can call, and answers calls once [Transport.Serve] has been called.
func New(cfg Config) (*Transport, error) {
	security, err := newSecurity(cfg.Secret)
	if err != nil {
		return nil, err
	}
	t := &Transport{
		cfg: cfg, security: security, streams: make(chan net.Conn), complaints: rate.Sometimes{Interval: complaintInterval},
		heard: map[ring.NodeID]string{},
	}
	cores := cmp.Or(cfg.Cores, runtime.GOMAXPROCS(0))
	t.requestConns = uint64(min(max(cores/coresPerConn, 1), maxRequestConns))
	t.started = time.Now()
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.outbound.Store(new(persistent.Map[link, *conn]))
	t.relays.Store(new(map[ring.NodeID]ring.NodeID))
	for _, lane := range []Verb{Control, Requests, Bulk} {
		t.Handle(lane+verbRelay, t.serveRelay)
		t.Handle(lane+verbRelayed, t.serveRelayed)
	}
	return t, nil
}

// Handle registers the handler of a verb. It must be called before [Transport.Serve].
func (t *Transport) Handle(verb Verb, h Handler) { t.handlers[verb] = h }

// Go sends a request, and tells r of the reply or the failure exactly once, possibly before it
// returns. It never blocks and, on an open connection, allocates nothing.
func (t *Transport) Go(m Message, timeout time.Duration, r Receiver) {
	if err := t.request(m, timeout, r); err != nil {
		r.Receive(m.To, nil, err)
	}
}

// Send sends a message that gets no reply. A nil error means only that it was queued.
func (t *Transport) Send(m Message) error { return t.request(m, 0, nil) }

// DefaultTimeout bounds a [Transport.Call] whose context has no deadline.
const DefaultTimeout = time.Minute

// Call sends a request and waits for its reply, which the caller owns.
func (t *Transport) Call(ctx context.Context, m Message) ([]byte, error) {
	return await(ctx, m, t.request)
}

// Sent returns how many requests and one-way messages this node has sent in a lane.
func (t *Transport) Sent(lane Verb) uint64 { return uint64(t.sent[lane>>laneShift].Load()) }

// Replies returns the batch that has begun while receivers are being told of several replies.
func (t *Transport) Replies() *inline.Batch { return &t.replies }

// now reads the monotonic clock alone, which takes half as long as time.Now.
func (t *Transport) now() time.Duration { return time.Since(t.started) }

// conn returns the connection for a message. It may still be dialling, or have failed just now.
func (t *Transport) conn(m Message) *conn {
	to := link{node: m.To, lane: m.Verb.lane()}
	if to.lane == Requests {
		to.number = uint8(m.Spread % t.requestConns)
	}
	c := t.outbound.Load().Get(to)
	if c != nil && !c.expired() {
		return c
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c = t.outbound.Load().Get(to)
	if c == nil || c.expired() {
		c = t.startDial(m.To, func(ctx context.Context) (net.Conn, error) { return t.dialNode(ctx, m.To, false) })
		t.setOutbound(to, c)
	}
	return c
}

// setOutbound gives a link a connection, or none. The caller holds t.mu.
func (t *Transport) setOutbound(to link, c *conn) {
	t.outbound.Store(new(t.outbound.Load().With(to, c)))
}

// Disconnect drops the connections that this node dialled to a peer, and fails the calls on them.
// It is for a peer that has gone silent, whose connections the kernel would keep for minutes.
func (t *Transport) Disconnect(node ring.NodeID) {
	for _, to := range t.links(node) {
		t.mu.Lock()
		c := t.outbound.Load().Get(to)
		t.setOutbound(to, nil)
		t.mu.Unlock()
		if c != nil {
			time.AfterFunc(linger, func() { c.fail(ErrUnreachable) })
		}
	}
}

// Redial is for a peer that has come back: messages no longer wait for a dial that began, or fail
// for one that ended, while it was away.
func (t *Transport) Redial(node ring.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, to := range t.links(node) {
		c := t.outbound.Load().Get(to)
		switch {
		case c == nil:
		case c.failedAt.Load() != nil:
			t.setOutbound(to, nil)
		default:
			c.redial()
		}
	}
}

// Close fails every call, closes every connection and waits for the handlers.
func (t *Transport) Close() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.tasks.Wait()
	t.readers.Close()
}
