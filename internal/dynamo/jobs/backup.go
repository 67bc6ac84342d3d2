package jobs

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// maxDelay is how long after its request a backup may be begun. AWS promises that it has no later write.
	maxDelay = time.Minute
	// pinTimeout bounds the flushes and snapshots.
	pinTimeout = 5 * time.Minute
)

// A Label marks a backup in the repository as one of the API's.
type Label struct {
	Name    string         `json:"name"`
	TableID string         `json:"table_id"`
	Table   *catalog.Table `json:"table"`
	// Request is nil in a backup from below feature level 3.
	Request *Request `json:"request,omitzero"`
}

// A Request is what was known of a backup when it was asked for.
type Request struct {
	Job   string    `json:"job"`
	Time  time.Time `json:"time"`
	Items int64     `json:"items"`
	Bytes int64     `json:"bytes"`
	// StreamView is empty unless the table had a stream.
	StreamView string `json:"stream_view,omitzero"`
}

// A Backup is the part of a job that backs a table up.
type Backup struct {
	Source row.TableID `json:"source"`
	Label  *Label      `json:"label"`
}

// BackUp starts the backup that a label with a Request describes, and returns the label that it will have.
// It waits a little for a small table to be stored, and for the moment of a large one to be fixed.
func (r *Runner) BackUp(ctx context.Context, label *Label) (*Label, error) {
	j := &Job{ID: label.Request.Job, Table: label.Table.Name, Backup: &Backup{Source: label.Table.ID, Label: label}}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	if label.Request.Bytes > smallBytes {
		r.pinning.Store(j.ID, stopWaiting)
		defer r.pinning.Delete(j.ID)
	}
	err := r.submit(ctx, j, func(s *metadata.State) (none metadata.Change, err error) {
		if s.Schema.Stored(j.Backup.Source) == nil {
			return none, catalog.ErrNoTable
		}
		twin := func(other *Job) bool {
			return other.Pending() && other.Backup != nil && other.Table == j.Table && other.Backup.Label.Name == label.Name
		}
		if slices.ContainsFunc(jobsOf(s), twin) {
			return none, fault.New(fault.BackupInUse, "Backup %s of table %s is already being created", label.Name, j.Table)
		}
		return none, nil
	})
	if err != nil {
		return nil, err
	}
	return j.Backup.Label, r.await(waiting, j.ID)
}

// BackUpNow takes a backup without a job, as a cluster must until they are [Runner.Enabled].
func (r *Runner) BackUpNow(ctx context.Context, into *repo.Repository, label *Label) (*repo.Backup, error) {
	m, err := backup.Pin(ctx, r.Backups.Do)
	if err != nil {
		return nil, err
	}
	defer m.Release()
	b := &Backup{Source: label.Table.ID, Label: label}
	return b.store(ctx, m, into, "")
}

func (b *Backup) store(ctx context.Context, m *backup.Moment, into *repo.Repository, id string) (*repo.Backup, error) {
	if m.State.Schema.Stored(b.Source) == nil {
		return nil, permanentf("table %s was deleted or emptied before the backup began", b.Label.Table.Name)
	}
	label, err := json.Marshal(b.Label)
	if err != nil {
		return nil, err
	}
	return m.StoreTables(ctx, into, id, label, b.Source, catalog.LedgerID())
}

// backupID returns the id in the repository of an attempt's backup. That of the first is the job's own.
func (j *Job) backupID(attempt int) string {
	first, _ := strconv.ParseUint(j.ID, 16, 64) // NewID made it
	return fmt.Sprintf("%0*x", 2*idBytes, first^uint64(attempt-1))
}

func (a *attempt) backUp(ctx context.Context) error {
	into, err := a.Backups.Repository(ctx)
	if err != nil {
		return a.unlessLate(err)
	}
	for n := 1; n <= a.job.Attempts; n++ {
		if stored, err := into.Has(ctx, a.job.backupID(n)); stored || err != nil {
			return err
		}
	}
	if a.resumed {
		a.discard(ctx, into, a.job.Attempts-1)
	}
	if err := a.unlessLate(nil); err != nil {
		return err
	}
	m, err := a.pin(ctx)
	if err != nil {
		return a.unlessLate(err)
	}
	defer m.Release()
	if err := a.storing.Acquire(ctx); err != nil {
		return err
	}
	defer a.storing.Release()
	b, err := a.job.Backup.store(ctx, m, into, a.job.backupID(a.job.Attempts))
	if err != nil {
		a.discard(ctx, into, a.job.Attempts)
		return a.unlessLate(err)
	}
	if b.Warning != "" {
		a.Logger.Warn(b.Warning, "id", b.ID)
	}
	return nil
}

// unlessLate returns err, or ends the job if it is too late to fix the backup's moment anew.
func (a *attempt) unlessLate(err error) error {
	var slack time.Duration
	if err != nil {
		slack = a.rest() // the next attempt would no longer know the reason
	}
	switch late := a.Backups.Now().Add(slack).Sub(a.job.Backup.Label.Request.Time) > maxDelay; {
	case !late:
		return err
	case err != nil:
		return permanent{err}
	}
	return permanentf("its node stopped, and a backup that began now would not show the table as it was at the request")
}

func (a *attempt) pin(ctx context.Context) (*backup.Moment, error) {
	ctx, cancel := context.WithTimeout(ctx, pinTimeout)
	defer cancel()
	m, err := backup.Pin(ctx, a.Backups.Do)
	if stopWaiting, ok := a.pinning.Load(a.job.ID); ok && err == nil {
		stopWaiting.(context.CancelFunc)()
	}
	return m, err
}

// discard removes the objects of one of this node's attempts that has ended.
func (a *attempt) discard(ctx context.Context, from *repo.Repository, attempt int) {
	if err := from.Discard(ctx, a.job.backupID(attempt)); err != nil && ctx.Err() == nil {
		a.Logger.Warn("could not remove the remains of "+a.job.String()+"; a prune will", "error", err)
	}
}
