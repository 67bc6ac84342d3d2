package cql

import (
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

// A read loop that has many requests in hand while cores are idle passes some to other goroutines,
// so that one busy connection can use several cores. The protocol promises no order among
// requests that are in flight together. Only short EXECUTEs are passed, which need nothing of the reader.

const (
	// offloadSize is how many requests go together, which is enough to repay a change of core.
	offloadSize = 16
	// maxOffloads is how many offloads one connection may have. Its reader could not feed more.
	maxOffloads = 16
	// coresInterval is how long a count of the spare cores is believed.
	coresInterval = admission.Instant(time.Millisecond)
)

// An offload is some requests of one connection. It runs them as the read loop does, and like that
// it passes to another goroutine when one of them must wait.
type offload struct {
	loop
	requests [offloadSize]*worker
	// These belong to the reader, and then to whichever goroutine holds the loop.
	gathered, begun int
}

// takeOffload returns an empty offload, or nil if the connection has all that it may.
func (c *conn) takeOffload() *offload {
	select {
	case o := <-c.idleOffloads:
		return o
	default:
	}
	if c.offloads == maxOffloads {
		return nil
	}
	if c.offloads == 0 {
		c.idleOffloads = make(chan *offload, maxOffloads)
	}
	c.offloads++
	o := new(offload)
	o.conn = c
	o.resume = o.run
	return o
}

// offload reports whether it has taken a request that has just been read, with its worker.
func (c *conn) offload(w *worker) bool {
	if c.gathering == nil && !c.beginOffload(w) {
		return false
	}
	if !w.mayBeOffloaded() {
		c.endOffload()
		return false
	}
	o := c.gathering
	o.requests[o.gathered] = w
	o.gathered++
	if o.gathered == offloadSize {
		c.endOffload()
	}
	return true
}

func (w *worker) mayBeOffloaded() bool {
	if w.header.Op != protocol.OpExecute || len(w.body) > uncountedBody || w.conn.session.Load() == nil {
		return false
	}
	if !w.header.Compressed() {
		return true
	}
	plain, err := w.conn.compression.DecompressedLen(w.body)
	return err == nil && plain <= uncountedBody
}

// beginOffload starts to gather an offload, if there seem to be more requests like w in hand than it takes.
func (c *conn) beginOffload(w *worker) bool {
	s := c.server
	switch {
	case c.inHand() < offloadSize*(protocol.HeaderSize+len(w.body)):
		return false
	case !s.cores.any(c.arrived):
		return false
	case !w.mayBeOffloaded() || !s.roomInFlight() || c.admit() != nil:
		return false
	}
	c.gathering = c.takeOffload()
	return c.gathering != nil
}

// endOffload starts the offload that is being gathered, if there is one. The reader calls it before it waits.
func (c *conn) endOffload() {
	o := c.gathering
	if o == nil {
		return
	}
	c.gathering = nil
	c.server.cores.spare.Add(-1)
	c.started()
	c.server.inFlight.Add(1)
	o.batch.Begin()
	c.server.readers.Go(o.resume)
}

// run runs requests until one of them takes this goroutine out of the loop, or none is left.
func (o *offload) run() {
	c := o.conn
	defer c.finished()
	for o.begun < o.gathered {
		w := o.requests[o.begun]
		o.begun++
		left := w.serve(&o.loop)
		if w.res.Waits() {
			w.park()
		} else {
			w.send()
			w.retire()
		}
		if left {
			c.out.flush(true)
			return
		}
	}
	o.batch.End()
	clear(o.requests[:])
	o.gathered, o.begun = 0, 0
	c.out.flush(false)
	c.server.cores.spare.Add(1)
	c.idleOffloads <- o
}

// spareCores is a recent count of the cores that offloads may take.
type spareCores struct {
	count     func() int // nil if there are never any
	countedAt atomic.Int64
	spare     atomic.Int64
}

func (s *spareCores) any(now admission.Instant) bool {
	if s.count == nil {
		return false
	}
	last := s.countedAt.Load()
	if now-admission.Instant(last) >= coresInterval && s.countedAt.CompareAndSwap(last, int64(now)) {
		s.spare.Store(int64(s.count()))
	}
	return s.spare.Load() > 0
}
