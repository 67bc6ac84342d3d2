package storage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

const (
	// compactionCheckInterval is how soon the mere passing of time, which expires data, is noticed.
	compactionCheckInterval = 5 * time.Second
	// maxJobsPerTable lets small merges go on beside one that takes minutes.
	maxJobsPerTable = 2
	maxJobs         = 8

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

// A job is a compaction whose input files have been claimed.
type job struct {
	compaction.Job
	table  *table
	inputs []*file
}

// startCompactions is the compactor's round.
func (s *Store) startCompactions() {
	s.emptyTrash()
	limit := min(max(runtime.GOMAXPROCS(0)/2, maxJobsPerTable), maxJobs)
	for _, t := range s.catalog.Load().tables { // in random order, so that no table starves
		if v := t.view.Load(); v == nil || len(v.files) == 0 {
			continue
		}
		limits := compaction.Limits{Now: s.ExpiryTime(), GCBefore: s.purgeBefore(t.schema.Load())}
		s.mu.Lock()
		if s.jobs < limit {
			if j, ok := t.pick(limits); ok {
				s.jobs++
				t.jobs++
				s.workers.Go(func() { s.compactInBackground(j) })
			}
		}
		s.mu.Unlock()
	}
}

// pick claims the table's next job, under mu.
func (t *table) pick(limits compaction.Limits) (job, bool) {
	def, v := t.schema.Load(), t.view.Load()
	options := def.Options.Compaction
	if v == nil || t.reserved || t.jobs >= maxJobsPerTable || time.Now().Before(t.retry.until) {
		return job{}, false
	}
	// Files that the strategy is not shown must still stop it from dropping what shadows them.
	var free []*file
	limits.OldestUnflushed = math.MaxInt64
	for _, f := range v.files {
		if f.busy || f.damaged {
			limits.OldestUnflushed = min(limits.OldestUnflushed, f.meta.MinTimestamp)
		} else {
			free = append(free, f)
		}
	}
	for _, b := range v.buffers {
		limits.OldestUnflushed = min(limits.OldestUnflushed, b.Oldest())
	}
	if def.IsCounter() {
		limits.OldestUnflushed = math.MinInt64 // timestamps do not bound what a counter's tombstone covers
	}
	if options.Strategy == schema.Leveled && t.jobs > 0 {
		// Levels are planned one job at a time, but new flushes can be merged among themselves.
		options.Strategy = schema.SizeTiered
		options.TombstoneThreshold = math.Inf(1)
		options.MinThreshold = min(2*options.MinThreshold, options.MaxThreshold)
		limits.OldestUnflushed = math.MinInt64
		free = slices.DeleteFunc(free, func(f *file) bool { return f.level > 0 })
	}
	plan, ok := compaction.Pick(options, planned(free), limits)
	if !ok {
		return job{}, false
	}
	return t.claim(plan), true
}

// planned returns files as a strategy sees them. The caller holds mu.
func planned(files []*file) []compaction.File {
	described := make([]compaction.File, len(files))
	for i, f := range files {
		described[i] = compaction.File{ID: f.id, Level: f.level, Metadata: f.meta}
	}
	return described
}

// claim marks a plan's inputs busy and keeps them open, under mu.
func (t *table) claim(plan compaction.Job) job {
	j := job{Job: plan, table: t}
	for _, f := range t.view.Load().files {
		if slices.ContainsFunc(plan.Inputs, func(input compaction.File) bool { return input.ID == f.id }) {
			f.busy = true
			j.inputs = append(j.inputs, f)
		}
	}
	retainFiles(j.inputs)
	return j
}

// updateBacklog notes how far compaction is behind. The caller holds mu.
func (t *table) updateBacklog() {
	files := slices.DeleteFunc(slices.Clone(t.view.Load().files), func(f *file) bool { return f.damaged })
	t.backlog.Store(math.Float64bits(compaction.Backlog(t.schema.Load().Options.Compaction, planned(files))))
}

func (t *table) loadBacklog() float64 { return math.Float64frombits(t.backlog.Load()) }

func (s *Store) compactInBackground(j job) {
	err := s.checkRoomFor(j)
	if err == nil {
		err = s.compact(s.ctx, j)
	}
	s.unclaim(j, err)
	s.change(func() {
		s.jobs--
		j.table.jobs--
		if err != nil {
			j.table.retry.fail()
		} else {
			j.table.retry = backoff{}
		}
	})
	if err != nil && !errors.Is(err, ErrNoTable) && !errors.Is(err, ErrClosed) {
		s.cfg.Logger.Error("compaction failed", "table", j.table.schema.Load().String(), "error", err)
	}
	s.wakeCompactor.Wake()
}

// checkRoomFor keeps a merge from filling the disk under writers. Once they are
// refused anyway it may try, since it could be what frees the space.
func (s *Store) checkRoomFor(j job) error {
	free, err := s.cfg.FS.Free(s.cfg.Dir)
	if need := bytesOf(j.inputs); err == nil && j.Kind == compaction.Merge && free < need && !s.diskFull.Load() {
		return fmt.Errorf("the merge may need %d bytes, and the disk has %d free", need, free)
	}
	return nil
}

// compact carries out a job.
func (s *Store) compact(ctx context.Context, j job) error {
	e := &edit{table: j.table, removed: j.inputs, level: j.Level}
	started := time.Now()
	switch j.Kind {
	case compaction.Drop:
	case compaction.Move:
		e.removed = nil
		e.moved = j.inputs
	case compaction.Merge:
		if err := s.rewrite(ctx, e, stream(j.inputs, row.KeyRange{}), j.MaxFileSize); err != nil {
			return err
		}
	}
	if err := s.commit(e); err != nil {
		return err
	}
	j.table.counts.compactedBytes.Add(bytesOf(e.created))
	s.cfg.Logger.Debug("compacted", "table", j.table.schema.Load().String(), "kind", j.Kind.String(), "level", j.Level,
		"files", len(j.inputs), "bytes_in", bytesOf(j.inputs), "bytes_out", bytesOf(e.created), "took", time.Since(started))
	return nil
}

// stream returns sources that read the files' parts in ascending ranges, past the cache.
func stream(files []*file, ranges ...row.KeyRange) (sources []row.Iterator) {
	for _, r := range arrange(files) {
		var parts []func() row.Cursor
		for _, keys := range ranges {
			for _, f := range r.within(keys) {
				parts = append(parts, func() row.Cursor { return f.Stream(keys) })
			}
		}
		sources = append(sources, newChain(parts))
	}
	return sources
}

// unclaim lets go of a job's inputs, and sets aside one that err says is damaged.
func (s *Store) unclaim(j job, err error) {
	corrupt, _ := errors.AsType[*sstable.CorruptError](err)
	s.mu.Lock()
	for _, f := range j.inputs {
		f.busy = false
		f.damaged = f.damaged || corrupt != nil && corrupt.Path == s.path(tablesDir, f.name)
	}
	s.mu.Unlock()
	s.releaseFiles(j.inputs)
}
