package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/compaction"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// A job is a compaction whose input files have been claimed.
type job struct {
	kind         compaction.Kind
	consolidates bool
	output
	table    *table
	inputs   []*file
	memory   int64 // that its rows take
	reclaims bool  // it was picked because the disk is short of space
}

// newJob finds a plan's inputs among some files.
func newJob(t *table, plan compaction.Job, files []*file) *job {
	wanted := map[uint64]bool{}
	for _, input := range plan.Inputs {
		wanted[input.ID] = true
	}
	inputs := slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return !wanted[f.id] })
	j := &job{kind: plan.Kind, consolidates: plan.Consolidates, table: t, inputs: inputs}
	widest := slices.MinFunc(inputs, func(a, b *file) int { return cmp.Compare(a.depth, b.depth) })
	j.depth = plan.Depth
	if plan.Kind == compaction.Merge {
		j.memory = compaction.Memory(plan.Inputs)
	}
	j.minor = !plan.Consolidates && t.isMinor(bytesOf(inputs), widest.depth)
	return j
}

// wideMergeFiles is how many files a merge must read to do much for a backlog.
const wideMergeFiles = 8

// isNarrow reports whether a merge can take its time. The shards of a table fill evenly, so hundreds
// of narrow merges come due together, and would halve the rate of writes if they all hurried.
func isNarrow(inputs []*file) bool { return len(inputs) < wideMergeFiles }

// claim marks files busy and keeps them open, unless one is taken or gone. The caller holds mu and a view that has them.
func claim(files []*file) bool {
	if slices.ContainsFunc(files, func(f *file) bool { return f.busy || f.replaced.Load() }) {
		return false
	}
	for _, f := range files {
		f.busy = true
	}
	retainFiles(files)
	return true
}

// unclaim lets go of files, and sets aside one that err says is damaged.
func (s *Store) unclaim(files []*file, err error) {
	corrupt, _ := errors.AsType[*sstable.CorruptError](err)
	s.mu.Lock()
	for _, f := range files {
		f.busy = false
		if corrupt != nil && corrupt.Path == s.path(tablesDir, f.name) {
			f.damaged.Store(true)
		}
	}
	s.mu.Unlock()
	s.releaseFiles(files)
}

// merge writes a job's output, and returns the edit that puts it in place of the inputs.
func (s *Store) merge(ctx context.Context, j *job) (e *edit, err error) {
	e = &edit{table: j.table, removed: j.inputs}
	if j.kind == compaction.Merge {
		s.chargeMerge(j.memory)
		defer s.chargeMerge(-j.memory)
		e.created, err = s.rewrite(ctx, e, stream(j.inputs, row.KeyRange{}), &j.output)
	}
	return e, err
}

// finish commits a job's edit.
func (s *Store) finish(j *job, e *edit, started time.Time) error {
	if err := s.commitOne(e); err != nil {
		return err
	}
	j.table.counts.compactedBytes.Add(j.written.Load())
	s.cfg.Logger.Debug("compacted", "table", j.table.schema.Load().String(), "kind", j.kind.String(), "depth", j.depth,
		"files", len(j.inputs), "bytes_in", bytesOf(j.inputs), "bytes_out", j.written.Load(), "took", time.Since(started))
	return nil
}

// layout returns how a table's files are cut, if it holds so many bytes.
func (s *Store) layout(def *schema.Table, tableBytes int64) compaction.Layout {
	options := def.Options.Compaction
	if !s.newFormats() {
		return compaction.Level1Layout(options)
	}
	return compaction.LayoutFor(options, tableBytes, s.minFileBytes())
}

// updateBacklog notes how far a table's compaction is behind.
func (s *Store) updateBacklog(t *table) {
	for v := t.view.Load(); v != nil; {
		def := t.schema.Load()
		files := slices.DeleteFunc(slices.Clone(v.files), func(f *file) bool { return f.damaged.Load() })
		t.backlog.Store(math.Float64bits(compaction.Backlog(def.Options.Compaction, planned(files), s.layout(def, v.bytes))))
		// Another caller, with newer files or options, may have stored its figure before ours.
		latest := t.view.Load()
		if latest == nil || latest.version == v.version && t.schema.Load() == def {
			return
		}
		v = latest
	}
}

func (t *table) loadBacklog() float64 { return math.Float64frombits(t.backlog.Load()) }
