package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/archive"
	"github.com/anillodb/anillo/internal/backup/repo"
)

// refresh lists the repository, and reports what it finds.
func (r *Runner) refresh(ctx context.Context) error {
	checkedAt := r.cfg.Now()
	all, notes, err := r.repository.Survey(ctx)
	if err != nil {
		return err
	}
	// What a wrong clock has dated ahead must not pass for fresh, or the schedule would wait for it.
	horizon := r.cfg.Now().Add(maxDatedAhead)
	r.backups = all.Of(r.cfg.Source()).Whole().Where(func(b *repo.Backup) bool { return b.Time.Before(horizon) })
	r.notes = slices.DeleteFunc(notes.Of(r.cfg.Source()), func(n *repo.Note) bool { return n.Time.After(horizon) })
	if r.pruned.After(horizon) {
		r.pruned = time.Time{}
	}
	r.cfg.Reporter.NoteFinding("backups", r.inspect(all.Of(r.cfg.Source())))
	r.cfg.Reporter.NoteFinding(taskDrill, cmp.Or(r.notes.Last(repo.Drill), new(repo.Note)).Failure)
	r.cfg.Reporter.NoteFinding("verify", cmp.Or(notes.Last(repo.Verification), new(repo.Note)).Failure)
	r.cfg.Reporter.NoteListing(Listing{
		Repository: r.repository,
		Time:       checkedAt,
		Backups:    all,
		LastBackup: cmp.Or(r.backups.Newest(), new(repo.Backup)).Time,
		LastDrill:  cmp.Or(r.notes.LastGood(repo.Drill), new(repo.Note)).Time,
	})
	return nil
}

// inspect says what is wrong with the cluster's backups that does not show as a broken one.
func (r *Runner) inspect(own repo.Backups) string {
	newest := own.Newest()
	// No prune removes the newest backup.
	if r.newest != nil && (newest == nil || newest.Time.Before(r.newest.Time)) {
		return fmt.Sprintf("backup %s of %s, the newest, is gone from the repository", r.newest.ID, backup.FormatTime(r.newest.Time))
	}
	if drill := r.notes.LastGood(repo.Drill); drill != nil && newest == nil {
		return fmt.Sprintf("the backup that was drilled at %s is gone from the repository, with all others", backup.FormatTime(drill.Time))
	}
	r.newest = newest
	if newest != nil && newest.Time.Sub(r.cfg.Now()) > maxDatedAhead {
		return fmt.Sprintf("backup %s is dated %s by a wrong clock, and passes for the newest until then: name the backup when you restore",
			newest.ID, backup.FormatTime(newest.Time))
	}
	if overwritten := own.Overwritten(); len(overwritten) > 0 {
		return fmt.Sprintf("%d of %d backups are overwritten or deleted; %s", len(overwritten), len(own), repo.OverwriteAdvice)
	}
	return ""
}

// checkArchive looks for missing pieces, on the node that archives.
func (r *Runner) checkArchive(ctx context.Context) error {
	if r.recheckArchive != nil {
		return nil
	}
	var err error
	if r.cfg.LeadsArchive(ctx) {
		err = archive.CheckGaps(ctx, r.repository, r.cfg.Source(), r.backups)
	}
	if gap, ok := errors.AsType[*repo.Gap](err); ok {
		r.cfg.Reporter.NoteFinding("archive", gap.Error())
		newest := r.backups.Newest()
		if newest != nil && newest.Time.Before(gap.To) && gap.To.Before(r.cfg.Now()) {
			r.unbridged = true
		}
		return nil
	}
	if err != nil {
		return err
	}
	r.cfg.Reporter.NoteFinding("archive", "")
	r.recheckArchive = time.After(archiveCheckInterval)
	return nil
}
