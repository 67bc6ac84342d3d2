package coordinator

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// batchLogCopies is how many nodes are asked to log a batch. A majority of them must.
const batchLogCopies = 3

// batchRescan is how often the whole batch log is read. A copy that arrives after its batch was
// dropped lies hidden under the tombstone, which a flush that had already begun may purge.
const batchRescan = time.Minute

// Batch applies several mutations, none of them empty, each at level. If it is logged, then once
// any of them has been applied all will be, even if this node is lost. It keeps no reference to them.
func (c *Coordinator) Batch(ctx context.Context, level Consistency, mutations []row.Mutation, logged bool) error {
	if err := checkWriteLevel(level); err != nil {
		return err
	}
	for _, m := range mutations {
		if err := c.admit(level, m[0].Table); err != nil {
			return err
		}
		c.traceRoute(ctx, "Batched write", level, m[0].Table, m[0].Key)
	}
	if !logged || len(mutations) <= 1 {
		return c.writeAll(ctx, level, WriteUnloggedBatch, mutations...)
	}
	plan, err := c.planWrites(level, mutations)
	if err != nil {
		return err
	}
	e := entry{id: c.nextID()}
	for _, m := range mutations {
		e.mutations = row.AppendMutation(e.mutations, m)
	}
	payload := append(binary.AppendVarint(nil, e.id), e.mutations...)
	keepers, err := c.logBatch(ctx, level, rpc.VerbLogBatch, payload, slices.ContainsFunc(plan, plannedWrite.outlastsANode))
	if err != nil {
		return err
	}
	if err := c.writeAll(ctx, level, WriteBatch, mutations...); err != nil {
		return unknownOutcome(err, level, WriteBatch)
	}
	c.dropBatch(ctx, keepers, c.self, e.id)
	return nil
}

// outlastsANode reports whether the write, once acknowledged, survives the loss of any one node.
func (w plannedWrite) outlastsANode() bool {
	return slices.ContainsFunc(w.quorum, func(g group) bool { return g.need > 1 })
}

// logBatch has a majority of some keepers store a batch, and returns them all. A log that must
// outlast a node is never left to one.
func (c *Coordinator) logBatch(ctx context.Context, level Consistency, v transport.Verb, payload []byte, outlastANode bool) ([]ring.NodeID, error) {
	state := c.cluster.State()
	least := 1
	if outlastANode && countNormal(state) > 1 {
		least = 2
	}
	keepers := c.batchKeepers(state, least)
	q := quorum{{keepers, max(majority(len(keepers)), least)}}
	if err := c.available(level, q); err != nil {
		return nil, err
	}
	p := c.newPoll(state, level, q, c.cfg.WriteTimeout)
	p.askAll(ctx, keepers, v, func(ring.NodeID) []byte { return payload })
	err := p.collect(ctx, WriteBatchLog)
	if err != nil && len(state.Nodes) == 1 {
		for _, a := range p.answers().failures() {
			err = soleOutcome(a.err, level, WriteBatchLog)
		}
	}
	return keepers, err
}

func (c *Coordinator) dropBatch(ctx context.Context, keepers []ring.NodeID, coordinator ring.NodeID, id int64) {
	payload := binary.AppendVarint(nil, id)
	if coordinator != c.self {
		payload = binary.AppendUvarint(payload, uint64(coordinator))
	}
	c.rpc.Tell(ctx, keepers, transport.Message{Verb: rpc.VerbDropBatch, Payload: payload})
}

func countNormal(state *metadata.State) (count int) {
	for _, n := range state.Nodes {
		if n.Status == metadata.Normal {
			count++
		}
	}
	return count
}

// batchKeepers returns live nodes of this datacenter: this one, and others in other racks if
// possible. It goes to other datacenters only to make up the least number. A node that is joining
// or leaving is no keeper, since it may go with its log.
func (c *Coordinator) batchKeepers(state *metadata.State, least int) (keepers []ring.NodeID) {
	home := c.cluster.Node()
	first := int(c.cfg.Rand(int64(len(state.Nodes))))
	fill := func(count int, wanted func(*metadata.Node) bool) {
		for i := 0; i < len(state.Nodes) && len(keepers) < count; i++ {
			n := state.Nodes[(first+i)%len(state.Nodes)]
			fit := n.Status == metadata.Normal && c.alive(n.ID) && !c.cluster.Condition(n.ID).Has(cluster.Unwritable)
			if fit && wanted(n) && !slices.Contains(keepers, n.ID) {
				keepers = append(keepers, n.ID)
			}
		}
	}
	fill(1, func(n *metadata.Node) bool { return n.ID == c.self })
	fill(batchLogCopies, func(n *metadata.Node) bool { return n.DC == home.DC && n.Rack != home.Rack })
	fill(batchLogCopies, func(n *metadata.Node) bool { return n.DC == home.DC })
	fill(least, func(*metadata.Node) bool { return true })
	return keepers
}

func (c *Coordinator) serveLogBatch(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	e := entry{r.Varint(), r.Rest()}
	if r.Err() != nil {
		return rpc.Reply{}, r.Err()
	}
	position, err := c.batches.put(ctx, request.From, e)
	if err != nil || len(c.cluster.State().Nodes) == 1 {
		// On a lone node the mutations follow in the same log, and cannot outlive the entry.
		return rpc.Reply{Body: body}, err
	}
	return rpc.Reply{Body: body, After: c.rpc.SyncTo(rpc.AwaitMode, position)}, nil
}

func (c *Coordinator) serveDropBatch(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	id, coordinator := r.Varint(), request.From
	if r.Len() > 0 {
		coordinator = ring.NodeID(r.Uvarint())
	}
	if r.Err() != nil {
		return rpc.Reply{}, r.Err()
	}
	return rpc.Reply{Body: body}, c.batches.remove(ctx, coordinator, entry{id: id})
}

// replayBatches applies the batches that their coordinator has had time to finish and has not.
// It goes on past those whose replicas are down.
func (c *Coordinator) replayBatches(ctx context.Context, coordinator ring.NodeID, run []entry) (done []entry, err error) {
	for _, e := range run {
		// A batch that is dated further ahead than clocks can differ was logged by a wrong one.
		age := c.Now().Sub(time.UnixMicro(e.id))
		if -clock.MaxGap <= age && age < 2*c.cfg.WriteTimeout {
			continue
		}
		if err := c.replayBatch(ctx, coordinator, e); err != nil {
			c.cfg.Logger.Debug("a logged batch cannot be replayed yet", "error", err)
			continue
		}
		c.batchesReplayed.Add(1)
		done = append(done, e)
	}
	return done, ctx.Err()
}

// replayBatch logs the batch again before it writes any of it. Its coordinator may have reached
// no other keeper, and this node may be lost halfway. The copies go under that coordinator, for
// whom alone the id is unique, and which a node of level 1 cannot be told when they are dropped.
func (c *Coordinator) replayBatch(ctx context.Context, coordinator ring.NodeID, e entry) (err error) {
	var plan []plannedWrite
	for r := codec.NewReader(e.mutations); r.Len() > 0 && r.Err() == nil; {
		if m := c.replayable(c.cluster.State(), row.ReadMutation(nil, r), e.id); len(m) > 0 {
			var w plannedWrite
			if err := c.planWrite(&w, c.lastingLevel(m), m); err != nil {
				return err
			}
			plan = append(plan, w)
		}
	}
	// The entry is here to be read before it is durable, even if its coordinator was refused.
	if err := c.rpc.SyncAll(ctx); err != nil {
		return err
	}
	var keepers []ring.NodeID
	if slices.ContainsFunc(plan, plannedWrite.outlastsANode) && c.cluster.State().Speaks(metadata.Level2) {
		lasting := entry{id: e.id}
		for _, w := range plan {
			lasting.mutations = row.AppendMutation(lasting.mutations, w.mutation)
		}
		if keepers, err = c.logBatch(ctx, Quorum, rpc.VerbAdopt, encodeAdopt(batchesQueue, coordinator, lasting), true); err != nil {
			return err
		}
	}
	for _, w := range plan {
		if err := c.Write(ctx, c.lastingLevel(w.mutation), w.mutation); err != nil {
			return err
		}
	}
	c.dropBatch(ctx, keepers, coordinator, e.id)
	return nil
}

// lastingLevel returns the level at which to replay a mutation whose log entry is about to go.
// Only a quorum is sure to outlast a lost node or a range move, but the ring may be too small for one.
func (c *Coordinator) lastingLevel(m row.Mutation) Consistency {
	if r, err := c.route(m[0].Table, m.Token()); err == nil && r.placement != nil {
		for _, level := range []Consistency{LocalQuorum, Quorum} {
			if r.writeQuorum(level).met(func(ring.NodeID) bool { return true }) {
				return level
			}
		}
	}
	return One
}
