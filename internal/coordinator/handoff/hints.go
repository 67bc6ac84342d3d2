package handoff

import (
	"context"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// maxUnstoredBytes bounds the hints that wait in memory to be stored. Past it they are
	// dropped, and left to repair.
	maxUnstoredBytes = 16 << 20
	// hintShareOfFree limits one replica's hints to this part of the disk's free space.
	hintShareOfFree = 4
)

// errHintsFull refuses a hint, and leaves the write to repair.
var errHintsFull = errors.New("the replica has missed more than hints may hold")

// A hint is a write that a replica has missed.
type hint struct {
	target   ring.NodeID
	mutation []byte
}

func (h hint) size() int { return len(h.mutation) }

// KeepsHints reports whether a table's writes may be replayed later.
func (s *Service) KeepsHints(t *schema.Table) bool {
	return s.cfg.HintWindow > 0 && t != nil && t.Options.GCGraceSeconds > 0
}

// StoreHint keeps an encoded mutation for a replica. It does not wait for the disk.
func (s *Service) StoreHint(ctx context.Context, target ring.NodeID, mutation []byte) (storage.Position, error) {
	// Hints must not be what fills the disk.
	held := s.hints.queue.bytesFor(target)
	if held >= s.cfg.HintLimit || held > s.replica.Store().FreeBytes()/hintShareOfFree {
		s.hintsDropped.Add(1)
		return 0, errHintsFull
	}
	position, err := s.hints.put(ctx, target, entry{id: s.cfg.NextID(), data: mutation})
	if err != nil {
		s.hintsDropped.Add(1)
		return 0, err
	}
	s.hintsStored.Add(1)
	return position, nil
}

// StoreHintLater is StoreHint for a caller that must not block. It keeps the mutation.
func (s *Service) StoreHintLater(target ring.NodeID, mutation []byte) {
	if s.unstoredBytes.Load() > maxUnstoredBytes {
		s.hintsDropped.Add(1)
		return
	}
	s.unstoredBytes.Add(int64(len(mutation)))
	s.unstored.Add(struct{}{}, hint{target, mutation})
}

// StoreLastHints stores the hints that have come since Close, unless the store would keep them waiting for memory.
func (s *Service) StoreLastHints() { s.unstored.drain(s.tasks.Context(), struct{}{}) }

func (s *Service) storeHints(ctx context.Context, _ struct{}, hints []hint) {
	for _, h := range hints {
		_, _ = s.StoreHint(ctx, h.target, h.mutation) // it counts its own failures
		s.unstoredBytes.Add(-int64(h.size()))
	}
	store := s.replica.Store()
	if err := store.Wait(ctx, store.Tail()); err != nil {
		s.cfg.Logger.Debug("hints not synced", "error", err)
	}
}

// replayHints sends a run of hints to their target. Those whose key it no longer holds go
// to whoever does.
func (s *Service) replayHints(ctx context.Context, target ring.NodeID, run []entry) error {
	state := s.cluster.State()
	if state.Node(target) != nil && !s.cluster.Alive(target) {
		return errNotYet
	}
	var held, moved []replayedHint
	for i := range run {
		e := &run[i]
		m := s.replayable(state, row.ReadMutation(nil, codec.NewReader(e.data)), e.id)
		switch {
		case len(m) == 0:
			e.done = true
			s.hintsDropped.Add(1)
		case slices.Contains(replicasOf(state, m).Write, target):
			held = append(held, replayedHint{e, m})
		default:
			moved = append(moved, replayedHint{e, m})
		}
	}
	if err := s.replayHeld(ctx, state, target, held); err != nil {
		return err
	}
	s.replayMoved(ctx, moved)
	return nil
}

// A replayedHint is an entry, and what may still be applied of it.
type replayedHint struct {
	*entry
	mutation row.Mutation
}

// replayHeld delivers hints whose target still holds their keys.
func (s *Service) replayHeld(ctx context.Context, state *metadata.State, target ring.NodeID, hints []replayedHint) error {
	if len(hints) == 0 {
		return nil
	}
	request := transport.Message{To: target, Verb: rpc.VerbApply, Epoch: state.Epoch}
	for _, h := range hints {
		request.Payload = row.AppendMutation(request.Payload, h.mutation)
	}
	if _, err := s.cfg.RPC.Call(ctx, request, rpc.BulkTimeout); err != nil {
		return err
	}
	for _, h := range hints {
		// The nodes that are gaining the range may have copied it from the target already.
		for _, successor := range state.Heirs(replicasOf(state, h.mutation), target) {
			if err := s.adoptHint(ctx, successor, entry{id: h.id, data: row.AppendMutation(nil, h.mutation)}); err != nil {
				return err
			}
		}
		h.done = true
		s.hintsDelivered.Add(1)
	}
	return nil
}

// replayMoved writes hints to the present replicas of their keys. Each write may store new
// hints, so one that fails must not have the others repeated.
func (s *Service) replayMoved(ctx context.Context, hints []replayedHint) {
	writes := make([]write, len(hints))
	for i, h := range hints {
		writes[i].mutation = h.mutation
	}
	s.writeEverywhere(ctx, writes, anyOne)
	for i, h := range hints {
		if writes[i].err == nil {
			h.done = true
			s.hintsDelivered.Add(1)
		}
	}
}

// adoptHint stores a hint that was made for another node or by another keeper, at about its own age.
func (s *Service) adoptHint(ctx context.Context, target ring.NodeID, e entry) error {
	if err := s.adopting.Lock(ctx, uint64(target), rpc.BulkTimeout); err != nil {
		return err
	}
	defer s.adopting.Unlock(uint64(target))
	id, err := s.hints.freeID(ctx, target, e.id)
	if err != nil {
		return err
	}
	_, err = s.hints.put(ctx, target, entry{id: id, data: e.data})
	return err
}
