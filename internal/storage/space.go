package storage

import (
	"fmt"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

// Each share is one part in so many of the bytes in SSTables.
const (
	// shortShare is the free space below which every strategy merges whole shards to free more.
	shortShare = 8
	// jobsShare is the most that running jobs read together, and so may take in free space.
	jobsShare = 16
	// pacingShare is the stretch of free space over which writers are slowed for the jobs that free it.
	pacingShare = 32
	// retryShare is how much a table must grow before it is merged for space again, once that has not paid.
	retryShare = 64
)

// futileShare: a merge for space has not paid if it frees less than one part in so many of what it reads.
const futileShare = 128

// A space is the disk at one moment, in bytes.
type space struct {
	free    int64 // beyond what writers need
	files   int64 // in SSTables
	minJobs int64 // what jobs may read together, however small the node
}

func (s *Store) measureSpace() space {
	smallest := compaction.Layout{FileBytes: s.minFileBytes()}
	measured := space{free: math.MaxInt64, files: s.fileBytes.Load(), minJobs: minJobs * smallest.JobBytes()}
	free, err := s.cfg.FS.Free(s.cfg.Dir)
	if err == nil {
		s.freeBytes.Store(free)
		measured.free = free - s.reserve()
	}
	return measured
}

// reserve returns the free space that flushing the memtables, and dropping a table, may take.
func (s *Store) reserve() int64 { return s.memtableBytes.Load() + 2*s.budget.segment }

func (sp space) short() bool { return sp.free < sp.files/shortShare }

// spares reports whether so many bytes can be taken for a while, and leave background jobs their share.
func (sp space) spares(bytes int64) bool { return bytes <= sp.free-sp.files/jobsShare }

// room returns how much another job may read, without filling the disk under writers. Once those
// are refused anyway one job at a time may try, since it could be what frees the space.
func (sp space) room(running []*job) int64 {
	if sp.free < 0 && len(running) == 0 {
		return math.MaxInt64
	}
	room := sp.free
	for _, j := range running {
		room -= max(bytesOf(j.inputs)-j.written.Load(), 0)
	}
	return room
}

// allows reports whether a job may run beside others. One that is too large for its share still leaves half to the rest.
func (sp space) allows(running []*job, next *job) bool {
	allowance := max(sp.files/jobsShare, sp.minJobs)
	reading := min(bytesOf(next.inputs), allowance/2)
	for _, j := range running {
		reading += min(bytesOf(j.inputs), allowance/2)
	}
	return reading <= allowance
}

// judgeReclaim stops merging a table for space if that has freed little: its rows are new, not overwritten. The caller holds mu.
func (t *table) judgeReclaim(j *job) {
	v, read := t.view.Load(), bytesOf(j.inputs)
	if v != nil && j.reclaims && j.consolidates && read-j.written.Load() < read/futileShare {
		t.reclaimAfter = t.counts.flushedBytes.Load() + 1 + v.bytes/retryShare
	}
}

// measurePressure says how much writers must be slowed, from 0 to 1, for merges to free space as fast as they take it.
func (s *Store) measurePressure() float64 {
	files := s.fileBytes.Load()
	free := s.freeBytes.Load()
	// One job must always fit.
	jobBytes := compaction.LayoutFor(schema.Compaction{}, files, s.minFileBytes()).JobBytes()
	floor := s.budget.flushAt + 2*s.budget.segment + min(jobBytes, files/jobsShare)
	stretch := max(files/pacingShare, s.budget.flushAt)
	if free >= floor+stretch {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.compactor.running, func(j *job) bool { return j.reclaims }) {
		return 0
	}
	for _, j := range s.compactor.running {
		free += j.written.Load() // comes back when the job ends
	}
	return min(max(float64(floor+stretch-free)/float64(stretch), 0), 1)
}

func (s *Store) updateDiskPressure() { s.diskPressure.Store(math.Float64bits(s.measurePressure())) }

func (s *Store) loadDiskPressure() float64 { return math.Float64frombits(s.diskPressure.Load()) }

// checkDisk reports whether the disk counts as full. It does so a little early, so
// that there is room left to flush the memtables, and to drop a table.
func (s *Store) checkDisk() (full bool) {
	free, err := s.cfg.FS.Free(s.cfg.Dir)
	if err == nil {
		s.freeBytes.Store(free)
	}
	s.updateDiskPressure()
	full = err == nil && free < s.reserve()
	was := s.diskFull.Swap(full)
	switch {
	case full && !was:
		s.cfg.Logger.Error(s.errFull().Error(), "free", free)
	case was && !full:
		s.cfg.Logger.Info("there is room again; accepting writes", "free", free)
	}
	return full
}

// FreeBytes returns how much room the disk had within the last second.
func (s *Store) FreeBytes() int64 { return s.freeBytes.Load() }

func (s *Store) errFull() error {
	if s.cfg.InMemory {
		return fmt.Errorf("the in-memory node is full: %w; drop or truncate a table, or start with a larger --memory", ErrDiskFull)
	}
	return fmt.Errorf("the disk that holds %s is full: %w", s.cfg.Dir, ErrDiskFull)
}
