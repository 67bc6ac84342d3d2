package cql

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/inline"
)

const (
	readBufferSize = 32 << 10
	// smallRequest is the most that a client may send before it has logged in,
	// and the most that is run without leaving the read loop.
	smallRequest = 64 << 10
	// lull is how long a connection is silent before a server that is closing ends it, and closingGrace how long that is waited for.
	lull         = 10 * time.Millisecond
	closingGrace = 2 * time.Second
)

// conn is one client's connection.
type conn struct {
	server        *Server
	socket        net.Conn // under TLS, if any
	stream        net.Conn // over it
	local, remote netip.AddrPort
	refusal       error // set if it is one connection too many
	out           outbox
	reader        loop // its batch has begun while batching is set
	// ctx ends when the client has gone.
	ctx    context.Context
	cancel context.CancelFunc

	// These belong to whichever goroutine holds the read loop.
	in       *bufio.Reader
	segments *protocol.SegmentReader // under in, from version 5 on
	midFrame bool
	batching bool              // more than one request has been in hand since the last read
	drained  bool              // the last read took all that had arrived
	arrived  admission.Instant // when the last read ended
	deadline time.Time         // of the frame being read, or of the whole handshake

	// So do these, though an offload that has ended sends itself to idleOffloads.
	gathering    *offload // or nil
	offloads     int      // made so far
	idleOffloads chan *offload

	// STARTUP sets these, before any request can leave the read loop.
	version         protocol.Version
	compression     protocol.Compression // of frames; in version 5, segments have it instead
	driver          driverKind
	throwOnOverload bool

	informed   generationSet                 // the changed statements that the client knows of
	session    atomic.Pointer[session]       // nil until the client may run statements
	events     atomic.Uint32                 // the eventKinds that the client registered for
	greeting   atomic.Pointer[system.Client] // what STARTUP told of the client
	requests   atomic.Int64
	writing    atomic.Bool    // see noteWriting
	unanswered atomic.Int32   // as inFlight counts
	inFlight   sync.WaitGroup // the requests that left the read loop or are parked
}

// A loop runs requests of one connection in turn, on one goroutine at a time. It is the
// read loop, or an offload.
type loop struct {
	conn   *conn
	resume func() // goes on with the next request; bound once
	batch  inline.Batch
}

// session is who runs a connection's statements, and where.
type session struct{ role, keyspace string }

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, stream: socket}
	c.local, c.remote = addrPort(socket.LocalAddr()), addrPort(socket.RemoteAddr())
	if s.TLS != nil {
		c.stream = tls.Server(socket, s.TLS)
	}
	c.in = bufio.NewReaderSize(c, readBufferSize)
	c.out.init(c)
	c.reader.conn = c
	c.reader.resume = c.readLoop
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	return c
}

func addrPort(addr net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(addr.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// Read fills the read buffer. The loop has then run every whole request that it
// had, so this is the moment to send their replies.
func (c *conn) Read(p []byte) (int, error) {
	c.endBatch()
	c.out.flush(false)
	limits := &c.server.Limits
	deadline := c.deadline
	switch {
	case !c.midFrame && c.session.Load() != nil:
		deadline = time.Now().Add(limits.IdleTimeout)
	case deadline.IsZero():
		deadline = time.Now().Add(limits.StallTimeout)
		c.deadline = deadline
	}
	if err := c.socket.SetReadDeadline(deadline); err != nil {
		return 0, err
	}
	var n int
	var err error
	// Checked after setting the deadline, which could otherwise undo Close's.
	if !c.server.draining.Load() {
		if c.midFrame && c.drained {
			acknowledge(c.socket)
		}
		n, err = c.stream.Read(p)
	}
	if n == 0 && c.server.draining.Load() {
		n, err = c.readUntilLull(p)
	}
	c.midFrame, c.drained, c.arrived = true, n < len(p), c.server.gate.Now()
	return n, err
}

// readUntilLull is Read on a server that is closing. A driver cannot be told to stop sending, and
// loses whatever it has sent when the connection ends. So that waits for a lull, within the grace period.
func (c *conn) readUntilLull(p []byte) (int, error) {
	for time.Now().Before(c.server.graceEnds) {
		if err := c.socket.SetReadDeadline(time.Now().Add(lull)); err != nil {
			return 0, err
		}
		busy := c.midFrame || c.unanswered.Load() > 0
		if n, err := c.stream.Read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if !busy {
			break
		}
	}
	return 0, net.ErrClosed
}

// readLoop reads and runs requests until one of them takes this goroutine out of
// the loop, or the connection ends.
func (c *conn) readLoop() {
	w := c.takeWorker()
	for {
		err := c.readRequest(w)
		if err != nil {
			c.endBatch()
			c.refuse(w, err)
			w.retire()
			c.close()
			return
		}
		c.requests.Add(1)
		c.beginBatch()
		if c.offload(w) {
			w = c.takeWorker()
			continue
		}
		left := w.serve(&c.reader)
		if w.res.Waits() {
			w.park()
			w = c.takeWorker()
		} else {
			w.send()
			w.release()
		}
		if left {
			w.retire()
			c.out.flush(true)
			c.finished()
			return
		}
	}
}

// inHand returns how many bytes of further requests have arrived.
func (c *conn) inHand() int {
	if c.segments == nil {
		return c.in.Buffered()
	}
	return c.in.Buffered() + c.segments.Buffered()
}

// beginBatch has the replicated requests in hand share their messages to peers, and their fsync.
func (c *conn) beginBatch() {
	if !c.batching && c.inHand() > 0 {
		c.batching = true
		c.reader.batch.Begin()
	}
}

func (c *conn) endBatch() {
	c.endOffload()
	if c.batching {
		c.batching = false
		c.reader.batch.End()
	}
}

func (c *conn) takeWorker() *worker {
	w := c.server.workers.Get().(*worker)
	w.conn = c
	return w
}

func (c *conn) started() {
	c.unanswered.Add(1)
	c.inFlight.Add(1)
}

func (c *conn) finished() {
	c.unanswered.Add(-1)
	c.server.inFlight.Add(-1)
	c.inFlight.Done()
}

// readRequest reads the next request that is to be run into w. An error ends the
// connection; requests that are merely too big are answered and skipped.
func (c *conn) readRequest(w *worker) error {
	for {
		c.midFrame = c.in.Buffered() > 0
		if c.session.Load() != nil {
			c.deadline = time.Time{}
		}
		var err error
		if w.header, err = protocol.ReadHeader(c.in); err != nil {
			return err
		}
		if err := c.checkHeader(&w.header); err != nil {
			return err
		}
		plainLength, err := c.peekPlainLength(&w.header)
		if err != nil {
			return err
		}
		w.beginRequest()
		err = w.reserve(w.header.Length, plainLength)
		if err == nil {
			return w.readBody()
		}
		c.refuse(w, err)
		w.release()
		if _, err := c.in.Discard(w.header.Length); err != nil {
			return err
		}
	}
}

// peekPlainLength returns what a large compressed body claims to hold, or else zero.
func (c *conn) peekPlainLength(h *protocol.Header) (int, error) {
	if !h.Compressed() || h.Length <= uncountedBody {
		return 0, nil
	}
	prefix, err := c.in.Peek(binary.MaxVarintLen64)
	n, _ := c.compression.DecompressedLen(prefix) // A malformed body is refused when it is decompressed.
	return n, err
}

func (c *conn) checkHeader(h *protocol.Header) error {
	switch {
	case c.refusal != nil:
		return c.refusal
	case c.version != 0 && h.Version != c.version:
		return cqlerr.Protocol("Invalid message version. Got %d but previous messages on this connection had version %d", h.Version, c.version)
	case h.Response:
		return cqlerr.Protocol("Wrong protocol direction: a client sent a response")
	}
	return nil
}

// refuse answers a request that was not run, unless err is the network's.
func (c *conn) refuse(w *worker, err error) {
	if _, ok := errors.AsType[*cqlerr.Error](err); !ok {
		c.server.Logger.Debug("CQL connection ended", "client", c.remote, "cause", err)
		return
	}
	if c.version != 0 {
		w.header.Version = c.version
	}
	w.replyError(err)
	w.send()
}

// close ends the connection once the requests in flight have been answered. Scans are given
// up, unless it is the server that is closing.
func (c *conn) close() {
	defer c.cancel()
	if !c.server.draining.Load() {
		c.cancel()
	}
	c.out.flush(false)
	c.inFlight.Wait()
	c.out.close()
	_ = c.stream.Close()
	c.server.forget(c)
}

// describe returns the connection's row in system_views.clients.
func (c *conn) describe() system.Client {
	var client system.Client
	if greeting := c.greeting.Load(); greeting != nil {
		client = *greeting
	}
	if who := c.session.Load(); who != nil {
		client.Ready, client.Role, client.Keyspace = true, who.role, who.keyspace
	}
	client.Address, client.Requests = c.remote, c.requests.Load()
	return client
}
