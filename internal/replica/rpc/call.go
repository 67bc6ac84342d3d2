package rpc

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/panics"
)

// BulkTimeout bounds one step of background work on a peer.
const BulkTimeout = 20 * time.Second

// Serve runs the peers' handler for a request of this node's own, and does not wait for the disk.
func (e *Endpoint) Serve(ctx context.Context, m transport.Message) (reply Reply, err error) {
	defer func() { panics.Log(e.logger, err) }() // the other replicas may hide it from the door
	defer panics.Catch(&err)
	return e.handlers[m.Verb](ctx, transport.Request{From: e.self, Epoch: m.Epoch, Payload: m.Payload}, nil)
}

// Call asks one node, which may be this one, and waits for the body of its reply.
func (e *Endpoint) Call(ctx context.Context, m transport.Message, timeout time.Duration) ([]byte, error) {
	if m.To == e.self {
		reply, err := e.Serve(ctx, m)
		if err != nil {
			return nil, err
		}
		return reply.Body, e.replica.Store().Await(ctx, reply.After)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return CutStatus(e.cluster.Transport().Call(ctx, m))
}

// Tell sends a message whose loss does no harm to each of the nodes.
func (e *Endpoint) Tell(ctx context.Context, nodes []ring.NodeID, m transport.Message) {
	for _, m.To = range nodes {
		if m.To == e.self {
			_, _ = e.Serve(ctx, m)
		} else {
			_ = e.cluster.Transport().Send(m)
		}
	}
}
