package coordinator

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// Handover implements cluster.Mover. An heir takes over this node's hints and logged batches.
func (c *Coordinator) Handover(ctx context.Context) error {
	for i, q := range c.queues() {
		nodes, err := q.discover(ctx)
		if err != nil {
			return err
		}
		for node := range nodes {
			err := q.drain(ctx, node, 0, func(ctx context.Context, node ring.NodeID, run []entry) ([]entry, error) {
				return run, c.bequeath(ctx, byte(i), node, run)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

var errHandingOver = errors.New("this node is leaving, and its hints may have been handed over already")

// handingOver reports whether a hint that is stored now may leave with this node.
func (c *Coordinator) handingOver() bool {
	state := c.cluster.State()
	return state.Node(c.self) == nil || state.Move != nil && state.Move.Leaving == c.self && state.Move.Phase == metadata.Cleanup
}

const batchesQueue = 1

// queues lists the queues in the order that numbers them on the wire.
func (c *Coordinator) queues() []*queue { return []*queue{&c.hints.queue, &c.batches} }

func (c *Coordinator) bequeath(ctx context.Context, queueNumber byte, node ring.NodeID, run []entry) error {
	state := c.cluster.State()
	heir := slices.IndexFunc(state.Nodes, func(n *metadata.Node) bool {
		return n.ID != c.self && n.Status == metadata.Normal && c.alive(n.ID)
	})
	if heir < 0 {
		return errors.New("no node is up to take over this one's hints")
	}
	payload := encodeAdopt(queueNumber, node, run...)
	_, err := c.rpc.Call(ctx, transport.Message{To: state.Nodes[heir].ID, Verb: rpc.VerbAdopt, Epoch: state.Epoch, Payload: payload}, rpc.BulkTimeout)
	return err
}

func encodeAdopt(queueNumber byte, node ring.NodeID, entries ...entry) []byte {
	payload := binary.AppendUvarint([]byte{queueNumber}, uint64(node))
	for _, e := range entries {
		payload = codec.AppendBytes(binary.AppendVarint(payload, e.id), e.mutations)
	}
	return payload
}

func (c *Coordinator) serveAdopt(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	queueNumber, node := int(r.Byte()), ring.NodeID(r.Uvarint())
	for r.Len() > 0 {
		e := entry{r.Varint(), r.Bytes()}
		if r.Err() != nil || queueNumber >= len(c.queues()) {
			return rpc.Reply{}, codec.ErrMalformed
		}
		var err error
		// A batch's id is its coordinator's, and the same wherever it is kept. A hint's is its keeper's.
		if q := c.queues()[queueNumber]; q == &c.hints.queue {
			err = c.hints.adopt(ctx, node, e)
		} else {
			_, err = q.put(ctx, node, e)
		}
		if err != nil {
			return rpc.Reply{}, err
		}
	}
	return rpc.Reply{Body: body}, c.rpc.SyncAll(ctx)
}
