package simnet

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/transport"
)

// conn is one end of a connection. It is written whole frames, and never makes a writer wait.
type conn struct {
	network       *Network
	local, remote *listener
	far           *conn

	mu       sync.Mutex
	readable sync.Cond
	arrived  bytes.Buffer
	err      error // what a read returns once arrived is empty
	frames   int   // written so far
}

func (n *Network) connect(from, to *listener) (near, far *conn) {
	near = &conn{network: n, local: from, remote: to}
	far = &conn{network: n, local: to, remote: from, far: near}
	near.far, near.readable.L, far.readable.L = far, &near.mu, &far.mu
	return near, far
}

func (c *conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.arrived.Len() == 0 {
		if c.err != nil {
			return 0, c.err
		}
		c.readable.Wait()
	}
	return c.arrived.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		c.mu.Lock()
		err, handshake := c.err, c.frames < transport.HandshakeFrames
		c.frames++
		c.mu.Unlock()
		if err != nil || c.reset() {
			return 0, io.ErrClosedPipe
		}
		frame := rest[:4+binary.BigEndian.Uint32(rest)]
		rest = rest[len(frame):]
		delays, copies := c.network.fate(c.local, c.remote, handshake)
		for _, delay := range delays[:copies] {
			if delay == 0 {
				c.far.receive(frame)
				continue
			}
			late := bytes.Clone(frame)
			time.AfterFunc(delay, func() { c.far.receive(late) })
		}
	}
	return len(p), nil
}

// reset reports whether the far machine would answer that it knows no such connection: its end was
// closed unheard, or it has been restarted.
func (c *conn) reset() bool {
	c.far.mu.Lock()
	gone := c.far.err != nil
	c.far.mu.Unlock()
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	current := c.network.listeners[c.remote.address]
	return (gone || current != c.remote) && c.network.open(c.local, current) && c.network.open(current, c.local)
}

func (c *conn) receive(frame []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.arrived.Write(frame)
		c.readable.Signal()
	}
}

func (c *conn) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
	c.readable.Broadcast()
}

func (c *conn) Close() error {
	c.end(net.ErrClosed)
	if _, copies := c.network.fate(c.local, c.remote, true); copies > 0 {
		c.far.end(io.EOF)
	}
	return nil
}

func (c *conn) LocalAddr() net.Addr  { return c.local.Addr() }
func (c *conn) RemoteAddr() net.Addr { return c.remote.Addr() }

// The transport sets deadlines only on writes, which never wait here.
func (*conn) SetDeadline(time.Time) error      { return nil }
func (*conn) SetReadDeadline(time.Time) error  { return nil }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
