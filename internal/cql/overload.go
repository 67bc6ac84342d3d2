package cql

import (
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
)

// An overloaded node slows its clients down by reading no further. It refuses at once only a client
// that asked for that with THROW_ON_OVERLOAD, since most drivers fail the request or mark the node down.

var (
	errBehind  = cqlerr.New(cqlerr.CodeOverloaded, "Server is in overloaded state: requests are arriving faster than it can run them")
	errExpired = cqlerr.New(cqlerr.CodeOverloaded, "Server is in overloaded state: the query timed out before it could start")
)

const (
	// maxBacklogWait is how long a request may wait to start. As in Cassandra, its client is then taken to have given up.
	maxBacklogWait = 12 * time.Second
	// backPressurePause is how often a connection that is held back checks whether it may go on.
	backPressurePause = 20 * time.Millisecond
)

// admit returns once the request that holds the read loop may run, or else an error.
func (c *conn) admit() error {
	gate := c.server.gate
	if c.throwOnOverload {
		if !gate.Admits(c.arrived) {
			return errBehind
		}
		return nil
	}
	for {
		waited, coresBehind := gate.Measure(c.arrived)
		if waited >= maxBacklogWait {
			return errExpired
		}
		// A connection may always have one request running, so that a driver's own queries get through.
		if c.unanswered.Load() == 0 {
			return nil
		}
		storageBehind := c.writing.Load() && c.server.backlogged()
		if !coresBehind && !storageBehind {
			return nil
		}
		c.out.flush(false)
		time.Sleep(backPressurePause)
	}
}

// noteWriting records whether the connection's latest statement writes. A request is admitted before
// it is parsed, so that is how a backlog of writes is kept from slowing down those who only read.
func (c *conn) noteWriting(writing bool) {
	if c.writing.Load() != writing {
		c.writing.Store(writing)
	}
}
