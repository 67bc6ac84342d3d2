package backup

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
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
func (s *Service) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.report
	if s.lostKey != nil {
		r.Backups, r.LastBackup, r.LastDrill = brokenBy(s.lostKey, r.Backups), time.Time{}, time.Time{}
	}
	age := func(t time.Time) *float64 {
		if t.IsZero() {
			return nil
		}
		return new(max(0, s.cfg.Now().Sub(t).Seconds()))
	}
	r.BackupAgeSeconds, r.DrillAgeSeconds = age(r.LastBackup), age(r.LastDrill)
	if r.ArchiveLagSeconds = age(r.ArchivedTo); r.ArchiveLagSeconds == nil {
		r.ArchiveLagSeconds = age(s.archivingSince)
	}
	r.Failure = strings.Join(slices.Sorted(maps.Values(s.failed)), "; ")
	return r
}

func brokenBy(d *repo.Damage, all repo.Backups) (broken repo.Backups) {
	for _, b := range all {
		marked := *b
		marked.Broken = d
		broken = append(broken, &marked)
	}
	return broken
}

// noteOutcome keeps the failure of some work for the report, and logs it if it is news.
func (s *Service) noteOutcome(work string, err error) {
	failure := ""
	if err != nil {
		failure = "could not " + work + ": " + err.Error()
	}
	if s.setFailure(work, failure) {
		s.cfg.Logger.Error("could not "+work+"; will retry", "error", err)
	}
}

// noteFinding is noteOutcome for something that is wrong with the repository, or nothing if it is empty.
func (s *Service) noteFinding(kind, finding string) {
	if s.setFailure(kind, finding) {
		s.cfg.Logger.Error("the backups need attention", "finding", finding)
	}
}

// NoteFailedJob has the report show why a job has failed, or nothing if that is empty.
func (s *Service) NoteFailedJob(failure string) { s.setFailure(JobRecord, failure) }

func (s *Service) setFailure(kind, failure string) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, known := s.failed[kind]
	if failure == "" {
		delete(s.failed, kind)
		return false
	}
	s.failed[kind] = failure
	return !known
}
