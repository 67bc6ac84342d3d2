package jobs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/objects"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// maxCopying is how many jobs of each kind copy data on one node at once.
	maxCopying = 4
	// takeoverDelay is how long a job's node may be down before another takes the job.
	takeoverDelay = 5 * time.Second
	// The runner looks at jobs that are under way so often, and at failures so often.
	pendingInterval = time.Second
	failureInterval = time.Hour
	// A request waits up to maxReplyWait for a job of up to smallBytes, so that it is done by the next request.
	maxReplyWait = 5 * time.Second
	smallBytes   = 1 << 20
)

// Config is what a Runner stands on.
type Config struct {
	Cluster *cluster.Cluster
	Catalog *catalog.Catalog
	Backups *node.Service
	// Imports write to the Store. They and exports may use only these Buckets.
	Store   *store.Store
	Buckets objects.Buckets
	Logger  *slog.Logger
}

// A Runner does a node's jobs, and takes over those of nodes that are down.
type Runner struct {
	Config
	storing, filling, importing, exporting wait.Semaphore // each has room for maxCopying
	// pinning has, by job, what ends a request's wait for the moment of its backup.
	pinning sync.Map
	wake    inline.Signal
	stop    context.CancelFunc
	workers sync.WaitGroup

	// These belong to the goroutine that watches the jobs.
	attempts  map[string]*attempt
	downSince map[ring.NodeID]time.Time
}

// New returns a runner that does nothing until it is started. It must be called before the cluster starts.
func New(c Config) *Runner {
	r := &Runner{
		Config: c, storing: wait.NewSemaphore(maxCopying), filling: wait.NewSemaphore(maxCopying),
		importing: wait.NewSemaphore(maxCopying), exporting: wait.NewSemaphore(maxCopying),
		wake: inline.NewSignal(), stop: func() {}, attempts: map[string]*attempt{},
	}
	c.Cluster.WakeOnChange(r.wake)
	return r
}

// Start comes after that of the backup service, which empties the folder in which restores work.
func (r *Runner) Start() {
	var ctx context.Context
	ctx, r.stop = context.WithCancel(context.Background())
	r.workers.Go(func() { r.watch(ctx) })
}

// Close interrupts the node's jobs. It or another node will take them up again.
func (r *Runner) Close() {
	r.stop()
	r.workers.Wait()
}

// Enabled reports whether the cluster's feature level has jobs.
func (r *Runner) Enabled() bool { return r.Cluster.State().Speaks(metadata.Level3) }

// All returns the cluster's jobs. A nil Runner has none.
func (r *Runner) All() Jobs {
	if r == nil {
		return nil
	}
	return jobsOf(r.Cluster.State())
}

// submit records a job, with the change that prepare returns, unless an earlier try of its request has.
func (r *Runner) submit(ctx context.Context, j *Job, prepare func(*metadata.State) (metadata.Change, error)) error {
	j.Node = r.Cluster.Self()
	return r.Cluster.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if earlier := jobOf(s, j.ID); earlier != nil {
			*j = *earlier
			return metadata.Change{}, nil
		}
		if err := jobsOf(s).checkRoom(j); err != nil {
			return metadata.Change{}, err
		}
		change, err := prepare(s)
		if err != nil {
			return change, err
		}
		return j.put(change)
	})
}

// await gives a job a little time, and returns its failure if it has had one by then.
func (r *Runner) await(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, maxReplyWait)
	defer cancel()
	_, _ = r.Cluster.Await(ctx, func(s *metadata.State) bool { return !jobOf(s, id).Pending() }) // or it goes on
	return jobOf(r.Cluster.State(), id).Err()
}

func (r *Runner) watch(ctx context.Context) {
	for ctx.Err() == nil {
		all := r.All()
		pending := all.where((*Job).Pending)
		r.reap()
		err := errors.Join(r.takeUp(ctx, pending), r.reportFailures(ctx, all.failures()))
		if err != nil && ctx.Err() == nil {
			r.Logger.Warn("could not attend to the cluster's backups, restores, imports and exports; will retry", "error", err)
		}
		interval := failureInterval
		if len(pending) > 0 {
			interval = pendingInterval
		}
		_ = wait.SleepOrWake(ctx, interval, r.wake) // the loop notices Close
	}
}

// reap forgets the attempts that have ended, and interrupts those whose job is no longer theirs.
func (r *Runner) reap() {
	for id, a := range r.attempts {
		if a.ended.Load() {
			delete(r.attempts, id)
		} else if !a.holds(r.Cluster.State()) {
			a.interrupt()
		}
	}
}

// takeUp begins an attempt at each job that falls to this node and has none.
func (r *Runner) takeUp(ctx context.Context, pending Jobs) error {
	r.noteWhoIsDown(pending)
	for _, j := range pending {
		since, down := r.downSince[j.Node]
		abandoned := down && time.Since(since) >= takeoverDelay
		if r.attempts[j.ID] != nil || j.Node != r.Cluster.Self() && !abandoned {
			continue
		}
		if err := r.begin(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// noteWhoIsDown counts no node as down while this one is cut off from most: then the fault is likely its own.
func (r *Runner) noteWhoIsDown(pending Jobs) {
	before := r.downSince
	r.downSince = map[ring.NodeID]time.Time{}
	state, live := r.Cluster.State(), 0
	for _, n := range state.Nodes {
		if r.Cluster.Alive(n.ID) {
			live++
		}
	}
	if 2*live < len(state.Nodes) {
		return
	}
	for _, j := range pending {
		if state.Node(j.Node) == nil || !r.Cluster.Alive(j.Node) {
			r.downSince[j.Node] = cmp.Or(before[j.Node], time.Now())
		}
	}
}

// reportFailures shows the newest failure in the node's report on backups, and forgets the old ones.
func (r *Runner) reportFailures(ctx context.Context, failures Jobs) error {
	if len(failures) == 0 {
		r.Backups.NoteFailedJob("")
		return nil
	}
	r.Backups.NoteFailedJob(failures[0].Err().Error())
	var old Jobs
	for i, j := range failures {
		if i >= maxFailures || r.Backups.Now().Sub(j.Failed) > failureLifetime {
			old = append(old, j)
		}
	}
	if old == nil {
		return nil
	}
	return r.Cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) { return old.remove(metadata.Change{}), nil })
}
