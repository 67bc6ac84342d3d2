package node

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/backup/schedule"
)

// A Report is what a node knows of its cluster's backups.
type Report struct {
	// Repository is empty on a node that has none. Then so is the rest.
	Repository string `json:"repository"`
	// CheckedAt is when the node last found the repository's key and listed its backups, or zero.
	CheckedAt time.Time    `json:"checked_at,omitzero"`
	Backups   repo.Backups `json:"backups"`
	// LastBackup and LastDrill are the times of the last good ones, or zero.
	LastBackup       time.Time `json:"last_backup,omitzero"`
	LastDrill        time.Time `json:"last_drill,omitzero"`
	BackupAgeSeconds *float64  `json:"backup_age_seconds"`
	DrillAgeSeconds  *float64  `json:"drill_age_seconds"`
	// ArchivedTo is how far the commit logs are archived, on the node that does that. Until
	// it knows, ArchiveLagSeconds counts from when it took the work up.
	ArchivedTo        time.Time `json:"archived_to,omitzero"`
	ArchiveLagSeconds *float64  `json:"archive_lag_seconds"`
	// Failure says what went wrong when it was last tried.
	Failure string `json:"failure,omitzero"`
}

// Report returns what the node last saw in its repository. It does no I/O.
func (s *Service) Report() Report { return s.reporter.current() }

// NoteFailedJob has the report show why a job has failed, or nothing if that is empty.
func (s *Service) NoteFailedJob(failure string) { s.reporter.setFailure(backup.JobRecord, failure) }

// A reporter gathers a Report from the node's workers. It is their schedule.Reporter.
type reporter struct {
	now    func() time.Time
	logger *slog.Logger

	mu     sync.Mutex
	report Report
	// lostKey is set from when the key is missed in lostFrom until another is listed.
	lostKey  *repo.Damage
	lostFrom *repo.Repository
	// archivingSince is zero unless this node is the one that archives.
	archivingSince time.Time
	failed         map[string]string // why each kind of work failed when it was last tried
}

func newReporter(cfg Config) *reporter {
	r := &reporter{now: cfg.Now, logger: cfg.Logger, failed: map[string]string{}}
	if cfg.Bucket != nil {
		r.report.Repository = cfg.Bucket.String()
	}
	return r
}

func (r *reporter) current() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report
	if r.lostKey != nil {
		report.Backups = brokenBy(r.lostKey, report.Backups)
		report.LastBackup = time.Time{}
		report.LastDrill = time.Time{}
	}
	report.BackupAgeSeconds = r.age(report.LastBackup)
	report.DrillAgeSeconds = r.age(report.LastDrill)
	report.ArchiveLagSeconds = cmp.Or(r.age(report.ArchivedTo), r.age(r.archivingSince))
	report.Failure = strings.Join(slices.Sorted(maps.Values(r.failed)), "; ")
	return report
}

// age returns the seconds since a time, or nil if that is zero.
func (r *reporter) age(t time.Time) *float64 {
	if t.IsZero() {
		return nil
	}
	return new(max(0, r.now().Sub(t).Seconds()))
}

func brokenBy(d *repo.Damage, all repo.Backups) (broken repo.Backups) {
	for _, b := range all {
		marked := *b
		marked.Broken = d
		broken = append(broken, &marked)
	}
	return broken
}

// NoteOutcome keeps the failure of some work, and logs it if it is news.
func (r *reporter) NoteOutcome(work string, err error) {
	failure := ""
	if err != nil {
		failure = "could not " + work + ": " + err.Error()
	}
	if r.setFailure(work, failure) {
		r.logger.Error("could not "+work+"; will retry", "error", err)
	}
}

// NoteFinding keeps something that is wrong with the repository, and logs it if it is news.
func (r *reporter) NoteFinding(kind, finding string) {
	if r.setFailure(kind, finding) {
		r.logger.Error("the backups need attention", "finding", finding)
	}
}

func (r *reporter) setFailure(kind, failure string) (news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if failure == "" {
		delete(r.failed, kind)
		return false
	}
	_, known := r.failed[kind]
	r.failed[kind] = failure
	return !known
}

// NoteListing keeps what the repository holds.
func (r *reporter) NoteListing(l schedule.Listing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lostFrom != l.Repository {
		r.lostKey = nil
		r.lostFrom = nil
	}
	r.report.CheckedAt = l.Time
	r.report.Backups = l.Backups
	r.report.LastBackup = l.LastBackup
	r.report.LastDrill = l.LastDrill
}

func (r *reporter) noteLostKey(lost *repo.Damage, from *repo.Repository) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lostKey = lost
	r.lostFrom = from
}

// noteArchiving takes whether this node is the one that archives.
func (r *reporter) noteArchiving(leads bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !leads {
		r.archivingSince = time.Time{}
		r.report.ArchivedTo = time.Time{}
	} else if r.archivingSince.IsZero() {
		r.archivingSince = r.now()
	}
}

func (r *reporter) noteArchivedTo(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.ArchivedTo = t
}
