package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage/compaction"
)

// maxHeldWait is how long a major compaction that is out of space waits for others to let go of the files that it has replaced.
const maxHeldWait = time.Minute

var errFilesHeld = errors.New("the compaction stopped so as not to fill the disk: a backup, a range move, a saved state or a read " +
	"still holds the files that it has replaced; what it merged stays merged, so run it again once that has ended")

// A maintenance is an operator's command on a table. It has some files to itself, which it may
// replace, while background compaction goes on with those that are flushed meanwhile.
type maintenance struct {
	table    *table
	files    []*file
	replaced []*file // by the command, and perhaps still on disk
}

// maintain flushes a table, and runs a command on the files of that moment. If a cleanup takes some away, it runs it again.
func (s *Store) maintain(ctx context.Context, id row.TableID, command func(context.Context, *maintenance) error) error {
	return s.operate(ctx, func(ctx context.Context) error {
		t, err := s.table(id)
		if err != nil {
			return err
		}
		if err := t.maintaining.LockContext(ctx); err != nil {
			return err
		}
		defer t.maintaining.Unlock()
		defer s.emptyTrash()
		defer s.change(func() { s.consider(t) })
		for {
			m, err := s.claimAll(ctx, t)
			if err != nil {
				return err
			}
			err = command(ctx, m)
			s.unclaim(m.files, err)
			if !errors.Is(err, errOvertaken) {
				return err
			}
		}
	})
}

// claimAll flushes a table, lets its running jobs end, and claims its files.
func (s *Store) claimAll(ctx context.Context, t *table) (*maintenance, error) {
	s.change(func() { t.paused = true })
	defer s.change(func() { t.paused = false })
	if err := s.Flush(ctx, t.id); err != nil {
		return nil, err
	}
	var m *maintenance
	err := s.await(ctx, func() bool {
		if t.dropped.Load() {
			return true
		}
		if files := t.view.Load().files; t.jobs == 0 && claim(files) {
			m = &maintenance{table: t, files: files}
		}
		return m != nil
	})
	if err == nil && m == nil {
		err = ErrNoTable
	}
	return m, err
}

// Compact flushes a table and merges its files as far as its strategy allows, a shard at a time.
func (s *Store) Compact(ctx context.Context, id row.TableID) error {
	return s.maintain(ctx, id, func(ctx context.Context, m *maintenance) error {
		def := m.table.schema.Load()
		layout := s.layout(def, bytesOf(m.files))
		for len(m.files) > 0 {
			plan, final := compaction.NextMajor(def.Options.Compaction, planned(m.files), layout)
			if err := s.compactStep(ctx, m, newJob(m.table, plan, m.files), final); err != nil {
				return err
			}
		}
		return nil
	})
}

// compactStep runs a job and lets go of its inputs. Unless it is final, its output joins the command's files.
func (s *Store) compactStep(ctx context.Context, m *maintenance, j *job, final bool) error {
	if err := s.awaitRoom(ctx, m, j); err != nil {
		return err
	}
	started := time.Now()
	e, err := s.merge(ctx, j)
	if err != nil {
		return err
	}
	if !final {
		claim(e.created) // nothing else can see them yet
		m.files = slices.Concat(m.files, e.created)
	}
	if err := s.finish(j, e, started); err != nil {
		return err
	}
	m.files = without(m.files, j.inputs)
	m.replaced = append(m.replaced, j.inputs...)
	s.unclaim(j.inputs, nil)
	s.emptyTrash()
	return nil
}

// awaitRoom holds a job back while it does not fit and the command's replaced files are still on disk.
// Once they are gone the job may try whatever its size, since it could be what frees the space.
func (s *Store) awaitRoom(ctx context.Context, m *maintenance, j *job) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxHeldWait, errFilesHeld)
	defer cancel()
	return s.changed.Await(ctx, func() bool {
		m.replaced = slices.DeleteFunc(m.replaced, func(f *file) bool { return f.deleted.Load() })
		return len(m.replaced) == 0 || s.measureSpace().spares(bytesOf(j.inputs))
	})
}
