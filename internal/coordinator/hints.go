package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// maxHintBacklogBytes bounds the hints that wait in memory to be stored. Past it they are
// dropped, and left to repair.
const maxHintBacklogBytes = 16 << 20

// hintShareOfFree limits one replica's hints to this part of the disk's free space.
const hintShareOfFree = 4

var errHintsFull = errors.New("the replica has missed more than hints may hold")

// hints holds the writes that replicas have missed.
type hints struct {
	queue
	// adopting keeps an id free between its choice and its use.
	adopting replica.Locks

	// The backlog is for writes that fail on the transport's goroutines, which must not block.
	backlogMu    sync.Mutex
	backlog      []missedWrite
	backlogBytes int // including those being stored; a goroutine is at work unless it is zero
}

type missedWrite struct {
	target  ring.NodeID
	payload []byte // of rpc.VerbWrite
}

// keepsHints reports whether a table's writes may be replayed later.
func (c *Coordinator) keepsHints(t *schema.Table) bool {
	return c.cfg.HintWindow > 0 && t != nil && t.Options.GCGraceSeconds > 0
}

func (c *Coordinator) storeHint(ctx context.Context, target ring.NodeID, payload []byte) (storage.Position, error) {
	// Hints must not be what fills the disk.
	if held := c.hints.bytesFor(target); held >= c.cfg.HintLimit || held > c.replica.Store().FreeBytes()/hintShareOfFree {
		c.hintsDropped.Add(1)
		return 0, errHintsFull
	}
	position, err := c.hints.put(ctx, target, entry{c.nextID(), payload[1:]})
	if err != nil {
		c.hintsDropped.Add(1)
	} else {
		c.hintsStored.Add(1)
	}
	return position, err
}

// hintLater stores a hint without blocking.
func (c *Coordinator) hintLater(target ring.NodeID, payload []byte) {
	h := &c.hints
	h.backlogMu.Lock()
	defer h.backlogMu.Unlock()
	if h.backlogBytes > maxHintBacklogBytes {
		c.hintsDropped.Add(1)
		return
	}
	if h.backlogBytes == 0 {
		c.background(c.storeBacklog)
	}
	h.backlog, h.backlogBytes = append(h.backlog, missedWrite{target, payload}), h.backlogBytes+len(payload)
}

func (c *Coordinator) storeBacklog() {
	h := &c.hints
	for stored := 0; ; {
		h.backlogMu.Lock()
		backlog := h.backlog
		h.backlog, h.backlogBytes = nil, h.backlogBytes-stored
		h.backlogMu.Unlock()
		if stored = 0; len(backlog) == 0 {
			return
		}
		for _, w := range backlog {
			_, _ = c.storeHint(c.ctx, w.target, w.payload) // it counts its own failures
			stored += len(w.payload)
		}
		if err := c.replica.Store().Wait(c.ctx, c.replica.Store().Tail()); err != nil {
			c.cfg.Logger.Debug("hints not synced", "error", err)
		}
	}
}

var errTargetDown = errors.New("the replica is down")

// replayHints sends a run of hints to their target. Those whose key it no longer holds go
// to whoever does.
func (c *Coordinator) replayHints(ctx context.Context, target ring.NodeID, run []entry) ([]entry, error) {
	state := c.cluster.State()
	if state.Node(target) != nil && !c.alive(target) {
		return nil, errTargetDown
	}
	var payload []byte
	var moved []movedHint
	var dropped uint64
	inherited := map[ring.NodeID][]entry{}
	for _, e := range run {
		m := c.replayable(state, row.ReadMutation(nil, codec.NewReader(e.mutations)), e.id)
		if len(m) == 0 {
			dropped++
			continue
		}
		replicas := state.Placement(state.Schema.Stored(m[0].Table).Keyspace).For(m.Token())
		if !slices.Contains(replicas.Write, target) {
			moved = append(moved, movedHint{e.id, m})
			continue
		}
		payload = row.AppendMutation(payload, m)
		// They may have copied the range from the target already.
		for _, heir := range state.Heirs(replicas, target) {
			inherited[heir] = append(inherited[heir], entry{e.id, row.AppendMutation(nil, m)})
		}
	}
	if len(payload) > 0 {
		if _, err := c.rpc.Call(ctx, transport.Message{To: target, Verb: rpc.VerbApply, Epoch: state.Epoch, Payload: payload}, rpc.BulkTimeout); err != nil {
			return nil, err
		}
	}
	for heir, entries := range inherited {
		for _, e := range entries {
			if err := c.hints.adopt(ctx, heir, e); err != nil {
				return nil, err
			}
		}
	}
	unsettled := c.writeMoved(ctx, moved)
	done := slices.DeleteFunc(slices.Clone(run), func(e entry) bool { return slices.Contains(unsettled, e.id) })
	c.hintsDropped.Add(dropped)
	c.hintsDelivered.Add(uint64(len(done)) - dropped)
	return done, nil
}

// A movedHint is one whose target no longer holds its key.
type movedHint struct {
	id       int64
	mutation row.Mutation
}

// writeMoved writes hints to their keys' replicas, and returns the ids of those that some replica
// still has neither applied nor got a durable hint for. Each write may store new hints, so one
// that fails must not have the others repeated.
func (c *Coordinator) writeMoved(ctx context.Context, moved []movedHint) (unsettled []int64) {
	for window := range slices.Chunk(moved, maxWritesInFlight) {
		writes, errs := make([]Pending, len(window)), make([]error, len(window))
		for i, h := range window {
			writes[i], errs[i] = c.Begin(ctx, One, h.mutation)
		}
		for i, w := range writes {
			if errs[i] != nil || w.Wait(ctx) != nil || w.Settle(ctx) != nil {
				unsettled = append(unsettled, window[i].id)
			}
		}
	}
	return unsettled
}

// adopt stores a hint that was made for another node or by another keeper, at about its own age.
func (h *hints) adopt(ctx context.Context, target ring.NodeID, e entry) (err error) {
	if err := h.adopting.Lock(ctx, uint64(target), rpc.BulkTimeout); err != nil {
		return err
	}
	defer h.adopting.Unlock(uint64(target))
	if e.id, err = h.freeID(ctx, target, e.id); err == nil {
		_, err = h.put(ctx, target, e)
	}
	return err
}
