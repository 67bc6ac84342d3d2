//go:build linux

package main

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

const (
	chunkSize = 64 << 10
	// maxHeldChunks bounds what a relay holds for one direction of a connection. Then TCP pushes back.
	maxHeldChunks = 4096
)

// network is the links between nodes, each of which has a relay in front of its peer port.
type network struct {
	delay     atomic.Int64 // one way
	listeners []net.Listener
}

func (n *network) setRoundTrip(d time.Duration) { n.delay.Store(int64(d / 2)) }

// relay forwards the connections to one address to another.
func (n *network) relay(from, to string) error {
	listener, err := net.Listen("tcp", from)
	if err != nil {
		return err
	}
	n.listeners = append(n.listeners, listener)
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			callee, err := net.Dial("tcp", to)
			if err != nil {
				caller.Close()
				continue
			}
			go n.pump(callee, caller)
			go n.pump(caller, callee)
		}
	}()
	return nil
}

// close stops listening. Connections end with their nodes.
func (n *network) close() {
	for _, listener := range n.listeners {
		listener.Close()
	}
}

type chunk struct {
	data []byte
	due  time.Time
}

// pump carries one direction of a connection.
func (n *network) pump(to, from net.Conn) {
	chunks := make(chan chunk, maxHeldChunks)
	go n.read(from, chunks)
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			from.Close()
		}
	}
	to.Close()
}

func (n *network) read(from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buf := make([]byte, chunkSize)
	for {
		size, err := from.Read(buf)
		if err != nil {
			return
		}
		chunks <- chunk{bytes.Clone(buf[:size]), time.Now().Add(time.Duration(n.delay.Load()))}
	}
}
