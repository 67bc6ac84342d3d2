package simulation_test

import (
	"sync/atomic"

	"github.com/anillodb/anillo/internal/simulation"
)

// enoughToOutgrow is how many requests, about half of a calm storm's, must fill memtables and pages.
// Fewer may be nearly all reads, which a node with a failed disk still serves.
const enoughToOutgrow = 1500

// backgroundWork adds up, over the runs of all nodes, what happens only when data outgrows a limit.
type backgroundWork struct{ flushedBytes, compactedBytes, fullPages atomic.Int64 }

func (w *backgroundWork) add(n *simulation.Node) {
	w.fullPages.Add(int64(n.Coordinator.Stats().FullPages))
	for _, id := range n.Replica.Store().Tables() {
		stats, err := n.Replica.Store().Stats(id)
		// The nemesis compacts the rows by hand.
		if err == nil && stats.Table.Name != rowsTable {
			w.flushedBytes.Add(stats.FlushedBytes)
			w.compactedBytes.Add(stats.CompactedBytes)
		}
	}
}

// checkBackgroundWork requires that the storm was small enough in memory and pages to reach the
// code for large data. It comes before anything is compacted by hand.
func (s *storm) checkBackgroundWork() {
	for _, n := range s.Nodes() {
		s.work.add(n)
	}
	flushed, compacted, pages := s.work.flushedBytes.Load(), s.work.compactedBytes.Load(), s.work.fullPages.Load()
	s.T.Logf("the nodes flushed %d KiB, compacted %d KiB, and filled %d pages", flushed>>10, compacted>>10, pages)
	if countOf(s.stormRequests(), request.served) < enoughToOutgrow {
		return
	}
	// A sole replica is read with no pages.
	if flushed == 0 || compacted == 0 || pages == 0 && len(s.Nodes()) > 1 {
		s.T.Error("flushing, compaction and paging did not all happen by themselves")
	}
}
