package dynamo

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/backup/restore"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

type restoreSummary struct {
	SourceBackupArn, SourceTableArn string
	RestoreDateTime                 float64
	RestoreInProgress               *bool
}

func describeOrigin(o *catalog.Origin) *restoreSummary {
	if o == nil || o.Imported {
		return nil
	}
	return &restoreSummary{o.Backup, arnPrefix + o.Table, epochSeconds(o.Time), new(o.InProgress)}
}

// withFailedRestore adds to the error for a missing table that its restore has failed, if it has.
func (c *call) withFailedRestore(missing error, table string) error {
	if failure := c.jobs.All().RestoreErr(table); failure != nil {
		return fault.New(fault.ResourceNotFound, "%v: %v", missing, failure)
	}
	return missing
}

// startRestore answers as AWS does, that the restore is in progress, even if it is already over.
func (c *call) startRestore(t *catalog.Table, origin catalog.Origin, from *jobs.Restore, bytes int64) (any, error) {
	origin.Job, origin.InProgress = c.jobID(), true
	t.Origin = &origin
	stored, err := c.jobs.StartRestore(c.ctx, c.role, t, from, bytes)
	if err != nil {
		return nil, err
	}
	d := c.describe(stored, statusCreating)
	d.RestoreSummary.RestoreInProgress = new(true)
	return tableReply{d}, nil
}

func (c *call) restoreTableFromBackup(in *struct {
	backupRequest
	restoreTarget
}) (any, error) {
	var v constraints
	in.restoreTarget.constrain(&v)
	in.backupRequest.constrain(&v)
	if err := cmp.Or(v.err(), in.check(), c.mayCreate()); err != nil {
		return nil, err
	}
	r, b, err := c.findBackup(&in.backupRequest, auth.Select)
	if err != nil {
		return nil, err
	}
	if b.job.Pending() {
		return nil, errBackupInUse(b, "created")
	}
	reader, err := r.Read(c.ctx, b.best())
	if err != nil {
		return nil, err
	}
	point, err := restore.At(reader)
	if err != nil {
		return nil, err
	}
	t := catalog.TableIn(point.State.Schema, catalog.Keyspace, b.Table.Name)
	if t == nil {
		return nil, fault.New(fault.TableNotFound, "Table %s was deleted while it was backed up", b.Table.Name)
	}
	if err := c.defineTarget(&in.restoreTarget, t); err != nil {
		return nil, err
	}
	origin := catalog.Origin{Table: b.Table.Name, Backup: b.arn(), Time: point.Time}
	if !c.jobs.Enabled() {
		return c.restoreNow(point, t, &origin)
	}
	return c.startRestore(t, origin, &jobs.Restore{Backup: reader.ID, Source: t.ID}, b.bytes())
}

// restoreNow is the restore of a cluster that has no jobs yet. It answers when the table is complete, which until then does not show.
func (c *call) restoreNow(point *restore.Point, t *catalog.Table, origin *catalog.Origin) (any, error) {
	if err := c.catalog.CheckLevel(t); err != nil {
		return nil, err
	}
	plan, err := store.CopyOf(point.State.Schema, t)
	if err == nil {
		err = point.RestoreTables(c.ctx, c.backups.Do, c.backups.Scratch(), plan)
	}
	if errors.Is(err, node.ErrExists) {
		return nil, fault.New(fault.TableAlreadyExists, "Table already exists: %s", t.Name)
	} else if err != nil {
		return nil, err
	}
	d := c.describe(t, statusCreating)
	d.RestoreSummary = describeOrigin(origin)
	return tableReply{d}, c.regrant(t.Name)
}

// regrant gives all permissions on a restored table to the caller, and to nobody else.
func (c *call) regrant(name string) error {
	if c.auth == nil {
		return nil
	}
	return c.auth.Update(c.ctx, func(d *auth.Directory) error {
		d.Forget(auth.Table(catalog.Keyspace, name))
		d.GrantCreator(c.role, auth.Table(catalog.Keyspace, name))
		return nil
	})
}

type pointInTimeRequest struct {
	restoreTarget
	SourceTableName, SourceTableArn *string
	UseLatestRestorableTime         bool
	RestoreDateTime                 *float64
}

func (in *pointInTimeRequest) check() error {
	var v constraints
	in.constrain(&v)
	v.name("sourceTableName", in.SourceTableName)
	if in.SourceTableArn != nil {
		v.table("sourceTableArn", in.SourceTableArn)
	}
	switch {
	case v != nil:
		return v.err()
	case (in.SourceTableName == nil) == (in.SourceTableArn == nil):
		return fault.Invalid("Invalid Request: Exactly one of SourceTableName and SourceTableArn must be specified")
	case in.UseLatestRestorableTime == (in.RestoreDateTime != nil):
		return fault.Invalid("Invalid Request: Exactly one of RestoreDateTime and UseLatestRestorableTime must be specified")
	case slices.ContainsFunc(in.GlobalSecondaryIndexOverride, func(d indexDefinition) bool { return d.WarmThroughput != nil }):
		return fault.Parameter("WarmThroughput is not supported in the GlobalSecondaryIndexOverride of RestoreTableToPointInTime")
	}
	return in.restoreTarget.check()
}

// moment returns the time that a request's seconds stand for, and whether the window has it.
// An SDK sends back a bound of the window without its microseconds.
// Some drop the whole fraction of a second, which puts the earliest time outside the window.
func (w *recoveryWindow) moment(seconds float64) (at time.Time, within bool) {
	const farFuture = 1e15 // in milliseconds, and exact as a float
	at = time.UnixMilli(int64(min(max(math.Round(seconds*1000), 0), farFuture)))
	switch {
	case at.Equal(w.Latest.Truncate(time.Millisecond)):
		return w.Latest, true
	case at.Equal(w.earliest.Truncate(time.Millisecond)) || at.Equal(w.earliest.Truncate(time.Second)):
		return w.earliest, true
	case at.Before(w.earliest) || at.After(w.Latest):
		return at, false
	}
	// The whole millisecond, or a time that was once shown as the latest would miss its own round of archiving.
	return at.Add(time.Millisecond - 1), true
}

// A pastRequest asks for a table as it was at a time.
type pastRequest struct {
	// seconds is nil for the latest time. It is the request's field of this name, whose faults are of this type.
	seconds *float64
	field   string
	invalid fault.Type
}

// recoverable returns a table that has point-in-time recovery.
func (c *call) recoverable(name string) (*catalog.Table, error) {
	t, err := c.source(name)
	switch {
	case err != nil:
		return nil, err
	case t.Recovery == nil:
		return nil, fault.New(fault.RecoveryUnavailable, "Point in time recovery is not enabled for table '%s'", t.Name)
	case !c.backups.Archives():
		return nil, fault.New(fault.RecoveryUnavailable, "This node does not provide point-in-time recovery: %s", archiveRemedy)
	}
	return t, nil
}

// past says where the repository has a recoverable table as it was at a time.
func (c *call) past(t *catalog.Table, in pastRequest) (*jobs.Restore, error) {
	w, err := c.recoveryWindow(t.Recovery, periodGrace)
	if err != nil {
		return nil, err
	}
	if w == nil {
		return nil, fault.New(in.invalid, "Table '%s' has no restorable time yet: it needs a backup of the cluster, and the archive from there on. "+
			"The nodes see to both: try again when DescribeContinuousBackups gives times, or see their logs", t.Name)
	}
	at, within := w.Latest, true
	if in.seconds != nil {
		at, within = w.moment(*in.seconds)
	}
	if !within {
		return nil, fault.New(in.invalid, "%s must be between EarliestRestorableDateTime %s and LatestRestorableDateTime %s",
			in.field, w.earliest.UTC().Format(time.RFC3339Nano), w.Latest.UTC().Format(time.RFC3339Nano))
	}
	return &jobs.Restore{Backup: w.Base(at).ID, Source: t.ID, To: at, Since: t.Recovery.Enabled}, nil
}

// restoreTableToPointInTime takes the items from the past and, as AWS does, the definition from the present.
func (c *call) restoreTableToPointInTime(in *pointInTimeRequest) (any, error) {
	if err := cmp.Or(in.check(), c.mayCreate()); err != nil {
		return nil, err
	}
	source, err := c.recoverable(*cmp.Or(in.SourceTableName, in.SourceTableArn))
	if err != nil {
		return nil, err
	}
	from, err := c.past(source, pastRequest{in.RestoreDateTime, "RestoreDateTime", fault.InvalidRestoreTime})
	if err != nil {
		return nil, err
	}
	t := source.Clone()
	if err := c.defineTarget(&in.restoreTarget, t); err != nil {
		return nil, err
	}
	_, bytes, err := c.store.Census(c.ctx, source, nil)
	if err != nil {
		return nil, err
	}
	return c.startRestore(t, catalog.Origin{Table: source.Name, Time: from.To}, from, bytes)
}
