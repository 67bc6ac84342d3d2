// Package handoff keeps the writes that must arrive later, and delivers them: hints for replicas
// that missed a write, the batch log, and the outbox. Each is a backlog behind one [queue].
//
// Invariants:
//   - An entry goes only once what it holds is with a quorum, or with its own replica, and
//     every other replica has that too or a durable hint.
//   - Delivery can repeat, so whatever is delivered is idempotent.
//   - An entry that cannot be delivered holds up no other node's, and no later batch or message.
//   - Nothing is replayed by a node that does not know the time, or once it could bring back
//     data whose tombstone has been purged.
package handoff

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// Coordinator is what a Service needs of the node's coordinator.
type Coordinator interface {
	// ReadQuorum reads from a quorum, and repairs the replicas that it finds behind.
	ReadQuorum(ctx context.Context, q *row.Query) (row.Iterator, error)
	// ReplayBatch writes a logged batch so that it outlasts the loss of a node.
	ReplayBatch(ctx context.Context, b Batch) error
}

// Config is what a Service stands on. Every field is required.
type Config struct {
	Cluster     *cluster.Cluster
	Replica     *replica.Replica
	RPC         *rpc.Endpoint
	Coordinator Coordinator
	Logger      *slog.Logger
	// NextID returns the time in microseconds, even, and higher than ever before. The odd ids are
	// left to hints that are adopted from other nodes.
	NextID func() int64

	// WriteTimeout bounds the wait for a replica.
	WriteTimeout time.Duration
	// HintWindow is how long a hint is kept. Negative keeps none.
	HintWindow time.Duration
	// HintLimit is how many bytes of hints are kept for each replica.
	HintLimit int64
}

// A Service is one node's hints, batch log and outbox.
type Service struct {
	cfg     Config
	cluster *cluster.Cluster
	replica *replica.Replica
	self    ring.NodeID
	tasks   *wait.Tasks

	hints, batches *table
	outbox         atomic.Pointer[Outbox]
	// unstored holds the hints of callers that must not block.
	unstored      *Batcher[struct{}, hint]
	unstoredBytes atomic.Int64
	// adopting keeps a hint's id free between its choice and its use.
	adopting replica.Locks

	hintsStored, hintsDelivered, hintsDropped, batchesReplayed atomic.Uint64
}

// Start returns a service that is at work. It must be called before the cluster is started.
func Start(cfg Config) *Service {
	s := &Service{cfg: cfg, cluster: cfg.Cluster, replica: cfg.Replica, self: cfg.Cluster.Self(), tasks: wait.NewTasks()}
	s.hints = s.newTable("hints", s.replica.HintsTable(), cfg.HintWindow, s.replayHints)
	s.batches = s.newTable("batches", s.replica.BatchesTable(), 0, s.replayBatches)
	s.unstored = &Batcher[struct{}, hint]{tasks: s.tasks, logger: cfg.Logger, size: hint.size, flush: s.storeHints, pace: unpaced}
	cfg.RPC.Handle(rpc.VerbLogBatch, cfg.RPC.IfServing(s.serveLogBatch))
	cfg.RPC.Handle(rpc.VerbDropBatch, s.serveDropBatch)
	cfg.RPC.Handle(rpc.VerbAdopt, cfg.RPC.IfServing(s.serveAdopt))
	s.hints.queue.start()
	s.batches.queue.start()
	return s
}

// Close stops the work on hints and batches. The outbox has a Close of its own.
func (s *Service) Close() { s.tasks.Close() }

// Stats is what a Service has done since it was started, and what it has yet to do.
type Stats struct {
	HintsStored, HintsDelivered, HintsDropped, BatchesReplayed uint64
	Hints, Batches, Outbox                                     Backlog
}

// Stats returns the present figures.
func (s *Service) Stats() Stats {
	stats := Stats{
		HintsStored:     s.hintsStored.Load(),
		HintsDelivered:  s.hintsDelivered.Load(),
		HintsDropped:    s.hintsDropped.Load(),
		BatchesReplayed: s.batchesReplayed.Load(),
		Hints:           s.hints.queue.backlog(),
		Batches:         s.batches.queue.backlog(),
	}
	if o := s.outbox.Load(); o != nil {
		stats.Outbox = o.notes.backlog()
	}
	return stats
}

// replayable returns what may still be applied of a mutation from the time id. An update older
// than its table's grace period could bring back data whose tombstone has been purged. So could
// one that is within a clock's error of the tombstones that may have been.
func (s *Service) replayable(state *metadata.State, m row.Mutation, id int64) row.Mutation {
	made, now := time.UnixMicro(id), s.cluster.Now()
	return slices.DeleteFunc(m, func(u row.Update) bool {
		table := state.Schema.Stored(u.Table)
		switch {
		case table == nil:
			return true // dropped or truncated
		case u.Validate(false) != nil:
			return true // an earlier release may have kept it
		case now.Sub(made) > time.Duration(table.Options.GCGraceSeconds)*time.Second:
			return true
		}
		return repair.Replicated(state, table) && made.Add(-clock.MaxGap).Unix() < repair.PurgedAnywhereBefore(state, table, now.Unix())
	})
}

// replicasOf returns where a mutation belongs, or nil if its table is gone.
func replicasOf(state *metadata.State, m row.Mutation) *ring.Replicas {
	table := state.Schema.Stored(m[0].Table)
	if table == nil {
		return nil
	}
	return state.Placement(table.Keyspace).For(m.Token())
}

// alone reports whether this node is the whole cluster.
func (s *Service) alone() bool { return len(s.cluster.State().Nodes) == 1 }
