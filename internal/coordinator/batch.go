package coordinator

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// batchLogCopies is how many nodes are asked to log a batch. A majority of them must.
const batchLogCopies = 3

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
	if _, err := c.planWrites(level, mutations); err != nil {
		return err
	}
	id := binary.AppendVarint(nil, c.nextID())
	payload := slices.Clone(id)
	for _, m := range mutations {
		payload = row.AppendMutation(payload, m)
	}
	state := c.cluster.State()
	keepers := c.batchKeepers(state)
	q := quorum{{keepers, majority(len(keepers))}}
	if err := c.available(level, q); err != nil {
		return err
	}
	p := c.newPoll(state, level, q, c.cfg.WriteTimeout)
	p.askAll(ctx, keepers, verbLogBatch, func(ring.NodeID) []byte { return payload })
	if err := p.collect(ctx, WriteBatchLog); err != nil {
		if len(state.Nodes) == 1 && len(p.failed) == 1 {
			return soleOutcome(p.failed[0].err, level, WriteBatchLog)
		}
		return err
	}
	if err := c.writeAll(ctx, level, WriteBatch, mutations...); err != nil {
		return unknownOutcome(err, level, WriteBatch)
	}
	c.tell(ctx, keepers, transport.Message{Verb: verbDropBatch, Payload: id})
	return nil
}

// batchKeepers returns live nodes of this datacenter: this one, and others in other racks if
// possible. A node that is joining or leaving is no keeper, since it may go with its log.
func (c *Coordinator) batchKeepers(state *metadata.State) (keepers []ring.NodeID) {
	home := c.cluster.Node()
	fit := func(n *metadata.Node) bool {
		return n != nil && n.Status == metadata.Normal && n.DC == home.DC &&
			c.alive(n.ID) && !c.cluster.Condition(n.ID).Has(cluster.Unwritable)
	}
	if fit(state.Node(c.self)) {
		keepers = append(keepers, c.self)
	}
	first := int(c.cfg.Rand(int64(len(state.Nodes))))
	for _, sameRack := range []bool{false, true} {
		for i := 0; i < len(state.Nodes) && len(keepers) < batchLogCopies; i++ {
			if n := state.Nodes[(first+i)%len(state.Nodes)]; n.ID != c.self && fit(n) && (n.Rack == home.Rack) == sameRack {
				keepers = append(keepers, n.ID)
			}
		}
	}
	return keepers
}

func (c *Coordinator) serveLogBatch(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	e := entry{r.Varint(), r.Rest()}
	if r.Err() != nil {
		return nil, r.Err()
	}
	position, err := c.batches.put(ctx, request.From, e)
	if err != nil || len(c.cluster.State().Nodes) == 1 {
		// On a lone node the mutations follow in the same log, and cannot outlive the entry.
		return reply, err
	}
	return reply, c.await(ctx, awaitMode, position)
}

func (c *Coordinator) serveDropBatch(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	return reply, c.batches.remove(ctx, request.From, entry{id: codec.NewReader(request.Payload).Varint()})
}

// replayBatches applies the batches that their coordinator has had time to finish and has not.
// It goes on past those whose replicas are down.
func (c *Coordinator) replayBatches(ctx context.Context, _ ring.NodeID, run []entry) (done []entry, err error) {
	for _, e := range run {
		// A batch that is dated further ahead than clocks can differ was logged by a wrong one.
		age := c.Now().Sub(time.UnixMicro(e.id))
		if -maxClockGap <= age && age < 2*c.cfg.WriteTimeout {
			continue
		}
		if err := c.replayBatch(ctx, e); err != nil {
			c.cfg.Logger.Debug("a logged batch cannot be replayed yet", "error", err)
			continue
		}
		c.counts.batchesReplayed.Add(1)
		done = append(done, e)
	}
	return done, ctx.Err()
}

func (c *Coordinator) replayBatch(ctx context.Context, e entry) error {
	for r := codec.NewReader(e.mutations); r.Len() > 0 && r.Err() == nil; {
		if m := c.replayable(c.cluster.State(), row.ReadMutation(nil, r), e.id); len(m) > 0 {
			if err := c.Write(ctx, c.lastingLevel(m), m); err != nil {
				return err
			}
		}
	}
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
