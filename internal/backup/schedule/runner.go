package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
)

const (
	// pollInterval is how often the repository is listed, and the schedule looked at.
	pollInterval = time.Minute
	// failureDelay is the wait after a task has failed, since it may have cost much.
	failureDelay = 10 * time.Minute
	// archiveCheckInterval is longer than pollInterval, since an archive has many pieces to list.
	archiveCheckInterval = 10 * time.Minute
	// maxDatedAhead is how far ahead of this node's time a backup or a drill may be dated.
	maxDatedAhead = 5 * time.Minute
)

// Config is what a Runner needs of its node.
type Config struct {
	Schedule Schedule
	// AllReplicas has backups store every replica's files.
	AllReplicas bool
	// Locked says that backups are meant to be under Object Lock.
	Locked bool

	// Source returns the cluster's name in a repository.
	Source func() string
	// Repository opens the node's repository, and reports its own failures.
	Repository func(context.Context) (*repo.Repository, error)
	// Call reaches the node's service.
	Call backup.Caller
	// Rehearse is the drill of one backup.
	Rehearse func(context.Context, *repo.Reader) (repo.Rows, error)
	// LeadsSchedule and LeadsArchive report whether the cluster's schedule, and its archiving, fall to this node.
	LeadsSchedule, LeadsArchive func(context.Context) bool
	Reporter                    Reporter

	Now    func() time.Time
	Logger *slog.Logger
}

// A Reporter keeps what a Runner finds, for operators to see.
type Reporter interface {
	// NoteOutcome takes the latest result of some work, which is named by a verb.
	NoteOutcome(work string, err error)
	// NoteFinding takes what is wrong with one aspect of the repository, or "".
	NoteFinding(kind, finding string)
	// NoteListing takes what the repository was seen to hold.
	NoteListing(Listing)
}

// A Listing is what a repository held at one time.
type Listing struct {
	Repository *repo.Repository
	Time       time.Time
	Backups    repo.Backups // of all clusters
	// LastBackup and LastDrill are the times of this cluster's last good ones, or zero.
	LastBackup, LastDrill time.Time
}

// A Runner watches a repository and follows a schedule.
type Runner struct {
	cfg     Config
	recheck inline.Signal
	gapSeen inline.Signal

	// These belong to Run.
	repository *repo.Repository
	backups    repo.Backups // the cluster's whole ones
	notes      repo.Notes
	newest     *repo.Backup // that has ever been seen
	pruned     time.Time
	unbridged  bool // the archive has a gap that no backup has followed yet

	retryTasks     <-chan time.Time // not nil from a task's failure until the next try
	recheckArchive <-chan time.Time // not nil from a good check of the archive until the next
}

// NewRunner returns a runner that does nothing until Run is called.
func NewRunner(cfg Config) *Runner {
	return &Runner{cfg: cfg, recheck: inline.NewSignal(), gapSeen: inline.NewSignal()}
}

// Recheck has the repository listed again at once.
func (r *Runner) Recheck() { r.recheck.Wake() }

// BridgeGap asks for a backup from which the archive can go on.
func (r *Runner) BridgeGap() { r.gapSeen.Wake() }

// Run returns when ctx ends.
func (r *Runner) Run(ctx context.Context) {
	for ctx.Err() == nil {
		r.round(ctx)
		select {
		case <-ctx.Done():
		case <-r.recheck:
		case <-r.gapSeen:
			r.unbridged = true
			r.retryTasks = nil
		case <-r.retryTasks:
			r.retryTasks = nil
		case <-r.recheckArchive:
			r.recheckArchive = nil
		case <-time.After(pollInterval):
		}
	}
}

func (r *Runner) round(ctx context.Context) {
	repository, err := r.cfg.Repository(ctx)
	if err != nil {
		return // Repository has reported it
	}
	if repository != r.repository {
		r.repository = repository
		r.retryTasks = nil
		r.recheckArchive = nil
	}
	err = r.refresh(ctx)
	if err == nil {
		err = r.checkArchive(ctx)
	}
	if ctx.Err() != nil {
		return
	}
	r.cfg.Reporter.NoteOutcome("list the backup repository", err)
	if err != nil || r.retryTasks != nil {
		return
	}
	err = panics.Survive(r.cfg.Logger, func() error { return r.runTasks(ctx) })
	if ctx.Err() != nil {
		return
	}
	r.cfg.Reporter.NoteOutcome("keep the backup schedule", err)
	if err != nil && !errors.Is(err, backup.ErrMoving) {
		r.retryTasks = time.After(failureDelay)
	}
}

func (r *Runner) runTasks(ctx context.Context) (err error) {
	var schedule Schedule
	if r.cfg.LeadsSchedule(ctx) {
		schedule = r.cfg.Schedule
	}
	now := r.cfg.Now()
	kind := schedule.dueBackup(r.backups, now)
	if r.unbridged || len(r.backups) == 0 && r.cfg.LeadsArchive(ctx) {
		kind = cmp.Or(kind, repo.Incremental) // an archive is of use only after a backup
	}
	// A failure stops no later task: a prune may be what makes room for the next backup.
	if kind != "" {
		err = r.backUp(ctx, kind)
	}
	lastDrill := cmp.Or(r.notes.Last(repo.Drill), new(repo.Note))
	if len(r.backups) > 0 && schedule.due(taskDrill, lastDrill.Time, now) {
		err = errors.Join(err, r.drill(ctx))
	}
	if schedule.due(taskPrune, r.pruned, now) {
		err = errors.Join(err, r.prune(ctx, now))
	}
	return err
}

func (r *Runner) prune(ctx context.Context, now time.Time) error {
	if _, err := r.repository.Prune(ctx, repo.DefaultPolicy, false); err != nil {
		return err
	}
	r.pruned = now
	return r.refresh(ctx)
}

func (r *Runner) backUp(ctx context.Context, kind repo.Kind) error {
	b, err := backup.Take(ctx, r.cfg.Call, r.repository, backup.Options{Kind: kind, AllReplicas: r.cfg.AllReplicas})
	if err != nil {
		return err
	}
	r.unbridged = false
	r.cfg.Logger.Info("took a backup", "id", b.ID, "kind", b.Kind, "stored_bytes", b.Stored)
	if b.Warning != "" {
		r.cfg.Logger.Warn(b.Warning, "id", b.ID)
	}
	unlocked := ""
	if r.cfg.Locked && b.LockedUntil.IsZero() {
		unlocked = fmt.Sprintf("backup %s: %s", b.ID, b.Warning)
	}
	r.cfg.Reporter.NoteFinding("retention", unlocked)
	return r.refresh(ctx)
}

func (r *Runner) drill(ctx context.Context) error {
	report, err := r.repository.Drill(ctx, r.backups.Newest(), r.cfg.Rehearse)
	if report != nil {
		r.cfg.Logger.Info("a backup passed its drill", "id", report.Backup.ID, "seconds", report.Seconds)
	}
	return errors.Join(err, r.refresh(ctx))
}
