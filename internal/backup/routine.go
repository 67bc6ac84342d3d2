package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/panics"
)

const (
	scheduleInterval = time.Minute
	// failureRest is the wait after a task has failed, since it may have cost much.
	failureRest = 10 * time.Minute
	// archiveCheckInterval is longer than that of the schedule, since an archive has many pieces to list.
	archiveCheckInterval = 10 * time.Minute
)

// duties is what a node has been told to do by itself.
type duties struct {
	Schedule bool `json:"schedule"`
	Archive  bool `json:"archive"`
}

func archives(d duties) bool { return d.Archive }

// leader returns the first live node with a duty, or zero. So all nodes may have the same flags.
func (s *Service) leader(ctx context.Context, has func(duties) bool) ring.NodeID {
	for _, node := range s.liveNodes(ctx, s.cfg.Cluster.State()) {
		if d, err := ask[duties](ctx, s.Do, Request{Op: opDuties, Node: node}); err == nil && has(d) {
			return node
		}
	}
	return 0
}

// leads reports whether a duty falls to this node. Should two think so, work is only done twice.
func (s *Service) leads(ctx context.Context, has func(duties) bool) bool {
	return s.leader(ctx, has) == s.cfg.Cluster.Self()
}

// A routine watches the repository and follows the schedule. What has been done it learns from the repository.
type routine struct {
	*Service
	repository *repo.Repository
	backups    repo.Backups // the cluster's whole ones
	notes      repo.Notes
	newest     *repo.Backup // that has ever been seen
	pruned     time.Time
	bridge     bool // the archive has a gap that no backup has followed yet

	resting       <-chan time.Time // not nil from a task's failure until the next try
	archiveIsGood <-chan time.Time // not nil from a good check of the archive until the next
}

func (s *Service) keepSchedule(ctx context.Context) {
	for r := (&routine{Service: s}); ctx.Err() == nil; {
		r.round(ctx)
		select {
		case <-ctx.Done():
		case <-s.reopened:
		case <-s.wanted:
			r.bridge, r.resting = true, nil
		case <-r.resting:
			r.resting = nil
		case <-r.archiveIsGood:
			r.archiveIsGood = nil
		case <-time.After(scheduleInterval):
		}
	}
}

func (r *routine) round(ctx context.Context) {
	repository, err := r.Repository(ctx)
	if err != nil {
		return // Repository has reported it
	}
	if repository != r.repository {
		r.repository, r.resting, r.archiveIsGood = repository, nil, nil
	}
	err = r.refresh(ctx)
	if err == nil {
		err = r.checkArchive(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	r.noteOutcome("list the backup repository", err)
	if err != nil || r.resting != nil {
		return
	}
	err = panics.Survive(r.cfg.Logger, func() error { return r.runTasks(ctx) })
	if ctx.Err() != nil {
		return
	}
	r.noteOutcome("keep the backup schedule", err)
	if err != nil && !errors.Is(err, errMoving) {
		r.resting = time.After(failureRest)
	}
}

// checkArchive looks for missing pieces, on the node that archives.
func (r *routine) checkArchive(ctx context.Context) error {
	if r.archiveIsGood != nil {
		return nil
	}
	var err error
	if r.leads(ctx, archives) {
		err = r.findGap(ctx)
	}
	if gap, ok := errors.AsType[*repo.Gap](err); ok {
		r.noteFinding("archive", gap.Error())
		if newest := r.backups.Newest(); newest != nil && newest.Time.Before(gap.To) && gap.To.Before(r.cfg.Now()) {
			r.bridge = true
		}
		return nil
	} else if err != nil {
		return err
	}
	r.noteFinding("archive", "")
	r.archiveIsGood = time.After(archiveCheckInterval)
	return nil
}

func (r *routine) findGap(ctx context.Context) error {
	audit, err := newAudit(ctx, r.repository, r.backups)
	if err != nil {
		return err
	}
	return r.repository.CheckLogs(ctx, r.source(), audit.of(r.source()))
}

func (r *routine) runTasks(ctx context.Context) (err error) {
	var schedule Schedule
	if r.leads(ctx, func(d duties) bool { return d.Schedule }) {
		schedule = r.cfg.Schedule
	}
	now := r.cfg.Now()
	kind := schedule.dueBackup(r.backups, now)
	if r.bridge || len(r.backups) == 0 && r.leads(ctx, archives) {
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
	unlocked := ""
	if r.cfg.Retention != 0 && b.LockedUntil.IsZero() {
		unlocked = fmt.Sprintf("backup %s: %s", b.ID, b.Warning)
	}
	r.noteFinding("retention", unlocked)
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

// maxDatedAhead is how far ahead of this node's time a backup or a drill may be dated.
const maxDatedAhead = 5 * time.Minute

func (r *routine) refresh(ctx context.Context) error {
	checkedAt := r.cfg.Now()
	all, notes, err := r.repository.Survey(ctx)
	if err != nil {
		return err
	}
	// What a wrong clock has dated ahead must not pass for fresh, or the schedule would wait for it.
	horizon := r.cfg.Now().Add(maxDatedAhead)
	r.backups = all.Of(r.source()).Whole().Where(func(b *repo.Backup) bool { return b.Time.Before(horizon) })
	r.notes = slices.DeleteFunc(notes.Of(r.source()), func(n *repo.Note) bool { return n.Time.After(horizon) })
	if r.pruned.After(horizon) {
		r.pruned = time.Time{}
	}
	r.noteFinding("backups", r.inspect(all.Of(r.source())))
	r.noteFinding(taskDrill, cmp.Or(r.notes.Last(repo.Drill), new(repo.Note)).Failure)
	r.noteFinding("verify", cmp.Or(notes.Last(repo.Verification), new(repo.Note)).Failure)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lostFrom != r.repository {
		r.lostKey, r.lostFrom = nil, nil
	}
	r.report.CheckedAt, r.report.Backups = checkedAt, all
	r.report.LastBackup = cmp.Or(r.backups.Newest(), new(repo.Backup)).Time
	r.report.LastDrill = cmp.Or(r.notes.LastGood(repo.Drill), new(repo.Note)).Time
	return nil
}

// inspect says what is wrong with the cluster's backups that does not show as a broken one.
func (r *routine) inspect(own repo.Backups) string {
	newest := own.Newest()
	// No prune removes the newest backup.
	if r.newest != nil && (newest == nil || newest.Time.Before(r.newest.Time)) {
		return fmt.Sprintf("backup %s of %s, the newest, is gone from the repository", r.newest.ID, formatTime(r.newest.Time))
	}
	if drill := r.notes.LastGood(repo.Drill); drill != nil && newest == nil {
		return fmt.Sprintf("the backup that was drilled at %s is gone from the repository, with all others", formatTime(drill.Time))
	}
	r.newest = newest
	if newest != nil && newest.Time.Sub(r.cfg.Now()) > maxDatedAhead {
		return fmt.Sprintf("backup %s is dated %s by a wrong clock, and passes for the newest until then: name the backup when you restore",
			newest.ID, formatTime(newest.Time))
	}
	if overwritten := own.Overwritten(); len(overwritten) > 0 {
		return fmt.Sprintf("%d of %d backups are overwritten or deleted; %s", len(overwritten), len(own), repo.OverwriteAdvice)
	}
	return ""
}
