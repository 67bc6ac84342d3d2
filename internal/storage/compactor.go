package storage

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

const (
	// compactionCheckInterval is how soon the mere passing of time, which expires data, is noticed.
	compactionCheckInterval = 5 * time.Second
	// Half the cores compact, within these bounds. Two jobs let small merges go on beside a long one.
	minJobs = 2
	maxJobs = 16

	firstRetryDelay = time.Second
	maxRetryDelay   = time.Minute
)

// A backoff spaces out the attempts at something that keeps failing.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) fail() {
	b.delay = min(max(2*b.delay, firstRetryDelay), maxRetryDelay)
	b.until = time.Now().Add(b.delay)
}

// A compactor is the state of background compaction. It is guarded by Store.mu.
type compactor struct {
	// queue has the tables that may have a job, so that a commit makes no other table be looked at.
	queue   []*table
	running []*job
	limit   int
	swept   time.Time // when the tables that wait for time or space were last queued
}

func jobLimit() int { return min(max(runtime.GOMAXPROCS(0)/2, minJobs), maxJobs) }

// consider has the compactor look at a table. The caller holds mu.
func (s *Store) consider(t *table) {
	s.enqueue(t)
	s.wakeCompactor.Wake()
}

func (s *Store) enqueue(t *table) {
	if !t.queued {
		t.queued = true
		s.compactor.queue = append(s.compactor.queue, t)
	}
}

// startCompactions is the compactor's round. Tables take turns, so that none starves.
func (s *Store) startCompactions() {
	defer s.updateDiskPressure()
	s.emptyTrash()
	space := s.measureSpace()
	s.sweep(space)
	for t := s.nextTable(); t != nil; t = s.nextTable() {
		if !s.startJob(t, space) {
			return
		}
	}
}

// sweep queues, once an interval, the tables for which time or space may have made a job.
func (s *Store) sweep(space space) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.compactor.swept) < compactionCheckInterval/2 {
		return
	}
	s.compactor.swept = time.Now()
	for t := range s.catalog.Load().tables.Values() {
		if t.waiting || space.short() {
			s.enqueue(t)
		}
	}
}

// nextTable takes a table off the queue, if there is one and another job may run.
func (s *Store) nextTable() *table {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.compactor
	if len(c.queue) == 0 || len(c.running) >= c.limit || s.ctx.Err() != nil {
		return nil
	}
	t := c.queue[0]
	c.queue[0] = nil
	c.queue = c.queue[1:]
	t.queued = false
	return t
}

// startJob starts a table's next job, if it has one. It reports false if the job must wait for another to end.
func (s *Store) startJob(t *table, space space) (goOn bool) {
	v := t.acquireView()
	if v == nil {
		return true
	}
	defer s.releaseView(v)
	def := t.schema.Load() // once, or an ALTER could pair the new strategy with the old layout
	free, limits := s.survey(t, def, v, space)
	plan, ok := compaction.Pick(def.Options.Compaction, planned(free), limits)
	if !ok {
		return true
	}
	j := newJob(t, plan, free)
	j.reclaims = limits.Reclaim

	s.mu.Lock()
	defer s.mu.Unlock()
	if takesWrites := len(v.buffers) > 0; takesWrites && s.compactor.hasEnoughLike(j) {
		return true // the end of one of them brings the table back
	}
	if !space.allows(s.compactor.running, j) || !s.budget.allowsMerge(s.compactor.running, j) {
		// The table keeps its turn, or smaller jobs could shut this one out for ever.
		s.compactor.queue = slices.Insert(s.compactor.queue, 0, t)
		t.queued = true
		return false
	}
	s.enqueue(t)
	if !t.paused && claim(j.inputs) {
		s.compactor.running = append(s.compactor.running, j)
		t.jobs++
		s.workers.Go(func() { s.compactInBackground(j) })
	}
	return true
}

// hasEnoughLike reports whether a job is a narrow merge, and those of its table have half the slots.
// The rest are left for the wide merges that writers wait for.
func (c *compactor) hasEnoughLike(next *job) bool {
	if next.reclaims || next.kind != compaction.Merge || !isNarrow(next.inputs) {
		return false
	}
	narrow := 0
	for _, j := range c.running {
		if j.table == next.table && isNarrow(j.inputs) {
			narrow++
		}
	}
	return narrow >= max(c.limit/2, 1)
}

// survey returns the files of a table that a job may take now, and the limits on it.
func (s *Store) survey(t *table, def *schema.Table, v *view, space space) (free []*file, limits compaction.Limits) {
	limits = compaction.Limits{
		Layout:          s.layout(def, v.bytes),
		Now:             s.ExpiryTime(),
		GCBefore:        s.purgeBefore(def),
		OldestElsewhere: math.MaxInt64,
		Memory:          s.budget.merges,
	}
	for _, b := range v.buffers {
		limits.OldestElsewhere = min(limits.OldestElsewhere, b.Oldest())
	}
	if def.IsCounter() {
		limits.OldestElsewhere = math.MinInt64 // timestamps do not bound what a counter's tombstone covers
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	limits.LastFlush = t.lastFlush
	limits.Room = space.room(s.compactor.running)
	limits.Short = space.short() && s.newFormats()
	limits.Reclaim = limits.Short && t.counts.flushedBytes.Load() >= t.reclaimAfter
	retrying := time.Now().Before(t.retry.until)
	t.waiting = retrying || v.bytes > limits.Room || changesWithTime(def, v.files)
	if t.paused || retrying {
		return nil, limits
	}
	for _, f := range v.files {
		if f.busy || f.damaged.Load() {
			// Files that the strategy is not shown must still stop it from dropping what shadows them.
			limits.OldestElsewhere = min(limits.OldestElsewhere, f.meta.MinTimestamp)
		} else {
			free = append(free, f)
		}
	}
	return free, limits
}

// changesWithTime reports whether a table may come to need a job though nothing is written to it.
func changesWithTime(def *schema.Table, files []*file) bool {
	if def.Options.Compaction.Strategy == schema.TimeWindow && len(files) > 1 {
		return true
	}
	return slices.ContainsFunc(files, func(f *file) bool { return len(f.meta.Deletions) > 0 })
}

func (s *Store) compactInBackground(j *job) {
	started := time.Now()
	e, err := s.merge(s.ctx, j)
	if err == nil {
		err = s.finish(j, e, started)
	}
	s.unclaim(j.inputs, err)
	s.emptyTrash() // before the next job counts the free space
	failed := err != nil && !errors.Is(err, errOvertaken)
	s.change(func() {
		t := j.table
		s.compactor.running = without(s.compactor.running, []*job{j})
		t.jobs--
		if failed {
			t.retry.fail()
		} else {
			t.retry = backoff{}
		}
		if err == nil {
			t.judgeReclaim(j)
		}
		s.consider(t)
	})
	if failed && !errors.Is(err, ErrNoTable) && !errors.Is(err, ErrClosed) {
		s.updateBacklog(j.table) // a damaged file no longer counts
		s.cfg.Logger.Error("compaction failed", "table", j.table.schema.Load().String(), "error", err)
	}
}
