package handoff

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// A run of entries is delivered together, and ends at either of these sizes.
	maxRunEntries = 512
	maxRunBytes   = 1 << 20

	// maxBackoff is the longest that a queue rests after failures.
	maxBackoff = 4 * time.Second

	// Between two scans a queue rests this many times as long as the last took, within these bounds.
	scanRestFactor = 100
	minScanRest    = time.Minute
	maxScanRest    = time.Hour
	// rescanDelay comes before even a scan that is asked for, or that repeats one that failed.
	rescanDelay = 2 * time.Second

	// noEntry is the cursor of a lane that is empty.
	noEntry = math.MaxInt64
)

// errNotYet ends a pass that has nothing to do for now. It is not a failure.
var errNotYet = errors.New("the entries cannot be delivered yet")

// An entry waits in a queue. Its id is the time when it was made, in microseconds.
type entry struct {
	id   int64
	data []byte
	done bool // it has been delivered or given up, and is no longer stored
}

// A deliverer is handed a run of one lane's entries, and marks those that it is done with.
type deliverer func(ctx context.Context, node ring.NodeID, run []entry) error

// A queue delivers stored entries. They lie in lanes, one for each node that they concern, in
// order of id. While a lane has entries a goroutine makes passes over it. A pass begins at the
// lane's cursor, which spares it the tombstones of what has been delivered, and takes run after
// run with no rest.
type queue struct {
	name   string
	tasks  *wait.Tasks
	logger *slog.Logger
	now    func() time.Time
	// clockChecked reports whether the entries' age is known.
	clockChecked func() bool
	// interval is the rest before each pass, unless the last one failed.
	interval time.Duration

	// scan reports the entries that the queue may not have been told of: those from before
	// a restart, and any that a flush has uncovered by purging its tombstone.
	scan func(context.Context) error
	// read returns the first run of a lane's entries from an id on.
	read    func(ctx context.Context, node ring.NodeID, from int64) ([]entry, error)
	deliver deliverer

	// rescan has the next scan begin early.
	rescan inline.Signal

	mu    sync.Mutex
	lanes map[ring.NodeID]*lane
}

// A span describes some of a lane's entries.
type span struct {
	first          int64 // no id is lower
	entries, bytes int64
}

var emptySpan = span{first: noEntry}

func spanOf(e entry) span { return span{first: e.id, entries: 1, bytes: int64(len(e.data))} }

func (s span) plus(other span) span {
	return span{first: min(s.first, other.first), entries: s.entries + other.entries, bytes: s.bytes + other.bytes}
}

type lane struct {
	// all begins at the cursor. Its counts are set right by each scan and each complete pass.
	all span
	// added is what has come since the present pass began, perhaps behind it.
	added span
}

// newQueue returns a queue that lacks scan, read and deliver.
func (s *Service) newQueue(name string, t *wait.Tasks, interval time.Duration) *queue {
	return &queue{
		name: name, tasks: t, logger: s.cfg.Logger, interval: interval, now: s.cluster.Now,
		clockChecked: func() bool { return s.cluster.Clock().Checked },
		rescan:       inline.NewSignal(), lanes: map[ring.NodeID]*lane{},
	}
}

func (q *queue) start() { q.tasks.Go(q.scanForever) }

// laneOf returns a node's lane, which it starts if there is none. The caller holds mu.
func (q *queue) laneOf(node ring.NodeID) *lane {
	l := q.lanes[node]
	if l == nil {
		l = &lane{all: emptySpan, added: emptySpan}
		q.lanes[node] = l
		q.tasks.Go(func(ctx context.Context) { q.drain(ctx, node) })
	}
	return l
}

// added tells the queue of an entry that has been stored.
func (q *queue) added(node ring.NodeID, e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.laneOf(node)
	l.all = l.all.plus(spanOf(e))
	l.added = l.added.plus(spanOf(e))
}

// removed tells the queue of an entry that has gone by other means than its own.
func (q *queue) removed(node ring.NodeID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[node]; l != nil {
		l.all.entries = max(l.all.entries-1, 0)
	}
}

// found tells the queue of all that a scan has seen in a lane.
func (q *queue) found(node ring.NodeID, all span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.laneOf(node)
	l.added.first = min(l.added.first, all.first)
	all.first = min(all.first, l.all.first)
	l.all = all
}

// bytesFor returns about how much a node's entries hold.
func (q *queue) bytesFor(node ring.NodeID) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[node]; l != nil {
		return l.all.bytes
	}
	return 0
}

// A Backlog is what waits in a queue.
type Backlog struct {
	Depth int64
	// Age is that of the oldest entry, as of the queue's last look, or zero if there is none.
	Age time.Duration
}

func (q *queue) backlog() (b Backlog) {
	now := q.now()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, l := range q.lanes {
		if l.all.entries > 0 && l.all.first != noEntry {
			b.Depth += l.all.entries
			b.Age = max(b.Age, now.Sub(time.UnixMicro(l.all.first)))
		}
	}
	return b
}

// drain makes passes over a lane until it is empty.
func (q *queue) drain(ctx context.Context, node ring.NodeID) {
	for rest := q.interval; wait.Sleep(ctx, rest) == nil; {
		if !q.clockChecked() {
			continue
		}
		var left span
		err := panics.Survive(q.logger, func() (err error) {
			left, err = q.pass(ctx, node)
			return err
		})
		if err != nil && !errors.Is(err, errNotYet) {
			q.logger.Debug("delivery interrupted", "queue", q.name, "node", node, "error", err)
			rest = min(2*rest, maxBackoff)
			continue
		}
		rest = q.interval
		if err == nil && q.endPass(node, left) {
			return
		}
	}
}

// pass offers each of a lane's entries once, and returns those that are left.
func (q *queue) pass(ctx context.Context, node ring.NodeID) (left span, err error) {
	left = emptySpan
	for from := q.beginPass(node); ctx.Err() == nil; {
		run, err := q.read(ctx, node, from)
		if err != nil || len(run) == 0 {
			return left, err
		}
		err = q.deliver(ctx, node, run)
		done := emptySpan
		for _, e := range run {
			if e.done {
				done = done.plus(spanOf(e))
			} else {
				left = left.plus(spanOf(e))
			}
		}
		from = run[len(run)-1].id + 1
		q.advance(node, min(left.first, from), done)
		if err != nil {
			return left, err
		}
	}
	return left, ctx.Err()
}

// beginPass returns a lane's cursor.
func (q *queue) beginPass(node ring.NodeID) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[node]
	l.added = emptySpan
	return l.all.first
}

// advance moves a lane's cursor past entries that are done with.
func (q *queue) advance(node ring.NodeID, cursor int64, done span) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[node]
	l.all.first = min(cursor, l.added.first)
	l.all.entries = max(l.all.entries-done.entries, 0)
	l.all.bytes = max(l.all.bytes-done.bytes, 0)
}

// endPass records what a complete pass has left, and reports whether that ends the lane.
func (q *queue) endPass(node ring.NodeID, left span) (ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[node]
	l.all = left.plus(l.added)
	if l.all.first != noEntry {
		return false
	}
	delete(q.lanes, node)
	return true
}

func (q *queue) scanForever(ctx context.Context) {
	for {
		started := time.Now()
		err := panics.Survive(q.logger, func() error { return q.scan(ctx) })
		rest := min(max(scanRestFactor*time.Since(started), minScanRest), maxScanRest)
		if err != nil {
			q.logger.Debug("scan interrupted", "queue", q.name, "error", err)
			rest = 0
		}
		if wait.SleepOrWake(ctx, rest, q.rescan) != nil {
			return
		}
		if wait.Sleep(ctx, rescanDelay) != nil {
			return
		}
	}
}
