package coordinator

import (
	"context"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// handoffs holds the writes that wait to be delivered later.
type handoffs struct{ handoff *handoff.Service }

func (c *Coordinator) startHandoffs() {
	c.handoff = handoff.Start(handoff.Config{
		Cluster: c.cluster, Replica: c.replica, RPC: c.rpc, Coordinator: replayer{c}, NextID: c.nextID, Logger: c.cfg.Logger,
		WriteTimeout: c.cfg.WriteTimeout, HintWindow: c.cfg.HintWindow, HintLimit: c.cfg.HintLimit,
	})
	c.tasks.Go(func(ctx context.Context) {
		<-ctx.Done()
		c.handoff.Close()
	})
}

// Handoff returns this node's hints, batch log and outbox.
func (c *Coordinator) Handoff() *handoff.Service { return c.handoff }

// Handover implements cluster.Mover.
func (c *Coordinator) Handover(ctx context.Context) error { return c.handoff.Handover(ctx) }

func (c *Coordinator) addHandoffStats(s *Stats) {
	stats := c.handoff.Stats()
	s.HintsStored = stats.HintsStored
	s.HintsDelivered = stats.HintsDelivered
	s.HintsDropped = stats.HintsDropped
	s.BatchesReplayed = stats.BatchesReplayed
}

// replayer implements handoff.Coordinator.
type replayer struct{ c *Coordinator }

func (r replayer) ReadQuorum(ctx context.Context, q *row.Query) (row.Iterator, error) {
	return r.c.Read(ctx, Quorum, q)
}

func (r replayer) ReplayBatch(ctx context.Context, b handoff.Batch) error {
	return r.c.replayBatch(ctx, b)
}

func (c *Coordinator) keepsHints(t *schema.Table) bool { return c.handoff.KeepsHints(t) }

// storeHint keeps the payload of an rpc.VerbWrite, less its durability, for a replica.
func (c *Coordinator) storeHint(ctx context.Context, target ring.NodeID, payload []byte) (storage.Position, error) {
	return c.handoff.StoreHint(ctx, target, payload[1:])
}

// hintLater is storeHint without blocking.
func (c *Coordinator) hintLater(target ring.NodeID, payload []byte) {
	c.handoff.StoreHintLater(target, payload[1:])
}
