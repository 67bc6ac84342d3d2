package rpc

import (
	"bytes"
	"context"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/storage"
)

// maxCopiedReply is the longest reply that is not counted while it waits for its connection.
const maxCopiedReply = 64 << 10

// A Reply is a handler's answer.
type Reply struct {
	Body []byte
	// After is how far the log must be synced before the reply is sent.
	After storage.Position
}

// A Handler answers a request by appending to body. It runs on the connection's reader.
type Handler func(ctx context.Context, request transport.Request, body []byte) (Reply, error)

// Handle registers the handler of a verb. It must be called before the cluster is started.
func (e *Endpoint) Handle(verb transport.Verb, h Handler) {
	e.handlers[verb] = h
	e.cluster.Transport().Handle(verb, func(ctx context.Context, request transport.Request, buffer []byte) ([]byte, error) {
		reply, err := h(ctx, request, append(buffer, statusOK))
		switch {
		case err != nil:
			return e.appendFailure(buffer, err)
		case reply.After > e.replica.Store().Synced():
			e.answerOnceSynced(ctx, request.Responder, reply)
		case len(reply.Body) > maxCopiedReply && verb < transport.Bulk:
			e.answerLong(request.Responder, reply.Body, e.memory.Hold(len(reply.Body)))
			request.Responder.Flush()
		default:
			return reply.Body, nil
		}
		return buffer, transport.ErrAnswerLater
	})
}

// answerLong ends the hold once the reply has gone. A peer that does not read loses its connection
// if others wait for that memory, so that one frozen node does not stop the work for the rest.
func (e *Endpoint) answerLong(to transport.Responder, body []byte, hold budget.Hold) {
	if len(body) <= maxCopiedReply {
		to.AnswerLong(body, hold.Release)
		return
	}
	watch := e.memory.WatchStall(to.Drop)
	to.AnswerLong(body, func() {
		watch.Stop()
		hold.Release()
	})
}

// answerOnceSynced holds a reply. The peer's calls bound how many there are, and the budget their bytes.
func (e *Endpoint) answerOnceSynced(ctx context.Context, to transport.Responder, reply Reply) {
	body := bytes.Clone(reply.Body)
	if len(body) > budget.MinHold {
		e.answerLongOnceSynced(ctx, to, body, reply.After)
		return
	}
	e.replica.Store().Notify(inline.BatchOf(ctx), reply.After, func(synced bool) {
		if synced {
			to.Answer(body, nil)
		} else {
			to.Answer(nil, ErrNotSynced)
		}
	})
}

func (e *Endpoint) answerLongOnceSynced(ctx context.Context, to transport.Responder, body []byte, after storage.Position) {
	hold := e.memory.Hold(len(body))
	e.replica.Store().Notify(inline.BatchOf(ctx), after, func(synced bool) {
		if synced {
			e.answerLong(to, body, hold)
			return
		}
		hold.Release()
		to.Answer(nil, ErrNotSynced)
	})
}

// Fail answers with an error for a handler that has returned transport.ErrAnswerLater. It does not block.
func (e *Endpoint) Fail(to transport.Responder, err error) { to.Answer(e.appendFailure(nil, err)) }

// checkServing refuses to be a replica for a node's requests while this one is not fit to.
func (e *Endpoint) checkServing(from ring.NodeID) error {
	if !e.cluster.Alive(e.self) || !e.cluster.Vetted(from) {
		return errOut
	}
	return nil
}

// IfServing makes h refuse requests while this node is not fit to be a replica.
func (e *Endpoint) IfServing(h Handler) Handler {
	return func(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
		if err := e.checkServing(request.From); err != nil {
			return Reply{}, err
		}
		return h(ctx, request, body)
	}
}

// Fenced is IfServing, and also refuses requests routed by a placement that has been given up. The
// check that matters is the second: the first only saves the work.
func (e *Endpoint) Fenced(h Handler) Handler {
	h = e.IfServing(h)
	return func(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
		if !e.cluster.State().Admits(request.Epoch) {
			return Reply{}, ErrStale
		}
		reply, err := h(ctx, request, body)
		if err == nil && !e.cluster.State().Admits(request.Epoch) {
			return Reply{}, ErrStale
		}
		return reply, err
	}
}
