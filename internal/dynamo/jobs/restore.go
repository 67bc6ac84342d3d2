package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/row"
)

// A Restore is the part of a job that fills a new table. An export has one too, which says what it reads.
type Restore struct {
	// Backup is the id in the repository of a backup that has the table Source.
	Backup string      `json:"backup"`
	Source row.TableID `json:"source"`
	// To, unless zero, is the time to which the archive is replayed. It has the whole table from Since on.
	To    time.Time `json:"to,omitzero"`
	Since time.Time `json:"since,omitzero"`
}

// errRepeated says that the table is there, from an earlier try of the same request.
var errRepeated = errors.New("the restore has been done")

// StartRestore creates a table for a role from a definition with an Origin, and starts to fill it.
// It waits a little for one of few bytes, and returns the definition as it was stored.
func (r *Runner) StartRestore(ctx context.Context, role string, t *catalog.Table, from *Restore, bytes int64) (*catalog.Table, error) {
	j := &Job{ID: t.Origin.Job, Table: t.Name, Restore: from}
	err := r.submit(ctx, j, func(s *metadata.State) (none metadata.Change, err error) {
		switch existing := catalog.TableIn(s.Schema, catalog.Keyspace, t.Name); {
		case existing == nil:
			t.Renew()
			return r.Catalog.Replace(s, role, t.Name, t)
		case existing.Origin != nil && existing.Origin.Job == j.ID:
			return none, errRepeated
		case existing.Restoring():
			return none, fault.New(fault.TableInUse, "Table: %s is already being restored", t.Name)
		}
		return none, fault.New(fault.TableAlreadyExists, "Table already exists: %s", t.Name)
	})
	if err != nil && !errors.Is(err, errRepeated) {
		return nil, err
	}
	if stored := r.Catalog.Table(t.Name); stored != nil && stored.Origin != nil && stored.Origin.Job == j.ID {
		t = stored
	}
	if bytes > smallBytes {
		return t, j.Err()
	}
	return t, r.await(ctx, j.ID)
}

// target returns a copy of the definition of the job's table, or nil if that is gone.
func (a *attempt) target(s *metadata.State) *catalog.Table {
	if t := catalog.TableIn(s.Schema, catalog.Keyspace, a.job.Table); t.Restoring() && t.Origin.Job == a.job.ID {
		return t
	}
	return nil
}

var errNoTarget = permanentf("its table has been dropped")

func (a *attempt) restore(ctx context.Context) error {
	if err := a.filling.Acquire(ctx); err != nil {
		return err
	}
	defer a.filling.Release()
	t := a.target(a.Cluster.State())
	if t == nil {
		return errNoTarget
	}
	from := a.job.Restore
	p, err := a.point(ctx, from)
	if err != nil {
		return err
	}
	a.restored = p.DoorTime()
	return a.Backups.Fill(ctx, p, store.ItemsOf(p.State.Schema, from.Source, t))
}

// point returns the moment of a table that a restore or an export reads.
func (a *attempt) point(ctx context.Context, from *Restore) (*restore.Point, error) {
	r, err := a.Backups.Repository(ctx)
	if err != nil {
		return nil, err
	}
	all, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	b := all.Find(from.Backup)
	if b == nil {
		return nil, permanentf("backup %s is no longer in the repository", from.Backup)
	}
	reader, err := r.Read(ctx, b)
	if err != nil {
		return nil, err
	}
	p, err := restore.At(reader)
	if err == nil && !from.To.IsZero() {
		err = p.Advance(ctx, r, from.To)
	}
	if err != nil {
		return nil, err
	}
	if at := p.DoorTime(); p.State.Schema.Stored(from.Source) == nil || at.Before(from.Since) {
		return nil, permanentf("the archive does not have the whole table at %s: choose a later time", at.UTC().Format(time.RFC3339Nano))
	}
	if p.Warning != "" {
		a.Logger.Warn(p.Warning, "table", a.job.Table)
	}
	return p, nil
}

// openTable returns the change that lets requests at the table which the attempt has filled.
func (a *attempt) openTable(s *metadata.State) (metadata.Change, error) {
	t := a.target(s)
	if t == nil {
		return metadata.Change{}, errNoTarget
	}
	origin := *t.Origin
	origin.InProgress = false
	if !origin.Imported {
		origin.Time = a.restored
	}
	t.Origin = &origin
	return a.Catalog.Replace(s, "", t.Name, t)
}
