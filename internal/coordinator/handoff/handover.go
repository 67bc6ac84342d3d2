package handoff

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

// The numbers of the tables in rpc.VerbAdopt.
const (
	hintsNumber byte = iota
	batchesNumber
)

// errHandingOver means that a hint cannot be relied on.
var errHandingOver = errors.New("this node is leaving, and its hints may have been handed over already")

// handingOver reports whether a hint that is stored now may leave with this node.
func (s *Service) handingOver() bool {
	state := s.cluster.State()
	return state.Node(s.self) == nil || state.Move != nil && state.Move.Leaving == s.self && state.Move.Phase == metadata.Cleanup
}

// Handover gives this node's hints and logged batches to another, before it leaves the cluster.
func (s *Service) Handover(ctx context.Context) error {
	if err := s.handOverTable(ctx, hintsNumber, s.hints); err != nil {
		return err
	}
	return s.handOverTable(ctx, batchesNumber, s.batches)
}

func (s *Service) handOverTable(ctx context.Context, number byte, t *table) error {
	lanes, err := t.lanes(ctx)
	if err != nil {
		return err
	}
	for node, all := range lanes {
		if err := s.handOverLane(ctx, number, t, node, all.first); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) handOverLane(ctx context.Context, number byte, t *table, node ring.NodeID, from int64) error {
	for {
		run, err := t.read(ctx, node, from)
		if err != nil || len(run) == 0 {
			return err
		}
		if err := s.sendToSuccessor(ctx, encodeAdopt(number, node, run...)); err != nil {
			return err
		}
		if err := t.remove(ctx, node, run...); err != nil {
			return err
		}
		from = run[len(run)-1].id + 1
	}
}

func (s *Service) sendToSuccessor(ctx context.Context, adopt []byte) error {
	state := s.cluster.State()
	successor := slices.IndexFunc(state.Nodes, func(n *metadata.Node) bool {
		return n.ID != s.self && n.Status == metadata.Normal && s.cluster.Alive(n.ID)
	})
	if successor < 0 {
		return errors.New("no node is up to take over this one's hints")
	}
	request := transport.Message{To: state.Nodes[successor].ID, Verb: rpc.VerbAdopt, Epoch: state.Epoch, Payload: adopt}
	_, err := s.cfg.RPC.Call(ctx, request, rpc.BulkTimeout)
	return err
}

func encodeAdopt(number byte, node ring.NodeID, entries ...entry) []byte {
	payload := binary.AppendUvarint([]byte{number}, uint64(node))
	for _, e := range entries {
		payload = codec.AppendBytes(binary.AppendVarint(payload, e.id), e.data)
	}
	return payload
}

func (s *Service) serveAdopt(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	number, node := r.Byte(), ring.NodeID(r.Uvarint())
	for r.Len() > 0 {
		e := entry{id: r.Varint(), data: r.Bytes()}
		if r.Err() != nil {
			return rpc.Reply{}, codec.ErrMalformed
		}
		if err := s.adopt(ctx, number, node, e); err != nil {
			return rpc.Reply{}, err
		}
	}
	return rpc.Reply{Body: body}, s.cfg.RPC.SyncAll(ctx)
}

// adopt stores another node's entry. A batch's id is its coordinator's, and the same wherever
// it is kept. A hint's is its keeper's.
func (s *Service) adopt(ctx context.Context, number byte, node ring.NodeID, e entry) error {
	switch number {
	case hintsNumber:
		return s.adoptHint(ctx, node, e)
	case batchesNumber:
		_, err := s.batches.put(ctx, node, e)
		return err
	}
	return codec.ErrMalformed
}
