package anillotest

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/transport"
)

var errCut = errors.New("anillotest has isolated this node")

// A link is a node's connections to its peers, which can be cut.
type link struct {
	mu    sync.Mutex
	open  bool // whether the node's peer port is
	cut   bool
	conns []net.Conn // a few for each peer and each start, so closed ones are left in
}

// attach returns the listener and the dialer for a node that is starting.
func (l *link) attach(port net.Listener) (net.Listener, transport.Dialer) {
	l.setOpen(true)
	return &linkListener{port, l}, l.dial
}

func (l *link) setOpen(open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = open
}

func (l *link) isOpen() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open
}

func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut = cut; cut {
		for _, c := range l.conns {
			_ = c.Close() // It may have been closed already.
		}
		l.conns = nil
	}
}

func (l *link) isCut() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cut
}

// admit takes charge of a new connection, or closes it if the link is cut.
func (l *link) admit(c net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		_ = c.Close() // Nothing was sent.
		return false
	}
	l.conns = append(l.conns, c)
	return true
}

func (l *link) dial(ctx context.Context, address string) (net.Conn, error) {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil && !l.admit(c) {
		return nil, errCut
	}
	return c, err
}

type linkListener struct {
	net.Listener
	link *link
}

func (l *linkListener) Accept() (net.Conn, error) {
	for {
		if c, err := l.Listener.Accept(); err != nil || l.link.admit(c) {
			return c, err
		}
	}
}

func (l *linkListener) Close() error {
	l.link.setOpen(false)
	return l.Listener.Close()
}
