package archive

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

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

// FindWindow returns the window of one cluster. Like a listing, it finds objects that are missing, but not changed bytes.
func FindWindow(ctx context.Context, r *repo.Repository, source string) (*Window, error) {
	all, _, err := r.Survey(ctx)
	if err != nil {
		return nil, err
	}
	logs, err := r.Logs(ctx, source, time.Time{})
	if err != nil || len(logs) == 0 {
		return new(Window), err
	}
	logs = repo.AfterGaps(logs)
	end, err := LastMark(ctx, r, logs, func(m *Mark) bool { return !m.Partial })
	if err != nil {
		return nil, err
	}
	backups := all.Of(source).Whole().Where(func(b *repo.Backup) bool {
		joinsUp := logs[0].First() || b.Time.After(logs[0].Time())
		return joinsUp && b.Time.After(end.Gap) && !b.Time.After(end.Time)
	})
	return &Window{Backups: backups, Latest: end.Time}, nil
}
