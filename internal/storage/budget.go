package storage

import (
	"context"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// A budget divides the memory limit. All figures are bytes.
type budget struct {
	memtables int64 // writers stop at this
	slowAt    int64 // writers are slowed beyond this
	flushAt   int64 // the largest memtable is flushed beyond this
	flushTo   int64 // and then more until they hold this, so that many small ones go in one round
	cache     int64 // what the cache keeps when the memtables are full
	log       int64 // a memtable whose first write is further back is flushed, which bounds replay
	delayed   int64 // the store is backlogged when it delays writes of more than this
	merges    int64 // what the rows in running compactions should take together
	segment   int64 // of the commit log
}

const (
	minSegmentBytes = 4 << 10
	maxSegmentBytes = 16 << 20
	// cacheMargin is left for the large values that requests and compactions hold, which do not shrink with the memory.
	cacheMargin = 16 << 20
	// minMergeBytes lets compactions of ordinary rows run side by side in any memory.
	minMergeBytes = 4 << 20
	// cacheSteps is how many times the cache shrinks while the memtables fill.
	cacheSteps = 512
	// maxReplayBytes keeps the start after a crash short, however large the memtables may be.
	maxReplayBytes = 8 << 30
)

func divideMemory(memory int64) budget {
	memtables := memory / 2
	return budget{
		memtables: memtables,
		slowAt:    memtables * 3 / 4,
		flushAt:   memtables / 2,
		flushTo:   memtables / 2 * 7 / 8,
		cache:     memory*3/4 - memtables - min(memory/16, cacheMargin),
		log:       min(memtables, maxReplayBytes),
		delayed:   memtables / 32,
		merges:    max(memory/8, minMergeBytes),
		segment:   min(max(memtables/16, minSegmentBytes), maxSegmentBytes),
	}
}

// charge counts a change in the memtables' size, and returns the new size.
func (s *Store) charge(bytes int64) (used int64) {
	used = s.memtableBytes.Add(bytes)
	// Resizing takes the cache's one lock, so it is done only now and then as they grow.
	step := max(s.budget.memtables/cacheSteps, 1)
	if bytes < 0 || used/step != (used-bytes)/step {
		s.resizeCache()
	}
	return used
}

// chargeMerge counts a change in what compactions hold.
func (s *Store) chargeMerge(bytes int64) {
	s.mergeBytes.Add(bytes)
	s.resizeCache()
}

// resizeCache gives the cache the use of whatever memtables and compactions leave.
func (s *Store) resizeCache() {
	unused := max(s.budget.memtables-s.memtableBytes.Load(), 0)
	s.cache.Resize(max(s.budget.cache+unused-s.mergeBytes.Load(), s.budget.cache/2))
}

// allowsMerge reports whether a job's rows fit beside those of others. One that is too large for the share
// runs without another such, but leaves room for ordinary ones.
func (b budget) allowsMerge(running []*job, next *job) bool {
	most := b.merges * 3 / 4
	held := min(next.memory, most)
	for _, j := range running {
		held += min(j.memory, most)
	}
	return held <= b.merges
}

const (
	// maxStall is how long a write waits for room before it is refused. It is
	// under the usual write timeout, so that the client learns the cause.
	maxStall = 1500 * time.Millisecond
	// Under pressure, writes are let in at a rate that falls from the first of these to the second.
	fastestBytesPerSecond = 256 << 20
	slowestBytesPerSecond = 256 << 10
	// shortestPause is the delay that writers may run up before one of them sleeps.
	shortestPause = time.Millisecond
)

var errMemtablesFull = fmt.Errorf("%w: the memtables are full", ErrOverloaded)

// admit delays a write for as long as flushing and compaction need, or refuses it.
func (s *Store) admit(ctx context.Context, m row.Mutation, backlog float64) error {
	used := s.memtableBytes.Load()
	backlog = max(backlog, s.loadDiskPressure())
	if used <= s.budget.slowAt && backlog == 0 && !s.diskFull.Load() {
		return nil
	}
	if s.diskFull.Load() {
		inline.Leave(ctx)
		if s.checkDisk() {
			return s.errFull()
		}
	}
	size := m.Size()
	s.delayedBytes.Add(int64(size))
	defer s.delayedBytes.Add(-int64(size))
	if used >= s.budget.memtables {
		return s.awaitMemory(ctx)
	}
	pressure := float64(used-s.budget.slowAt) / float64(s.budget.memtables-s.budget.slowAt)
	return s.pace(ctx, size, max(pressure, backlog, 0))
}

// Backlogged reports whether more writes had better not be built yet: those that are being
// delayed hold much memory, or another would come close to being refused.
func (s *Store) Backlogged() bool {
	delayed := s.delayedBytes.Load()
	if delayed == 0 {
		return false
	}
	if delayed > s.budget.delayed || s.memtableBytes.Load() >= s.budget.memtables {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.paceTo) > maxStall/2
}

func (s *Store) awaitMemory(ctx context.Context) error {
	s.wakeFlusher.Wake()
	ctx, cancel := context.WithTimeoutCause(ctx, maxStall, errMemtablesFull)
	defer cancel()
	var flushErr error
	err := s.await(ctx, func() bool {
		flushErr = s.flushErr
		return s.memtableBytes.Load() < s.budget.memtables
	})
	if err != nil && flushErr != nil {
		return fmt.Errorf("the memtables are full and cannot be flushed: %w", flushErr)
	}
	return err
}

// pace spaces writes out. The rate falls smoothly as pressure rises from 0 to 1,
// so it settles where background work keeps up, instead of stopping and starting.
func (s *Store) pace(ctx context.Context, size int, pressure float64) error {
	slack := 1 - pressure
	rate := max(fastestBytesPerSecond*slack*slack*slack, slowestBytesPerSecond)
	cost := min(time.Duration(float64(size)/rate*float64(time.Second)), maxStall/4)

	now := time.Now()
	s.mu.Lock()
	delay := max(s.paceTo.Sub(now), 0)
	if delay <= maxStall {
		s.paceTo = now.Add(delay + cost)
	}
	s.mu.Unlock()
	if delay > maxStall {
		return fmt.Errorf("%w: flushing or compaction is behind", ErrOverloaded)
	}
	if delay > shortestPause {
		return wait.Sleep(ctx, delay)
	}
	return nil
}
