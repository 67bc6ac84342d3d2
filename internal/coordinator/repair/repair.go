// Package repair brings replicas up to date with each other by comparing Merkle trees, and
// records in the metadata how far that has come. It runs on request, and on a schedule.
//
// Invariants:
//   - A tombstone is purged only if a complete repair began after it was written, so a replica
//     that missed a delete cannot bring the data back. [PurgeBefore] is that bound.
//   - A mark is set only by a node whose clock its peers have checked. One from the future is not believed.
//   - A repair needs every replica of a range, and does not run while the range is moving.
//   - Paxos state is synced before data, so a proposal that is copied as settled has been
//     committed by the time that the data is read.
//   - Only what differs is written, so a sync that is run again copies nothing twice.
//
// repair.go walks a table's ranges, sync.go and merkle.go make one range agree, rounds.go retires its
// Paxos rounds, mark.go records the outcome, and schedule.go says when and by whom it is done again.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// checkpointInterval is how often a repair saves how far it has come.
const checkpointInterval = 30 * time.Second

// Config is what a Repairer needs. All of it is required.
type Config struct {
	Cluster *cluster.Cluster
	RPC     *rpc.Endpoint
	Logger  *slog.Logger
	// FinishRound commits or supersedes whatever Paxos proposal is open for a subject.
	FinishRound func(context.Context, *replica.Subject) error

	// Interval is how often each table is repaired, or half its grace period if
	// that is shorter. Negative turns the schedule off.
	Interval time.Duration
	// BytesPerSecond is how fast a repair reads from each replica.
	BytesPerSecond int
	// StepTimeout bounds the first attempt at a request to a replica.
	StepTimeout time.Duration
	// RequestLifetime is the longest that a client's request can be under way.
	RequestLifetime time.Duration
	// PageRows and PageRowBytes bound a page that is read, and MessageBytes a message that writes it.
	PageRows, PageRowBytes, MessageBytes int
}

// A Repairer drives this node's repairs. It is safe for concurrent use.
type Repairer struct {
	cfg      Config
	cluster  *cluster.Cluster
	streamed atomic.Uint64

	mu      sync.Mutex
	running []*Progress
}

// New returns a repairer that does nothing unasked until [Repairer.RunSchedule] is called.
func New(cfg Config) *Repairer { return &Repairer{cfg: cfg, cluster: cfg.Cluster} }

// StreamedBytes returns how much all its syncers have written to replicas that lacked it.
func (r *Repairer) StreamedBytes() uint64 { return r.streamed.Load() }

// Progress is how far the repair of a table has come.
type Progress struct {
	Keyspace string `json:"keyspace"`
	Table    string `json:"table"`
	// Done is the share of the ring that has been covered, from 0 to 1.
	Done float64 `json:"done"`
	// StreamedBytes is what has been written to replicas that lacked it.
	StreamedBytes uint64 `json:"streamed_bytes"`
}

// Running returns the repairs that this node is driving, asked for or scheduled.
func (r *Repairer) Running() []Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	running := make([]Progress, len(r.running))
	for i, progress := range r.running {
		running[i] = *progress
	}
	return running
}

func (r *Repairer) begin(table *schema.Table) *Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress := &Progress{Keyspace: table.Keyspace, Table: table.Name}
	r.running = append(r.running, progress)
	return progress
}

func (r *Repairer) advance(progress *Progress, covered int64, streamed uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress.Done = ring.Range{Start: math.MinInt64, End: covered}.Share()
	progress.StreamedBytes += streamed
}

func (r *Repairer) end(progress *Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = slices.DeleteFunc(r.running, func(p *Progress) bool { return p == progress })
}

// Repair makes all replicas of a table agree on everything written before the call, over the
// whole ring, and so lets its older tombstones be purged. It needs every replica alive. If it
// is interrupted, it returns how far it came, and the schedule goes on from its last checkpoint.
func (r *Repairer) Repair(ctx context.Context, table *schema.Table) (Progress, error) {
	return r.resume(ctx, table, r.now(), coveredNone)
}

// resume goes on with a repair that began at the time started, and has done the tokens up to covered.
func (r *Repairer) resume(ctx context.Context, table *schema.Table, started, covered int64) (Progress, error) {
	progress := r.begin(table)
	defer r.end(progress)
	lastSaved := time.Now()
	for covered < coveredAll {
		syncer, span, err := r.nextRange(table.Storage, covered)
		if err == nil {
			err = r.repairRange(ctx, syncer, table.Storage, span)
		}
		if err != nil {
			return *progress, fmt.Errorf("repairing %s: %w", table, err)
		}
		covered = span.Last
		r.advance(progress, covered, syncer.streamed)
		if covered == coveredAll || time.Since(lastSaved) > checkpointInterval {
			if err := r.saveMark(ctx, table, started, covered); err != nil {
				return *progress, fmt.Errorf("recording the repair of %s: %w", table, err)
			}
			lastSaved = time.Now()
		}
	}
	return *progress, nil
}

func (r *Repairer) repairRange(ctx context.Context, s *Syncer, table row.TableID, span replica.Span) error {
	if err := r.retireRounds(ctx, s, table, span); err != nil {
		return err
	}
	if len(s.nodes) < 2 {
		return nil
	}
	return s.data(table).sync(ctx, span)
}

var errNodeLocal = errors.New("each node keeps its own")

// nextRange returns the tokens after covered that share their replicas, and a syncer
// of those replicas. It fails if they cannot all be synced now.
func (r *Repairer) nextRange(table row.TableID, covered int64) (*Syncer, replica.Span, error) {
	state := r.cluster.State()
	t := state.Schema.Stored(table)
	if t == nil {
		return nil, replica.Span{}, storage.ErrNoTable
	}
	placement := state.Placement(t.Keyspace)
	if placement == nil {
		return nil, replica.Span{}, errNodeLocal
	}
	replicas := placement.For(covered + 1)
	if err := r.checkRepairable(state, replicas); err != nil {
		return nil, replica.Span{}, err
	}
	syncer := r.NewSyncer(state.Epoch, replicas.Read, replicas.Read)
	syncer.bytesPerSecond = r.cfg.BytesPerSecond
	return syncer, replica.Span{First: covered + 1, Last: replicas.Range.End}, nil
}

func (r *Repairer) checkRepairable(state *metadata.State, replicas *ring.Replicas) error {
	if !r.cluster.FitForDuty(r.cluster.Self()) {
		return cmp.Or(r.cluster.Health(), cluster.ErrClockUnchecked)
	}
	if replicas.Joint != nil {
		return errors.New("the ring is changing: try again once `anillo status` shows no move")
	}
	for _, id := range replicas.Read {
		if !r.cluster.Alive(id) {
			return fmt.Errorf("%s is down: start it, or remove it with `anillo removenode`", state.Node(id))
		}
	}
	return nil
}

// now returns the cluster's time in seconds.
func (r *Repairer) now() int64 { return r.cluster.Now().Unix() }
