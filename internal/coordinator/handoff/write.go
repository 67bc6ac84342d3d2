package handoff

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// A batch is routed here, and not by the coordinator, whose write is one mutation in a message of
// its own, and returns at a quorum with its hints still to come. A batch is thousands of tokens in
// one message to each node, and its caller forgets it on return: so it waits for every replica, and
// for the hints to be durable.

// maxRoutings is how often one batch is routed while the ring keeps changing under it.
const maxRoutings = 5

var (
	errTooFewReplicas = errors.New("too few replicas acknowledged the write")
	errReplicaDown    = errors.New("the replica is down")
)

// A write is one mutation of a batch.
type write struct {
	mutation row.Mutation
	// applied is set if this node has it already.
	applied bool
	// done, if set, is told the outcome by whoever gathered the batch.
	done func(error)

	replicas *ring.Replicas // nil if the table is gone, which is no failure
	err      error
}

func (w write) size() int { return w.mutation.Size() }

// A level says how many of so many replicas must acknowledge a write. Hints do not count.
type level func(replicas int) int

func anyOne(int) int            { return 1 }
func majority(replicas int) int { return replicas/2 + 1 }

// Write applies updates, each under its own token, with one message to each node. It returns
// once a quorum has each, and every other replica has it or a durable hint.
func (s *Service) Write(ctx context.Context, updates []row.Update) (err error) {
	writes := make([]write, len(updates))
	for i := range updates {
		writes[i].mutation = updates[i : i+1]
	}
	s.writeEverywhere(ctx, writes, majority)
	for _, w := range writes {
		err = cmp.Or(err, w.err)
	}
	return err
}

// writeEverywhere sets each write's err, which is nil if enough replicas have the write, and the
// others a durable hint where hints are kept and have room.
func (s *Service) writeEverywhere(ctx context.Context, writes []write, need level) {
	state, failures := s.sendRouted(ctx, writes)
	var hinted []*write
	for i := range writes {
		w := &writes[i]
		if w.replicas == nil || len(failures) == 0 {
			continue
		}
		// A write that has failed will be repeated, so it leaves no hints.
		w.err = checkLevel(w.replicas, failures, need)
		if w.err != nil || !s.KeepsHints(state.Schema.Stored(w.mutation[0].Table)) {
			continue
		}
		missed := slices.DeleteFunc(slices.Clone(w.replicas.Write), func(node ring.NodeID) bool { return failures[node] == nil })
		if len(missed) > 0 {
			w.err = s.hintAll(ctx, missed, w.mutation)
			hinted = append(hinted, w)
		}
	}
	if len(hinted) == 0 {
		return
	}
	err := s.syncHints(ctx)
	for _, w := range hinted {
		w.err = cmp.Or(w.err, err)
	}
}

// sendRouted sends writes until no replica refuses them as stale. It returns the state by which
// they were last routed, and the errors of the nodes that did not acknowledge them.
func (s *Service) sendRouted(ctx context.Context, writes []write) (*metadata.State, map[ring.NodeID]error) {
	for routings := 1; ; routings++ {
		state := s.cluster.State()
		failures := s.send(ctx, state, writes)
		stale := false
		for _, err := range failures {
			stale = stale || errors.Is(err, rpc.ErrStale)
		}
		if !stale || routings == maxRoutings {
			return state, failures
		}
	}
}

// send gives each node its share of the writes, side by side, and waits for them all.
func (s *Service) send(ctx context.Context, state *metadata.State, writes []write) (failures map[ring.NodeID]error) {
	shares := map[ring.NodeID][]*write{}
	for i := range writes {
		w := &writes[i]
		w.replicas = replicasOf(state, w.mutation)
		if w.replicas == nil {
			continue
		}
		for _, node := range w.replicas.Write {
			shares[node] = append(shares[node], w)
		}
	}
	nodes := slices.Collect(maps.Keys(shares))
	errs := wait.All(ctx, len(nodes), func(i int) error {
		switch node := nodes[i]; {
		case !s.cluster.Alive(node):
			return errReplicaDown
		case node == s.self:
			return s.applyShare(ctx, state, shares[node])
		default:
			return s.sendShare(ctx, state, node, shares[node])
		}
	})
	failures = map[ring.NodeID]error{}
	for i, err := range errs {
		if err != nil {
			failures[nodes[i]] = err
		}
	}
	return failures
}

func (s *Service) sendShare(ctx context.Context, state *metadata.State, node ring.NodeID, share []*write) error {
	const overhead = 24 // of an update: its table and three lengths
	size := 0
	for _, w := range share {
		size += w.size() + overhead
	}
	payload := make([]byte, 0, size)
	for _, w := range share {
		payload = row.AppendMutation(payload, w.mutation)
	}
	_, err := s.cfg.RPC.Call(ctx, transport.Message{To: node, Verb: rpc.VerbApply, Epoch: state.Epoch, Payload: payload}, s.cfg.WriteTimeout)
	return err
}

// applyShare is sendShare to this node.
func (s *Service) applyShare(ctx context.Context, state *metadata.State, share []*write) error {
	for _, w := range share {
		if w.applied {
			continue
		}
		_, err := s.replica.ApplyShared(ctx, w.mutation)
		if err != nil && !errors.Is(err, storage.ErrNoTable) {
			return err
		}
	}
	if !s.cluster.State().Admits(state.Epoch) {
		return rpc.ErrStale
	}
	store := s.replica.Store()
	return store.Wait(ctx, store.Tail())
}

// checkLevel returns an error unless enough replicas have acknowledged, on both sides of a move.
func checkLevel(r *ring.Replicas, failures map[ring.NodeID]error, need level) error {
	for _, node := range r.Write {
		if errors.Is(failures[node], rpc.ErrStale) {
			return rpc.ErrStale
		}
	}
	met := func(nodes []ring.NodeID) bool {
		acknowledged := 0
		for _, node := range nodes {
			if failures[node] == nil {
				acknowledged++
			}
		}
		return acknowledged >= need(len(nodes))
	}
	if !met(r.Read) || len(r.Joint) > 0 && !met(r.Joint) {
		return errTooFewReplicas
	}
	return nil
}

func (s *Service) hintAll(ctx context.Context, targets []ring.NodeID, m row.Mutation) error {
	encoded := row.AppendMutation(nil, m)
	for _, target := range targets {
		_, err := s.StoreHint(ctx, target, encoded)
		if err != nil && !errors.Is(err, errHintsFull) {
			return err
		}
	}
	return nil
}

// syncHints returns once the hints that are stored can be relied on.
func (s *Service) syncHints(ctx context.Context) error {
	if s.handingOver() {
		return errHandingOver
	}
	store := s.replica.Store()
	return store.Await(ctx, store.Tail())
}
