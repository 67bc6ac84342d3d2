package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/storage"
)

type (
	verb    = transport.Verb
	handler = transport.Handler
)

// The messages between coordinators and replicas. docs/formats/replication.md gives their bytes.
const (
	verbWrite = transport.Requests + iota
	verbForward
	verbRead
	verbIncrement
	verbPrepare
	verbAccept
	verbTakeTurn
	verbEndTurn
	verbLogBatch
	verbDropBatch
)

// The messages of background work, which has connections of its own.
const (
	verbApply = transport.Bulk + iota
	verbFetch
	verbHash
	verbRaiseFloor
	verbAdopt
)

// A reply begins with its status.
const (
	statusOK byte = iota
	statusStale
	statusNoTable
	statusRefused // from feature level 2 on; the reason follows
)

// bulkTimeout bounds one step of background work on a peer.
const bulkTimeout = 20 * time.Second

func (c *Coordinator) registerHandlers() {
	c.handlers = map[verb]handler{
		verbWrite:      c.fenced(c.serveWrite),
		verbForward:    c.fenced(c.serveForward),
		verbRead:       c.fenced(c.serveRead),
		verbIncrement:  c.serveIncrement,
		verbPrepare:    c.fenced(c.servePrepare),
		verbAccept:     c.fenced(c.serveAccept),
		verbTakeTurn:   c.gated(c.serveTakeTurn),
		verbEndTurn:    c.serveEndTurn,
		verbLogBatch:   c.gated(c.serveLogBatch),
		verbDropBatch:  c.serveDropBatch,
		verbApply:      c.fenced(c.serveApply),
		verbFetch:      c.fenced(c.serveRead),
		verbHash:       c.fenced(c.serveHash),
		verbRaiseFloor: c.gated(c.serveRaiseFloor),
		verbAdopt:      c.gated(c.serveAdopt),
	}
	for v, h := range c.handlers {
		c.cluster.Transport().Handle(v, c.withStatus(h))
	}
}

// gated makes h refuse requests while this node is not fit to be a replica.
func (c *Coordinator) gated(h handler) handler {
	return func(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
		if err := c.checkServing(request.From); err != nil {
			return nil, err
		}
		return h(ctx, request, reply)
	}
}

// fenced is gated, and also refuses requests routed by a placement that has been given up. The
// check that matters is the second: the first only saves the work.
func (c *Coordinator) fenced(h handler) handler {
	h = c.gated(h)
	return func(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
		if !c.cluster.State().Admits(request.Epoch) {
			return nil, errStale
		}
		reply, err := h(ctx, request, reply)
		if err == nil && !c.cluster.State().Admits(request.Epoch) {
			return nil, errStale
		}
		return reply, err
	}
}

// withStatus sends the errors that a coordinator acts on as statuses, since the transport
// carries only an error's text.
func (c *Coordinator) withStatus(h handler) handler {
	return func(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
		answered, err := h(ctx, request, append(reply, statusOK))
		switch {
		case errors.Is(err, errStale):
			return append(reply, statusStale), nil
		case errors.Is(err, storage.ErrNoTable):
			return append(reply, statusNoTable), nil
		case err != nil && refused(err) && c.cluster.State().Speaks(metadata.Level2):
			return append(append(reply, statusRefused), err.Error()...), nil
		}
		return answered, err
	}
}

// cutStatus undoes withStatus.
func cutStatus(reply []byte, err error) ([]byte, error) {
	switch {
	case err != nil:
		return nil, err
	case len(reply) == 0 || reply[0] > statusRefused:
		return nil, codec.ErrMalformed
	case reply[0] == statusStale:
		return nil, errStale
	case reply[0] == statusNoTable:
		return nil, storage.ErrNoTable
	case reply[0] == statusRefused:
		return nil, refusal(reply[1:])
	}
	return reply[1:], nil
}

// serveLocally is how this node reaches its own replica: the peers' handler, by a function call.
func (c *Coordinator) serveLocally(ctx context.Context, m transport.Message) (reply []byte, err error) {
	defer func() { panics.Log(c.cfg.Logger, err) }() // the other replicas may hide it from the door
	defer panics.Catch(&err)
	return c.handlers[m.Verb](ctx, transport.Request{From: c.self, Epoch: m.Epoch, Payload: m.Payload}, nil)
}

// call asks one node, which may be this one, and waits for its reply.
func (c *Coordinator) call(ctx context.Context, m transport.Message, timeout time.Duration) ([]byte, error) {
	if m.To == c.self {
		return c.serveLocally(ctx, m)
	}
	inline.Leave(ctx)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return cutStatus(c.cluster.Transport().Call(ctx, m))
}

// tell sends a message whose loss does no harm to each of the nodes.
func (c *Coordinator) tell(ctx context.Context, nodes []ring.NodeID, m transport.Message) {
	for _, m.To = range nodes {
		if m.To == c.self {
			_, _ = c.serveLocally(ctx, m)
		} else {
			_ = c.cluster.Transport().Send(m)
		}
	}
}

// silent reports whether err means that a node gave no answer, as opposed to an error of its own.
func silent(err error) bool {
	return errors.Is(err, transport.ErrTimeout) || errors.Is(err, transport.ErrUnreachable) ||
		errors.Is(err, transport.ErrOverloaded) || errors.Is(err, transport.ErrClosed) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}
