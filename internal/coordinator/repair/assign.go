package repair

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// A range can take hours, so its coordinator sends the assignment again and again, and each time the driver
// answers after a short wait. A driver that has restarted thus begins anew, and one that is not asked any more stops.

const (
	// jobLease is how long a driver goes on, or keeps its answer, without being asked.
	jobLease = time.Minute
	// maxJobs is how many ranges a node drives at once. A repair gives it one at a time.
	maxJobs = 32
	// pollsPerTimeout sets how long an answer is held back, as a share of the time that it may take.
	pollsPerTimeout = 4
)

var errTooManyJobs = fmt.Errorf("the node already drives %d repairs", maxJobs)

// assign has a node drive a range, and waits until it has.
func (r *run) assign(ctx context.Context, driver ring.NodeID, a *rpc.Assignment) ([]rpc.Outcome, error) {
	if driver == r.cluster.Self() {
		return r.drive(ctx, a), nil
	}
	payload := a.Encode()
	for {
		reply, err := r.call(ctx, driver, rpc.VerbAssignRepair, payload)
		if err != nil {
			return nil, err
		}
		outcomes, err := rpc.DecodeOutcomes(reply, len(a.Tables))
		if err != nil {
			return nil, err
		}
		if outcomes != nil {
			return outcomes, nil
		}
	}
}

// assignments is the ranges that other nodes have this one drive.
type assignments struct {
	mu      sync.Mutex
	jobs    map[jobKey]*job
	running int
}

type jobKey struct {
	repair     replica.RepairID
	span       replica.Span
	firstTable row.TableID
}

type job struct {
	lease    *time.Timer
	done     chan struct{}
	outcomes []rpc.Outcome // set before done is closed
}

func (r *Repairer) serveAssignment(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	if err := r.cluster.State().Require(metadata.Level5, "shared repair"); err != nil {
		return rpc.Reply{}, err
	}
	a, err := rpc.DecodeAssignment(request.Payload)
	if err != nil {
		return rpc.Reply{}, err
	}
	j, err := r.jobFor(a)
	if err != nil {
		return rpc.Reply{}, err
	}
	err = wait.SleepOrWake(ctx, r.cfg.StepTimeout/pollsPerTimeout, j.done)
	select {
	case <-j.done:
		return rpc.Reply{Body: rpc.AppendOutcomes(body, j.outcomes)}, nil
	default:
		return rpc.Reply{Body: body}, err
	}
}

// jobFor starts the job of an assignment, or renews its lease.
func (r *Repairer) jobFor(a *rpc.Assignment) (*job, error) {
	all := &r.assigned
	all.mu.Lock()
	defer all.mu.Unlock()
	key := jobKey{repair: a.Repair, span: a.Span, firstTable: a.Tables[0]}
	if j := all.jobs[key]; j != nil {
		j.lease.Reset(jobLease)
		return j, nil
	}
	if all.running == maxJobs {
		return nil, errTooManyJobs
	}
	ctx, cancel := context.WithCancel(r.cfg.Tasks.Context())
	j := &job{done: make(chan struct{})}
	j.lease = time.AfterFunc(jobLease, func() {
		all.forget(key, j)
		cancel()
	})
	all.jobs[key] = j
	all.running++
	r.cfg.Tasks.Go(func(context.Context) {
		defer all.finish(j)
		defer r.occupy(a.Tables)()
		j.outcomes = r.drive(ctx, a)
	})
	return j, nil
}

func (all *assignments) finish(j *job) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.running--
	close(j.done)
}

func (all *assignments) forget(key jobKey, j *job) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.jobs[key] == j {
		delete(all.jobs, key)
	}
}
