// Package repair brings replicas up to date with each other by comparing Merkle trees, and
// records in the metadata how far that has come. It runs on request, and on a schedule.
//
// Invariants:
//   - A tombstone is purged only if a repair that began after it was written has covered its range,
//     so a replica that missed a delete cannot bring the data back. [PurgeBefore] is that bound.
//   - A repair covers a range only with every replica, and not while the range is moving.
//   - Each node takes a checkpoint of its log before any range is compared. Once a range is covered, all
//     its replicas have what any had before its checkpoint. The next repair therefore compares only the
//     writes whose timestamps are no older than the oldest that any replica has received since.
//   - A mark is set only by a node whose clock its peers have checked. One from the future is not believed.
//   - Paxos state is synced before data, so a proposal that is copied as settled has been
//     committed by the time that the data is read.
//   - Only what differs is written, so a sync that is run again copies nothing twice.
//
// One node coordinates a repair (run.go): it assigns each range to a replica (assign.go), which drives
// it for many tables at once (drive.go). sync.go and merkle.go make one range of a table agree, rounds.go
// retires its Paxos rounds, mark.go records the outcome, and schedule.go says when it is done again.
// serial.go is the repair of the feature levels before 5.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	"github.com/anillodb/anillo/internal/wait"
)

// saveInterval is how often a repair saves how far it has come.
const saveInterval = 30 * time.Second

// Config is what a Repairer needs. All of it is required.
type Config struct {
	Cluster *cluster.Cluster
	Replica *replica.Replica
	RPC     *rpc.Endpoint
	Logger  *slog.Logger
	// Tasks runs the work that outlasts a call: scheduled repairs, and ranges that other nodes assign.
	Tasks *wait.Tasks
	// Rand returns a number in [0, n).
	Rand func(n int64) int64
	// FinishRound commits or supersedes whatever Paxos proposal is open for a subject.
	FinishRound func(context.Context, *replica.Subject) error

	// Interval is how often each table is repaired, or half its grace period if
	// that is shorter. Negative turns the schedule off.
	Interval time.Duration
	// BytesPerSecond is how fast repairs read from each replica.
	BytesPerSecond int
	// StepTimeout bounds the first attempt at a request to a replica.
	StepTimeout time.Duration
	// RequestLifetime is the longest that a client's request can be under way.
	RequestLifetime time.Duration
	// PageRows and PageRowBytes bound a page that is read, and MessageBytes a message that writes it.
	PageRows, PageRowBytes, MessageBytes int
}

// A Repairer coordinates and drives this node's share of repairs. It is safe for concurrent use.
type Repairer struct {
	cfg      Config
	cluster  *cluster.Cluster
	streamed atomic.Uint64
	assigned assignments

	mu      sync.Mutex
	running []*Progress
	busy    map[row.TableID]int // how many repairs of each table this node coordinates or drives
}

// New returns a repairer that does nothing unasked until [Repairer.RunSchedule] is called.
// It must be called before the cluster is started.
func New(cfg Config) *Repairer {
	r := &Repairer{cfg: cfg, cluster: cfg.Cluster, busy: map[row.TableID]int{}}
	r.assigned.jobs = map[jobKey]*job{}
	cfg.RPC.LimitRepairs(cfg.BytesPerSecond)
	cfg.RPC.Handle(rpc.VerbBeginRepair, cfg.RPC.IfServing(r.serveBegin))
	cfg.RPC.Handle(rpc.VerbAssignRepair, cfg.RPC.IfServing(r.serveAssignment))
	return r
}

// StreamedBytes returns how much all its syncers have written to replicas that lacked it.
func (r *Repairer) StreamedBytes() uint64 { return r.streamed.Load() }

// A Request asks for a repair.
type Request struct {
	Tables []*schema.Table
	// Full reads and compares everything, and not only what has changed since the last repair.
	Full bool
}

// Repair makes all replicas of some tables agree on everything written before the call, over the whole
// ring, and so lets their older tombstones be purged. It returns how far it came with each table that is
// replicated and still exists. If it has left anything, the error says what and why, and the schedule takes that up.
func (r *Repairer) Repair(ctx context.Context, request Request) ([]Progress, error) {
	state := r.cluster.State()
	request.Tables = slices.DeleteFunc(slices.Clone(request.Tables), func(t *schema.Table) bool { return state.Placement(t.Keyspace) == nil })
	if !state.Speaks(metadata.Level5) {
		return r.repairSerially(ctx, request.Tables)
	}
	return r.coordinate(ctx, state, request)
}

// Progress is how far the repair of a table has come.
type Progress struct {
	Keyspace string `json:"keyspace"`
	Table    string `json:"table"`
	// Done is the share of the ring that has been covered, from 0 to 1.
	Done float64 `json:"done"`
	// StreamedBytes is what has been written to replicas that lacked it.
	StreamedBytes uint64 `json:"streamed_bytes"`
}

func progressOf(table *schema.Table) *Progress {
	return &Progress{Keyspace: table.Keyspace, Table: table.Name}
}

// Running returns the repairs that this node is coordinating, asked for or scheduled.
func (r *Repairer) Running() []Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	running := make([]Progress, len(r.running))
	for i, progress := range r.running {
		running[i] = *progress
	}
	return running
}

// show lists some repairs as running, until hide is called.
func (r *Repairer) show(shown ...*Progress) (hide func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = append(r.running, shown...)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		first := slices.Index(r.running, shown[0])
		r.running = slices.Delete(r.running, first, first+len(shown))
	}
}

func (r *Repairer) advance(progress *Progress, done float64, streamed uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	progress.Done = done
	progress.StreamedBytes += streamed
}

// occupy keeps this node's schedule away from some tables, until release is called.
func (r *Repairer) occupy(tables []row.TableID) (release func()) {
	add := func(n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, table := range tables {
			r.busy[table] += n
			if r.busy[table] == 0 {
				delete(r.busy, table)
			}
		}
	}
	add(1)
	return func() { add(-1) }
}

func (r *Repairer) occupied(table row.TableID) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.busy[table] > 0
}

// checkFit returns why this node may not go by its clock, or nil.
func (r *Repairer) checkFit() error {
	if r.cluster.FitForDuty(r.cluster.Self()) {
		return nil
	}
	return cmp.Or(r.cluster.Health(), cluster.ErrClockUnchecked)
}

var errMoving = errors.New("the ring is changing: try again once `anillo status` shows no move")

// checkRange returns why a range cannot be covered now, or nil.
func (r *Repairer) checkRange(state *metadata.State, replicas *ring.Replicas) error {
	if replicas.Joint != nil {
		return errMoving
	}
	for _, id := range replicas.Read {
		if !r.cluster.Alive(id) {
			return errDown(state.Node(id))
		}
	}
	return nil
}

func errDown(n *metadata.Node) error {
	return fmt.Errorf("%s is down: start it, or remove it with `anillo removenode`", n)
}

// now returns the cluster's time in seconds.
func (r *Repairer) now() int64 { return r.cluster.Now().Unix() }

func storageIDs(tables []*schema.Table) []row.TableID {
	ids := make([]row.TableID, len(tables))
	for i, table := range tables {
		ids[i] = table.Storage
	}
	return ids
}
