package cql

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
)

const (
	// bodyCopies is what a write of one large value comes to: the body, the mutation and its encoding.
	bodyCopies = 3
	// termBytes is about what a term of a statement takes, parsed and planned.
	termBytes = 256
	// shortStatement is the longest text whose plan is not counted.
	shortStatement = 2 << 10
	// connectionShare is the part of the large pool at which a connection's unsent replies stop its requests.
	connectionShare = 4
)

// beginRequest starts the reservation of the request whose header has been read.
func (w *worker) beginRequest() {
	patience := maxBacklogWait
	if w.conn.throwOnOverload {
		patience = 0
	}
	w.memory.Begin(w.server.memory, patience)
}

// reserve waits, with the read loop, until there is room for a body and for what usually comes of it.
// Requests that had only the body would all have to wait again, and block each other.
func (w *worker) reserve(sent, plain int) error {
	n, c := max(sent, plain), w.conn
	switch {
	case w.bodyBytes >= n:
		return nil
	case n > protocol.MaxBody:
		return cqlerr.Invalid("Request is too big: length %d exceeds maximum allowed length %d", n, protocol.MaxBody)
	case n > smallRequest && c.session.Load() == nil:
		return cqlerr.Protocol("Request is too big: length %d exceeds the %d allowed before the handshake ends", n, smallRequest)
	case n <= uncountedBody || c.session.Load() == nil:
		return nil
	}
	if w.memory.Take(bodyCopies*n) != nil {
		c.endOffload()
		c.out.flush(false)
		err := w.memory.Reserve(c.ctx, bodyCopies*n)
		c.deadline = time.Time{} // It was not the client that stalled.
		if err != nil {
			return clientError(err)
		}
	}
	w.memory.Give((bodyCopies - 1) * n)
	w.bodyBytes = n
	return nil
}

// uncountedBody is the longest body that is read without a look at the budget.
const uncountedBody = budget.Allowance / 4

// readBody reads the body that reserve has made room for.
func (w *worker) readBody() (err error) {
	c := w.conn
	if w.header.Length <= flushSize {
		w.body, err = protocol.ReadBody(c.in, w.body, w.header.Length)
		return err
	}
	watch := c.watchStall()
	defer watch.Stop()
	w.body = make([]byte, w.header.Length)
	for rest := w.body; len(rest) > 0; {
		step := min(len(rest), flushSize)
		if _, err := io.ReadFull(c.in, rest[:step]); err != nil {
			return err
		}
		watch.Progress()
		rest = rest[step:]
	}
	return nil
}

// plan counts a long statement's syntax tree and plan before it makes them.
func (w *worker) plan(text, keyspace string) (*plan, error) {
	if err := w.countPlan(text); err != nil {
		return nil, err
	}
	return w.server.plan(text, keyspace)
}

func (w *worker) countPlan(text string) error {
	if len(text) <= shortStatement {
		return nil
	}
	return w.memory.Take(planBytes(text))
}

// planBytes estimates a statement's terms by the separators outside its strings. A string that looks
// like JSON may be parsed as such.
func planBytes(text string) int {
	size := len(text)
	for {
		i := strings.IndexAny(text, "',:=$")
		if i < 0 {
			return size
		}
		text = text[i:]
		var content string
		switch {
		case text[0] == '\'':
			content, text, _ = strings.Cut(text[1:], "'")
		case strings.HasPrefix(text, "$$"):
			content, text, _ = strings.Cut(text[2:], "$$")
		default:
			size += termBytes
			text = text[1:]
		}
		if strings.HasPrefix(content, "[") || strings.HasPrefix(content, "{") {
			size += value.ParsedBytes(content)
		}
	}
}

// runAgainIfShort follows an attempt at the request that has ended with err. For as long as that is
// for want of memory, it waits for room and runs the request again.
func (w *worker) runAgainIfShort(err error) error {
	for errors.Is(err, budget.ErrShort) {
		w.clearStatement()
		if err := w.awaitMemory(); err != nil {
			w.countRefusal(err)
			return err
		}
		err = w.dispatch()
	}
	return err
}

// awaitMemory passes its turn on while the client is far behind with its replies, or one that
// reads slowly would come to hold all the memory.
func (w *worker) awaitMemory() error {
	out, share := &w.conn.out, w.server.memory.Largest()/connectionShare
	for {
		err := w.memory.Await(w.ctx, w.bodyBytes)
		if err != nil || out.lentAtMost(share) {
			return err
		}
		w.memory.Keep(w.bodyBytes)
		w.leave()
		out.awaitLentAtMost(share)
	}
}

// watchStall closes the connection if its client keeps memory from others by neither sending nor reading.
func (c *conn) watchStall() *budget.StallWatch {
	return c.server.memory.WatchStall(func() {
		c.server.Logger.Warn("closing a CQL connection that has stalled while other requests wait for memory", "client", c.remote)
		_ = c.socket.Close()
	})
}
