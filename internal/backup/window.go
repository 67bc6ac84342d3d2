package backup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// roundTimeout is how long [Service.ArchiveNow] waits, and roundPoll how often it looks.
	roundTimeout = 5 * time.Second
	roundPoll    = 5 * time.Millisecond
)

// Archives reports whether the node has been told to archive the commit logs. A nil Service has not.
func (s *Service) Archives() bool { return s != nil && s.cfg.Archive > 0 }

// Now returns the time by which backups and the archive go.
func (s *Service) Now() time.Time { return s.cfg.Now() }

// ArchiveDays returns how many daily backups the node's schedule keeps the archive for, or zero if it never prunes.
func (s *Service) ArchiveDays() int {
	if slices.ContainsFunc(s.cfg.Schedule, func(e entry) bool { return e.task == taskPrune }) {
		return repo.DefaultPolicy.Daily
	}
	return 0
}

// ArchiveNow archives every write that has been acknowledged, and returns the time of that round.
// It belongs to feature level 3.
func (s *Service) ArchiveNow(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	node := s.leader(ctx, archives)
	if node == 0 {
		return time.Time{}, errors.New("no live node archives the commit log")
	}
	return ask[time.Time](ctx, s.Do, Request{Op: opArchive, Node: node})
}

// awaitRound has this node's archiver mark a moment after the present one.
func (s *Service) awaitRound(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, roundTimeout, errors.New("the commit log was not archived in time"))
	defer cancel()
	asked := s.cfg.Now()
	s.roundWanted.Raise()
	for {
		if reached := s.Report().ArchivedTo; !reached.Before(asked) {
			return reached, nil
		}
		if err := wait.Sleep(ctx, roundPoll); err != nil {
			return time.Time{}, err
		}
	}
}

// A Window is the last stretch of time in which a backup and the archive reach every moment.
type Window struct {
	// Backups are those from which the archive leads on to Latest. If there are none, the window is empty.
	Backups repo.Backups
	Latest  time.Time
}

// Earliest returns the start of a window that is not empty.
func (w *Window) Earliest() time.Time { return w.Backups[0].Time }

// Base returns the backup from which a time in the window is restored.
func (w *Window) Base(at time.Time) *repo.Backup {
	return w.Backups.Where(func(b *repo.Backup) bool { return !b.Time.After(at) }).Newest()
}

// Window looks at what the repository holds of this cluster. Like a listing, it finds
// objects that are missing, but not changed bytes.
func (s *Service) Window(ctx context.Context) (*Window, error) {
	r, err := s.Repository(ctx)
	if err != nil {
		return nil, err
	}
	all, _, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	logs, err := r.Logs(ctx, s.source(), time.Time{})
	if err != nil || len(logs) == 0 {
		return new(Window), err
	}
	logs = repo.AfterGaps(logs)
	end, err := lastMark(ctx, r, logs, func(m *mark) bool { return !m.Partial })
	if err != nil {
		return nil, err
	}
	w := &Window{Latest: end.Time}
	w.Backups = all.Of(s.source()).Whole().Where(func(b *repo.Backup) bool {
		joinsUp := logs[0].First() || b.Time.After(logs[0].Time())
		return joinsUp && b.Time.After(end.Gap) && !b.Time.After(end.Time)
	})
	return w, nil
}
