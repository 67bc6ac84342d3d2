// Package jobs runs the DynamoDB API's backups and restores in the background.
//
// A job is a record in the cluster's metadata, so every node knows of it and any can take it over.
//
// Invariants:
//   - Each attempt begins with a change of the record, so no two attempts have the same number.
//   - An attempt that has been taken over does no harm: a backup writes under an id of its
//     own, and a restore writes each item at the version that it had.
//   - A restore's table is created, completed or dropped in the same change as its record.
package jobs

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	// maxPending is how many backups, and how many restores, a cluster has under way. It is AWS's limit on restores.
	maxPending = 50
	// A failure is shown for so long, unless there are so many later ones.
	failureLifetime = 24 * time.Hour
	maxFailures     = 50
	// idBytes is that of the ids of a repository's backups.
	idBytes = 6
)

// A Job is a backup or a restore that is under way, or has failed. One that has succeeded is forgotten.
type Job struct {
	ID string `json:"id"`
	// Table is the one that is backed up, or that a restore makes.
	Table   string   `json:"table"`
	Backup  *Backup  `json:"backup,omitzero"`
	Restore *Restore `json:"restore,omitzero"`

	// Node has the job, which has been begun so many times.
	Node     ring.NodeID `json:"node"`
	Attempts int         `json:"attempts,omitzero"`

	Failure string    `json:"failure,omitzero"`
	Failed  time.Time `json:"failed,omitzero"`
}

// NewID returns a job's id. It is the same for the same request, or random if that is empty.
func NewID(request string) string {
	if request == "" {
		request = rand.Text()
	}
	sum := sha256.Sum256([]byte(request))
	return hex.EncodeToString(sum[:idBytes])
}

// Pending reports whether the job is under way. A nil one is not.
func (j *Job) Pending() bool { return j != nil && j.Failure == "" }

// Err returns why the job has failed, or nil.
func (j *Job) Err() error {
	if j == nil || j.Pending() {
		return nil
	}
	return fmt.Errorf("%s failed: %s", j, j.Failure)
}

func (j *Job) String() string {
	if j.Backup != nil {
		return fmt.Sprintf("backup %s of table %s", j.Backup.Label.Name, j.Table)
	}
	return "the restore of table " + j.Table
}

func (j *Job) sameKind(other *Job) bool { return (j.Backup == nil) == (other.Backup == nil) }

// put adds the job's record to a change.
func (j *Job) put(change metadata.Change) (metadata.Change, error) {
	value, err := json.Marshal(j)
	change.Records = append(change.Records, metadata.Record{Kind: backup.JobRecord, Name: j.ID, Value: value})
	return change, err
}

// Jobs is some of a cluster's jobs.
type Jobs []*Job

func jobsOf(s *metadata.State) (all Jobs) {
	for id := range s.Records(backup.JobRecord) {
		all = append(all, jobOf(s, id))
	}
	return all
}

// jobOf returns a copy of a job, or nil. This package wrote the record, and the metadata log checks it.
func jobOf(s *metadata.State, id string) (j *Job) {
	if value := s.Record(backup.JobRecord, id); value != nil {
		if err := json.Unmarshal(value, &j); err != nil {
			panic(fmt.Sprintf("jobs: the record of %s: %v", id, err))
		}
	}
	return j
}

func (all Jobs) where(keep func(*Job) bool) Jobs {
	return slices.DeleteFunc(slices.Clone(all), func(j *Job) bool { return !keep(j) })
}

// failures returns the jobs that have failed, newest first.
func (all Jobs) failures() Jobs {
	failed := all.where(func(j *Job) bool { return !j.Pending() })
	slices.SortFunc(failed, func(a, b *Job) int { return b.Failed.Compare(a.Failed) })
	return failed
}

// remove adds the deletion of the jobs' records to a change.
func (all Jobs) remove(change metadata.Change) metadata.Change {
	for _, j := range all {
		change.Records = append(change.Records, metadata.Record{Kind: backup.JobRecord, Name: j.ID})
	}
	return change
}

func (all Jobs) checkRoom(j *Job) error {
	if len(all.where(func(other *Job) bool { return other.Pending() && other.sameKind(j) })) < maxPending {
		return nil
	}
	return fault.New(fault.LimitExceeded, "Subscriber limit exceeded: Only %d backups and %[1]d restores can be in progress at once", maxPending)
}

// BackingUp reports whether a backup of a table is under way.
func (all Jobs) BackingUp(table string) bool {
	return slices.ContainsFunc(all, func(j *Job) bool { return j.Pending() && j.Backup != nil && j.Table == table })
}

// RestoringFrom reports whether a restore is under way from the repository's backup with an id.
func (all Jobs) RestoringFrom(id string) bool {
	return slices.ContainsFunc(all, func(j *Job) bool { return j.Pending() && j.Restore != nil && j.Restore.Backup == id })
}

// RestoreErr returns why the last restore to a table has failed, or nil.
func (all Jobs) RestoreErr(table string) error {
	for _, j := range all.failures() {
		if j.Restore != nil && j.Table == table {
			return j.Err()
		}
	}
	return nil
}
