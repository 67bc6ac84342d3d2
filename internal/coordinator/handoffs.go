package coordinator

import (
	"sync/atomic"

	"github.com/anillodb/anillo/internal/replica/rpc"
)

// handoffs holds the writes that wait to be delivered later.
type handoffs struct {
	hints   hints
	batches queue

	hintsStored, hintsDelivered, hintsDropped, batchesReplayed atomic.Uint64
}

func (c *Coordinator) startHandoffs() {
	c.hints.queue = queue{replica: c.replica, table: c.replica.HintsTable(), lifetime: c.cfg.HintWindow, now: c.Now}
	c.batches = queue{replica: c.replica, table: c.replica.BatchesTable(), now: c.Now, rescan: batchRescan}
	c.rpc.Handle(rpc.VerbLogBatch, c.rpc.IfServing(c.serveLogBatch))
	c.rpc.Handle(rpc.VerbDropBatch, c.serveDropBatch)
	c.rpc.Handle(rpc.VerbAdopt, c.rpc.IfServing(c.serveAdopt))
	c.background(func() { c.replayForever(&c.hints.queue, c.replayHints) })
	c.background(func() { c.replayForever(&c.batches, c.replayBatches) })
}

func (c *Coordinator) addHandoffStats(s *Stats) {
	s.HintsStored = c.hintsStored.Load()
	s.HintsDelivered = c.hintsDelivered.Load()
	s.HintsDropped = c.hintsDropped.Load()
	s.BatchesReplayed = c.batchesReplayed.Load()
}
