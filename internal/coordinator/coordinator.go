// Package coordinator runs a request on the replicas that hold its key: it finds
// them, waits for as many as the consistency level demands, merges what they
// answer, and heals what it finds missing. It does the I/O of package paxos, and
// starts packages handoff, repair and stream.
//
// Invariants:
//   - Unavailable, Invalid, storage.ErrOverloaded and storage.ErrDiskFull mean that
//     nothing was or will be applied. Any other error from a write promises nothing.
//   - A request carries the epoch that it was routed by. A replica checks the
//     epoch after it has done the work, so whatever it acknowledged under an old
//     placement was in its store before any copy of the range began. A refused
//     request is routed again.
//   - A read returns only data that its level's worth of replicas hold.
//   - A request whose only replica is this node takes no timer, channel or goroutine.
//
// A request is routed (route.go), which picks its path: this node alone (sole.go), or a poll of
// the replicas (poll.go). A write's poll is a delivery, and a read's a gathering. A
// compare-and-set goes on in the files named cas.
//
// docs/consistency.md gives the guarantees and the reasons that they hold.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/defaults"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/wait"
)

// Defaults of Config.
const (
	DefaultReadTimeout    = 5 * time.Second
	DefaultWriteTimeout   = 2 * time.Second
	DefaultHintWindow     = 3 * time.Hour
	DefaultHintLimit      = 4 << 30
	DefaultRepairInterval = 24 * time.Hour
	DefaultRepairRate     = 64 << 20
)

// Config is what a coordinator needs. Only Cluster and Replica are required.
type Config struct {
	Cluster *cluster.Cluster
	Replica *replica.Replica
	// Budget is the memory of the node's requests.
	Budget *budget.Budget
	// Rand returns a number in [0, n). It must be safe for concurrent use.
	Rand   func(n int64) int64
	Logger *slog.Logger

	// ReadTimeout and WriteTimeout bound the wait for a replica.
	ReadTimeout, WriteTimeout time.Duration
	// HintWindow is how long a write is kept for a replica that missed it. Negative keeps none.
	HintWindow time.Duration
	// HintLimit is how many bytes of writes are kept for each such replica.
	HintLimit int64
	// RepairInterval is how often each replicated table is repaired, or half its grace
	// period if that is shorter. Negative turns scheduled repair off.
	RepairInterval time.Duration
	// RepairRate is how many bytes a second a repair reads from each replica.
	RepairRate int
	// PageRows is the most rows that a replica is asked for at once. Only tests lower it.
	PageRows int
	// PageRowBytes is how much of one row a page holds before it ends inside it.
	PageRowBytes int
}

func (cfg Config) withDefaults() Config {
	if cfg.Rand == nil {
		cfg.Rand = rand.Int64N
	}
	if cfg.Budget == nil {
		cfg.Budget = budget.New(budget.Divide(defaults.Memory))
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.ReadTimeout = cmp.Or(cfg.ReadTimeout, DefaultReadTimeout)
	cfg.WriteTimeout = cmp.Or(cfg.WriteTimeout, DefaultWriteTimeout)
	cfg.HintWindow = cmp.Or(cfg.HintWindow, DefaultHintWindow)
	cfg.HintLimit = cmp.Or(cfg.HintLimit, DefaultHintLimit)
	cfg.RepairInterval = cmp.Or(cfg.RepairInterval, DefaultRepairInterval)
	cfg.RepairRate = cmp.Or(cfg.RepairRate, DefaultRepairRate)
	cfg.PageRows = cmp.Or(cfg.PageRows, maxPageRows)
	cfg.PageRowBytes = cmp.Or(cfg.PageRowBytes, defaultPageRowBytes)
	return cfg
}

// Coordinator runs requests on behalf of this node's front doors. It is the
// cluster's Data.
type Coordinator struct {
	cfg     Config
	cluster *cluster.Cluster
	replica *replica.Replica
	self    ring.NodeID
	rpc     *rpc.Endpoint

	readPace   pace
	gatherings sync.Pool
	lastID     atomic.Int64
	counts     counts

	handoffs
	healers
	proposers

	tasks *wait.Tasks
}

// New returns a coordinator that answers the cluster's peers and keeps the replica's
// schema current. It must be called before the cluster is started.
func New(cfg Config) *Coordinator {
	cfg = cfg.withDefaults()
	c := &Coordinator{cfg: cfg, cluster: cfg.Cluster, replica: cfg.Replica, self: cfg.Cluster.Self()}
	c.readPace.origin = time.Now()
	c.tasks = wait.NewTasks()
	c.rpc = rpc.New(c.cluster, c.replica, &cfg.Budget.Peers, cfg.Logger)
	c.rpc.Handle(rpc.VerbForward, c.rpc.Fenced(c.serveForward))
	c.cluster.Watch(func(old, next *metadata.State) {
		if old.Schema != next.Schema {
			c.replica.SetSchema(next.Epoch, next.Schema)
		}
	})
	c.startHandoffs()
	c.startHealers()
	c.startProposers()
	return c
}

// Close stops the background work, and closes the cluster and the replica.
func (c *Coordinator) Close() error {
	c.tasks.Close()
	c.rpc.Close()
	// The cluster stops before the replica, to which it brings peers' requests.
	err := c.cluster.Close()
	// That has failed the copies still on their way, of writes that a quorum may have acknowledged.
	c.handoff.StoreLastHints()
	return errors.Join(err, c.replica.Close())
}

// Background runs f beside the caller, until Close ends its context. Once Close has begun it does
// nothing. Of the ways in which f may fail, only a panic is logged.
func (c *Coordinator) Background(f func(context.Context) error) {
	c.tasks.Go(func(ctx context.Context) {
		_ = panics.Survive(c.cfg.Logger, func() error { return f(ctx) })
	})
}

// Budget returns the memory that the doors' requests draw on.
func (c *Coordinator) Budget() *budget.Budget { return c.cfg.Budget }

// Now reads the clock that ballots come from.
func (c *Coordinator) Now() time.Time { return c.cluster.Now() }

// nextID returns the time in microseconds, raised so that this process never gives it twice.
// It is even, which leaves the odd ids to hints that are adopted from other nodes.
func (c *Coordinator) nextID() int64 {
	for {
		last := c.lastID.Load()
		if id := max(c.Now().UnixMicro()&^1, last+2); c.lastID.CompareAndSwap(last, id) {
			return id
		}
	}
}
