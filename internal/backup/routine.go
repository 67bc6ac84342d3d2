package backup

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
)

const (
	scheduleInterval = time.Minute
	// failureRest is the wait after a task has failed, since it may have cost much.
	failureRest = 10 * time.Minute
)

// A Report is what a node knows of its cluster's backups.
type Report struct {
	// Repository is empty on a node that has none. Then so is the rest.
	Repository string       `json:"repository"`
	Backups    repo.Backups `json:"backups"`
	// LastBackup and LastDrill are the times of the last good ones, or zero.
	LastBackup       time.Time `json:"last_backup,omitzero"`
	LastDrill        time.Time `json:"last_drill,omitzero"`
	BackupAgeSeconds *float64  `json:"backup_age_seconds"`
	DrillAgeSeconds  *float64  `json:"drill_age_seconds"`
	// ArchivedTo is how far the commit logs are archived, on the node that does that.
	ArchivedTo time.Time `json:"archived_to,omitzero"`
	// Failure says what went wrong when it was last tried.
	Failure string `json:"failure,omitzero"`
}

// Report returns what the node saw in its repository within the last minute. It does no I/O.
func (s *Service) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.report
	age := func(t time.Time) *float64 {
		if t.IsZero() {
			return nil
		}
		return new(s.cfg.Now().Sub(t).Seconds())
	}
	r.BackupAgeSeconds, r.DrillAgeSeconds = age(r.LastBackup), age(r.LastDrill)
	r.Failure = strings.Join(slices.Sorted(maps.Values(s.failed)), "; ")
	return r
}

// noteOutcome keeps the failure of some work for the report, and logs it if it is news.
func (s *Service) noteOutcome(work string, err error) {
	s.mu.Lock()
	_, known := s.failed[work]
	if delete(s.failed, work); err != nil {
		s.failed[work] = "could not " + work + ": " + err.Error()
	}
	s.mu.Unlock()
	if err != nil && !known {
		s.cfg.Logger.Error("could not "+work+"; will retry", "error", err)
	}
}

// duties is what a node has been told to do by itself.
type duties struct {
	Schedule bool `json:"schedule"`
	Archive  bool `json:"archive"`
}

// leads reports whether this node is the first live one with a duty, so that all
// nodes may have the same flags. Should two think so, work is only done twice.
func (s *Service) leads(ctx context.Context, has func(duties) bool) bool {
	for _, node := range s.liveNodes(ctx, s.cfg.Cluster.State()) {
		if d, err := ask[duties](ctx, s.Do, Request{Op: opDuties, Node: node}); err == nil && has(d) {
			return node == s.cfg.Cluster.Self()
		}
	}
	return false
}

// A routine follows the schedule. What has been done it learns from the repository.
type routine struct {
	*Service
	repository *repo.Repository
	backups    repo.Backups // the cluster's whole ones
	notes      repo.Notes
	pruned     time.Time
	bridge     bool // the archive has a gap that no backup has followed yet
}

func (s *Service) keepSchedule(ctx context.Context) {
	for r := (&routine{Service: s}); ; {
		err := r.round(ctx)
		if ctx.Err() != nil {
			return
		}
		rest := scheduleInterval
		if s.noteOutcome("keep the backup schedule", err); err != nil && r.repository != nil && !errors.Is(err, errMoving) {
			rest = failureRest
		}
		select {
		case <-ctx.Done():
		case <-s.wanted:
			r.bridge = true
		case <-time.After(rest):
		}
	}
}

func (r *routine) round(ctx context.Context) (err error) {
	if r.repository, err = r.Repository(ctx); err != nil {
		return err
	}
	if err := r.refresh(ctx); err != nil {
		return err
	}
	var schedule Schedule
	if r.leads(ctx, func(d duties) bool { return d.Schedule }) {
		schedule = r.cfg.Schedule
	}
	now := r.cfg.Now()
	kind := schedule.dueBackup(r.backups, now)
	if r.bridge || len(r.backups) == 0 && r.leads(ctx, func(d duties) bool { return d.Archive }) {
		kind = cmp.Or(kind, repo.Incremental) // an archive is of use only after a backup
	}
	// One task's failure stops no other: a prune may be what makes room for the next backup.
	if kind != "" {
		err = r.backUp(ctx, kind)
	}
	if last := cmp.Or(r.notes.Last(repo.Drill), new(repo.Note)); len(r.backups) > 0 && schedule.due(taskDrill, last.Time, now) {
		err = errors.Join(err, r.drill(ctx))
	}
	if schedule.due(taskPrune, r.pruned, now) {
		err = errors.Join(err, r.prune(ctx, now))
	}
	return err
}

func (r *routine) prune(ctx context.Context, now time.Time) error {
	if _, err := r.repository.Prune(ctx, repo.DefaultPolicy, false); err != nil {
		return err
	}
	r.pruned = now
	return r.refresh(ctx)
}

func (r *routine) backUp(ctx context.Context, kind repo.Kind) error {
	b, err := Take(ctx, r.Do, r.repository, kind)
	if err != nil {
		return err
	}
	r.bridge = false
	r.cfg.Logger.Info("took a backup", "id", b.ID, "kind", b.Kind, "stored_bytes", b.Stored)
	if b.Warning != "" {
		r.cfg.Logger.Warn(b.Warning, "id", b.ID)
	}
	return r.refresh(ctx)
}

func (r *routine) drill(ctx context.Context) error {
	report, err := r.repository.Drill(ctx, r.backups.Newest(), func(ctx context.Context, b *repo.Reader) (repo.Rows, error) {
		return Rehearse(ctx, b, r.cfg.Door, r.Scratch())
	})
	if report != nil {
		r.cfg.Logger.Info("a backup passed its drill", "id", report.Backup.ID, "seconds", report.Seconds)
	}
	return errors.Join(err, r.refresh(ctx))
}

func (r *routine) refresh(ctx context.Context) error {
	all, notes, err := r.repository.Survey(ctx)
	if err != nil {
		return err
	}
	r.backups, r.notes = all.Of(r.source()).Whole(), notes.Of(r.source())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Backups = all
	r.report.LastBackup = cmp.Or(r.backups.Newest(), new(repo.Backup)).Time
	r.report.LastDrill = cmp.Or(r.notes.LastGood(repo.Drill), new(repo.Note)).Time
	if delete(r.failed, taskDrill); r.notes.Last(repo.Drill) != r.notes.LastGood(repo.Drill) {
		r.failed[taskDrill] = r.notes.Last(repo.Drill).Failure
	}
	return nil
}
