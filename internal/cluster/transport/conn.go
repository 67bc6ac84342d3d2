package transport

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
)

const (
	// maxQueuedBytes is how much may wait to be written to one connection before more is refused.
	maxQueuedBytes = 32 << 20
	// writeTimeout is how long a peer may leave a batch unread before the connection is given up.
	writeTimeout = 30 * time.Second
	// linger is how long a connection that is being dropped has to send what is queued.
	linger = 20 * time.Millisecond
	// redialDelay is how long messages fail at once after a connection has.
	redialDelay = 100 * time.Millisecond
)

// conn is one connection. The end that dialled sends requests, and the other replies.
type conn struct {
	t      *Transport
	peer   ring.NodeID
	ctx    context.Context
	cancel context.CancelFunc
	writer inline.Signal
	// redial has a dial that is under way begin again, once. What is queued stays.
	redial func()
	// failedAt is when the connection failed, or nil.
	failedAt atomic.Pointer[time.Time]

	mu      sync.Mutex
	socket  net.Conn // nil while dialling
	err     error
	queue   []byte
	onSent  []func() // to call once queue has been written or lost
	spare   []byte
	writing bool
	calls
}

func (t *Transport) newConn(peer ring.NodeID) *conn {
	c := &conn{t: t, peer: peer, writer: inline.NewSignal()}
	c.ctx, c.cancel = context.WithCancel(t.ctx)
	return c
}

// expired reports whether the connection failed long enough ago to dial another.
func (c *conn) expired() bool {
	at := c.failedAt.Load()
	return at != nil && time.Since(*at) >= redialDelay
}

// attach gives the connection its socket and starts its writer.
func (c *conn) attach(socket net.Conn) {
	c.mu.Lock()
	c.socket = socket
	c.mu.Unlock()
	c.t.tasks.Go(func() {
		<-c.ctx.Done()
		c.fail(ErrClosed)
		closeNow(socket)
	})
	c.t.tasks.Go(c.writeLoop)
}

// enqueue adds a frame to the next batch. The caller holds c.mu.
func (c *conn) enqueue(f *frame) error {
	switch {
	case c.err != nil:
		return c.err
	case len(f.payload) > MaxPayload:
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(f.payload), MaxPayload)
	case len(c.queue) >= maxQueuedBytes:
		return ErrOverloaded
	}
	c.queue = f.appendTo(c.queue)
	return nil
}

func (c *conn) writeLoop() {
	for {
		select {
		case <-c.writer:
			// Whoever else is ready to run may have something for the same batch.
			runtime.Gosched()
			c.flush()
		case <-c.ctx.Done():
			return
		}
	}
}

// flush writes what is queued, unless another goroutine is doing so and will see it.
func (c *conn) flush() {
	c.mu.Lock()
	if c.writing || len(c.queue) == 0 {
		c.mu.Unlock()
		return
	}
	batch, onSent := c.queue, c.onSent
	c.onSent = nil
	defer callAll(onSent)
	c.queue, c.spare, c.writing = c.spare, nil, true
	c.mu.Unlock()

	err := c.socket.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err == nil {
		_, err = c.socket.Write(batch)
	}
	if err != nil {
		c.fail(fmt.Errorf("%w: %w", ErrUnreachable, err))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.writing = false
	if cap(batch) <= maxBuffer {
		c.spare = batch[:0]
	}
	if len(c.queue) > 0 {
		c.writer.Wake()
	}
}

func callAll(functions []func()) {
	for _, f := range functions {
		f()
	}
}

// fail ends the connection and every call on it. Only the first error counts.
func (c *conn) fail(err error) {
	c.mu.Lock()
	if c.err != nil {
		c.mu.Unlock()
		return
	}
	if c.t.ctx.Err() != nil {
		err = ErrClosed
	}
	now := time.Now()
	c.failedAt.Store(&now)
	pending := c.pending
	defer callAll(c.onSent)
	c.onSent = nil
	c.err, c.queue, c.pending = err, nil, callTable{}
	if c.sweeper != nil {
		c.sweeper.Stop()
	}
	c.mu.Unlock()
	c.cancel()
	for call := range pending.all {
		call.receiver.Receive(c.peer, nil, err)
	}
}
