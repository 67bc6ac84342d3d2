package coordinator

import (
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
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
	plan, err := c.planWrites(level, mutations)
	if err != nil {
		return err
	}
	b := handoff.Batch{Coordinator: c.self, ID: c.nextID(), Mutations: mutations}
	verb, payload := b.LogRequest()
	keepers, err := c.logBatch(ctx, level, verb, payload, slices.ContainsFunc(plan, plannedWrite.outlastsANode))
	if err != nil {
		return err
	}
	if err := c.writeAll(ctx, level, WriteBatch, mutations...); err != nil {
		return unknownOutcome(err, level, WriteBatch)
	}
	c.handoff.DropBatch(ctx, keepers, b)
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
	p.askAll(ctx, keepers, v, payload)
	err := p.collect(ctx, WriteBatchLog)
	if err != nil && len(state.Nodes) == 1 {
		for _, a := range p.answers().failures() {
			err = soleOutcome(a.err, level, WriteBatchLog)
		}
	}
	return keepers, err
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

// replayBatch logs the batch again before it writes any of it. Its coordinator may have reached
// no other keeper, and this node may be lost halfway.
func (c *Coordinator) replayBatch(ctx context.Context, b handoff.Batch) (err error) {
	plan := make([]plannedWrite, len(b.Mutations))
	for i, m := range b.Mutations {
		if err := c.planWrite(&plan[i], c.lastingLevel(m), m); err != nil {
			return err
		}
	}
	var keepers []ring.NodeID
	if slices.ContainsFunc(plan, plannedWrite.outlastsANode) && c.cluster.State().Speaks(metadata.Level2) {
		verb, payload := b.RelogRequest()
		keepers, err = c.logBatch(ctx, Quorum, verb, payload, true)
		if err != nil {
			return err
		}
	}
	for _, m := range b.Mutations {
		if err := c.Write(ctx, c.lastingLevel(m), m); err != nil {
			return err
		}
	}
	c.handoff.DropBatch(ctx, keepers, b)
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
