package storage

import (
	"bytes"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

// maintain flushes a table, and runs an operator's command once no compaction is
// changing its files. The command gets the files of that moment, which it may replace.
func (s *Store) maintain(ctx context.Context, id row.TableID, command func(context.Context, *table, []compaction.File) error) error {
	return s.operate(ctx, func(ctx context.Context) error {
		t, err := s.table(id)
		if err != nil {
			return err
		}
		err = s.await(ctx, func() (got bool) {
			got = !t.reserved
			t.reserved = true
			return got
		})
		if err != nil {
			return err
		}
		defer s.wakeCompactor.Wake()
		defer s.change(func() { t.reserved = false })
		defer s.emptyTrash()
		if err := s.Flush(ctx, id); err != nil {
			return err
		}
		var files []compaction.File
		err = s.await(ctx, func() bool {
			if v := t.view.Load(); v != nil {
				files = planned(v.files)
			}
			return t.jobs == 0
		})
		if err != nil {
			return err
		}
		return command(ctx, t, files)
	})
}

// withInputs claims a plan's inputs for the length of a call.
func (s *Store) withInputs(t *table, plan compaction.Job, work func(job) error) error {
	s.mu.Lock()
	if t.dropped.Load() {
		s.mu.Unlock()
		return ErrNoTable
	}
	j := t.claim(plan)
	s.mu.Unlock()
	err := work(j)
	s.unclaim(j, err)
	return err
}

// Compact flushes a table and merges its files as far as its strategy allows.
func (s *Store) Compact(ctx context.Context, id row.TableID) error {
	return s.maintain(ctx, id, func(ctx context.Context, t *table, files []compaction.File) error {
		for _, plan := range compaction.Major(t.schema.Load().Options.Compaction, files) {
			if err := s.withInputs(t, plan, func(j job) error { return s.compact(ctx, j) }); err != nil {
				return err
			}
		}
		return nil
	})
}

// Cleanup deletes the partitions of some tables that lie in none of their ranges. It passes over tables that are gone.
func (s *Store) Cleanup(ctx context.Context, keep map[row.TableID][]row.KeyRange) error {
	for id, ranges := range keep {
		if err := s.cleanup(ctx, id, ranges); err != nil && !errors.Is(err, ErrNoTable) {
			return err
		}
	}
	return nil
}

// OldestSince returns a timestamp at or below that of every write that a table has received after a log position.
func (s *Store) OldestSince(row.TableID, Position) int64 { return math.MinInt64 }

// cleanup changes all files in one step, so no tombstone goes before what it covers.
func (s *Store) cleanup(ctx context.Context, id row.TableID, keep []row.KeyRange) error {
	keep = coalesce(keep)
	return s.maintain(ctx, id, func(ctx context.Context, t *table, files []compaction.File) error {
		files = slices.DeleteFunc(files, func(f compaction.File) bool {
			return slices.ContainsFunc(keep, func(r row.KeyRange) bool { return r.Contains(f.First) && r.Contains(f.Last) })
		})
		if len(files) == 0 {
			return nil
		}
		return s.withInputs(t, compaction.Job{Inputs: files}, func(j job) error { return s.trim(ctx, j, keep) })
	})
}

// trim rewrites each of a job's inputs with only the given ranges. The files stay
// apart and keep their levels, so that no strategy's arrangement is upset.
func (s *Store) trim(ctx context.Context, j job, keep []row.KeyRange) error {
	all := &edit{table: j.table, removed: j.inputs}
	for _, f := range j.inputs {
		one := &edit{table: j.table, removed: []*file{f}, level: f.level}
		if err := s.rewrite(ctx, one, stream(one.removed, keep...), 0); err != nil {
			s.discardFiles(all.created)
			return err
		}
		all.created = append(all.created, one.created...)
	}
	return s.commit(all)
}

// coalesce returns ranges in order, with those that touch joined.
func coalesce(ranges []row.KeyRange) (joined []row.KeyRange) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b row.KeyRange) int { return bytes.Compare(a.Start, b.Start) }) {
		last := len(joined) - 1
		switch {
		case r.Empty():
		case last < 0 || !joined[last].Reaches(r.Start) && !bytes.Equal(joined[last].End, r.Start):
			joined = append(joined, r)
		case len(joined[last].End) > 0 && r.Reaches(joined[last].End):
			joined[last].End = r.End
		}
	}
	return joined
}
