package handoff

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// maxReplaying is how many of one coordinator's batches are replayed side by side.
const maxReplaying = 64

// A Batch is mutations of which all are applied once any has been.
type Batch struct {
	// Coordinator is the node that took it from a client, and for which alone ID is unique.
	Coordinator ring.NodeID
	ID          int64
	Mutations   []row.Mutation
}

func (b Batch) appendMutations(dst []byte) []byte {
	for _, m := range b.Mutations {
		dst = row.AppendMutation(dst, m)
	}
	return dst
}

// LogRequest returns the request by which its coordinator has a keeper log the batch.
func (b Batch) LogRequest() (transport.Verb, []byte) {
	return rpc.VerbLogBatch, b.appendMutations(binary.AppendVarint(nil, b.ID))
}

// RelogRequest is LogRequest for any other node. It needs feature level 2, since a
// keeper of level 1 cannot be told whose batch to drop.
func (b Batch) RelogRequest() (transport.Verb, []byte) {
	return rpc.VerbAdopt, encodeAdopt(batchesNumber, b.Coordinator, entry{id: b.ID, data: b.appendMutations(nil)})
}

// DropBatch tells the keepers of a batch that it has been applied.
func (s *Service) DropBatch(ctx context.Context, keepers []ring.NodeID, b Batch) {
	payload := binary.AppendVarint(nil, b.ID)
	if b.Coordinator != s.self {
		payload = binary.AppendUvarint(payload, uint64(b.Coordinator))
	}
	s.cfg.RPC.Tell(ctx, keepers, transport.Message{Verb: rpc.VerbDropBatch, Payload: payload})
}

func (s *Service) serveLogBatch(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	e := entry{id: r.Varint(), data: r.Rest()}
	if r.Err() != nil {
		return rpc.Reply{}, r.Err()
	}
	position, err := s.batches.put(ctx, request.From, e)
	if err != nil || s.alone() {
		// On a lone node the mutations follow in the same log, and cannot outlive the entry.
		return rpc.Reply{Body: body}, err
	}
	return rpc.Reply{Body: body, After: s.cfg.RPC.SyncTo(rpc.AwaitMode, position)}, nil
}

func (s *Service) serveDropBatch(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	id, coordinator := r.Varint(), request.From
	if r.Len() > 0 {
		coordinator = ring.NodeID(r.Uvarint())
	}
	if r.Err() != nil {
		return rpc.Reply{}, r.Err()
	}
	if err := s.batches.remove(ctx, coordinator, entry{id: id}); err != nil {
		return rpc.Reply{}, err
	}
	s.batches.queue.removed(coordinator)
	return rpc.Reply{Body: body}, nil
}

// replayBatches applies the batches that their coordinator has had time to finish and has not.
// It goes on past those whose replicas are down.
func (s *Service) replayBatches(ctx context.Context, coordinator ring.NodeID, run []entry) error {
	var overdue []*entry
	for i := range run {
		// A batch that is dated further ahead than clocks can differ was logged by a wrong one.
		age := s.cluster.Now().Sub(time.UnixMicro(run[i].id))
		if age >= 2*s.cfg.WriteTimeout || age < -clock.MaxGap {
			overdue = append(overdue, &run[i])
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	// An entry is here to be read before it is durable, even if its coordinator was refused.
	if err := s.cfg.RPC.SyncAll(ctx); err != nil {
		return err
	}
	for window := range slices.Chunk(overdue, maxReplaying) {
		errs := wait.All(ctx, len(window), func(i int) error { return s.replayBatch(ctx, coordinator, window[i]) })
		for _, err := range errs {
			if err != nil && !panics.Log(s.cfg.Logger, err) {
				s.cfg.Logger.Debug("a logged batch cannot be replayed yet", "error", err)
			}
		}
	}
	return ctx.Err()
}

func (s *Service) replayBatch(ctx context.Context, coordinator ring.NodeID, e *entry) error {
	b := Batch{Coordinator: coordinator, ID: e.id}
	for r := codec.NewReader(e.data); r.Len() > 0 && r.Err() == nil; {
		m := s.replayable(s.cluster.State(), row.ReadMutation(nil, r), e.id)
		if len(m) > 0 {
			b.Mutations = append(b.Mutations, m)
		}
	}
	if err := s.cfg.Coordinator.ReplayBatch(ctx, b); err != nil {
		return err
	}
	e.done = true
	s.batchesReplayed.Add(1)
	return nil
}
