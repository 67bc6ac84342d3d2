package dynamo

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
)

// The bounds on the length of a backup's ARN.
const (
	minBackupARN = 37
	maxBackupARN = 1024
)

func (c *call) repository() (*repo.Repository, error) {
	r, err := c.backups.Repository(c.ctx)
	if errors.Is(err, node.ErrNoRepository) {
		return nil, fault.New(fault.BackupsUnavailable, "%v", err)
	}
	return r, err
}

// tableBackups returns the API's backups in order of ARN, those that have failed included.
func (c *call) tableBackups() (*repo.Repository, []*tableBackup, error) {
	r, err := c.repository()
	if err != nil {
		return nil, nil, err
	}
	// Jobs come first, since one is forgotten only after its backup is stored.
	byARN := map[string]*tableBackup{}
	for _, j := range c.jobs.All() {
		if j.Backup != nil {
			b := &tableBackup{Label: j.Backup.Label, job: j}
			byARN[b.arn()] = b
		}
	}
	all, err := r.List(c.ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, stored := range all {
		b := &tableBackup{stored: repo.Backups{stored}}
		if json.Unmarshal(stored.Label, &b.Label) != nil {
			continue
		}
		if known := byARN[b.arn()]; known != nil {
			known.stored = append(known.stored, stored)
		} else {
			byARN[b.arn()] = b
		}
	}
	found := make([]*tableBackup, 0, len(byARN))
	for _, arn := range slices.Sorted(maps.Keys(byARN)) {
		found = append(found, byARN[arn])
	}
	return r, found, nil
}

// A backupRequest names a backup.
type backupRequest struct{ BackupArn *string }

func (in *backupRequest) constrain(v *constraints) {
	if v.required("backupArn", in.BackupArn != nil) {
		v.length("backupArn", *in.BackupArn, len(*in.BackupArn), minBackupARN, maxBackupARN)
	}
}

// findBackup demands a permission on the whole keyspace, since a backup outlives its table and that one's grants.
func (c *call) findBackup(in *backupRequest, p auth.Permission) (*repo.Repository, *tableBackup, error) {
	var v constraints
	if in.constrain(&v); v != nil {
		return nil, nil, v.err()
	}
	resource, _ := parseARN(*in.BackupArn)
	if !strings.Contains(resource, "/backup/") {
		return nil, nil, fault.Invalid("Invalid Backup ARN: %s", *in.BackupArn)
	}
	if err := c.auth.Check(c.role, p, auth.Keyspace(catalog.Keyspace)); err != nil {
		return nil, nil, err
	}
	r, all, err := c.tableBackups()
	if err != nil {
		return nil, nil, err
	}
	i := slices.IndexFunc(all, func(b *tableBackup) bool { return b.arn() == arnPrefix+resource })
	if i < 0 {
		return nil, nil, fault.New(fault.BackupNotFound, "Backup not found: %s", *in.BackupArn)
	}
	if all[i].failed() {
		return nil, nil, fault.New(fault.BackupNotFound, "Backup not found: %s: %v", *in.BackupArn, all[i].job.Err())
	}
	return r, all[i], nil
}

func errBackupInUse(b *tableBackup, how string) error {
	return fault.New(fault.BackupInUse, "Backup is being %s: %s", how, b.arn())
}

// jobID is the same for each of an SDK's tries of a request, so that together they start one job.
func (c *call) jobID() string {
	if c.invocation == "" {
		return jobs.NewID("")
	}
	return jobs.NewID(fmt.Sprintf("%q %q %s", c.invocation, c.role, c.body.Bytes()))
}

// source returns a table that is to be backed up, or restored to a point in time.
func (c *call) source(name string) (*catalog.Table, error) {
	if err := c.authorise(auth.Select, name); err != nil {
		return nil, err
	}
	switch t := c.catalog.Table(name); {
	case t == nil:
		return nil, errNoSource(name)
	case t.Restoring():
		return nil, fault.New(fault.TableInUse, "Table is being created: %s", name)
	default:
		return t, nil
	}
}

func (c *call) createBackup(in *struct{ TableName, BackupName *string }) (any, error) {
	var v constraints
	v.table("tableName", in.TableName)
	v.required("backupName", in.BackupName != nil)
	if v.name("backupName", in.BackupName); v != nil {
		return nil, v.err()
	}
	t, err := c.source(*in.TableName)
	if err != nil {
		return nil, err
	}
	r, err := c.repository()
	if err != nil {
		return nil, err
	}
	b := &tableBackup{Label: &jobs.Label{Name: *in.BackupName, TableID: tableID(t), Table: t}}
	status := backupCreating
	if c.jobs.Enabled() {
		b.Label, err = c.startBackup(b.Label)
	} else {
		b.stored, status = make(repo.Backups, 1), backupAvailable
		b.stored[0], err = c.jobs.BackUpNow(c.ctx, r, b.Label)
	}
	if errors.Is(err, catalog.ErrNoTable) {
		return nil, errNoSource(t.Name)
	} else if err != nil {
		return nil, err
	}
	return struct{ BackupDetails backupDetails }{b.details(status)}, nil
}

// startBackup returns the label of the backup that this request, or an earlier try of it, has started.
func (c *call) startBackup(label *jobs.Label) (*jobs.Label, error) {
	request := &jobs.Request{Job: c.jobID(), Time: c.backups.Now()}
	if c.invocation != "" {
		_, all, err := c.tableBackups()
		if err != nil {
			return nil, err
		}
		for _, b := range all {
			if b.Request != nil && b.Request.Job == request.Job && !b.failed() {
				return b.Label, nil
			}
		}
	}
	var err error
	if request.Items, request.Bytes, err = c.store.Census(c.ctx, label.Table, nil); err != nil {
		return nil, err
	}
	if label.Table.Streaming() {
		request.StreamView = label.Table.Stream.View
	}
	label.Request = request
	return c.jobs.BackUp(c.ctx, label)
}

func (c *call) describeBackup(in *backupRequest) (any, error) {
	_, b, err := c.findBackup(in, auth.Select)
	if err != nil {
		return nil, err
	}
	return c.backupDescription(b, b.status()), nil
}

func (c *call) deleteBackup(in *backupRequest) (any, error) {
	r, b, err := c.findBackup(in, auth.Drop)
	if err != nil {
		return nil, err
	}
	if b.job.Pending() {
		return nil, errBackupInUse(b, "created")
	}
	running := c.jobs.All()
	if slices.ContainsFunc(b.stored, func(stored *repo.Backup) bool { return running.RestoringFrom(stored.ID) }) {
		return nil, errBackupInUse(b, "used to restore another table")
	}
	for _, stored := range b.stored {
		if err := r.Delete(c.ctx, stored); err != nil {
			return nil, err
		}
	}
	return c.backupDescription(b, backupDeleted), nil
}

type listBackupsRequest struct {
	TableName, ExclusiveStartBackupArn       *string
	Limit                                    *int
	TimeRangeLowerBound, TimeRangeUpperBound *float64
	BackupType                               string
}

func (in *listBackupsRequest) selects(b *tableBackup) bool {
	made := epochSeconds(b.created())
	return !b.failed() && (in.TableName == nil || *in.TableName == b.Table.Name) &&
		(in.TimeRangeLowerBound == nil || made >= *in.TimeRangeLowerBound) &&
		(in.TimeRangeUpperBound == nil || made < *in.TimeRangeUpperBound) &&
		(in.BackupType == "" || in.BackupType == backupByUser || in.BackupType == "ALL")
}

func (c *call) listBackups(in *listBackupsRequest) (any, error) {
	var v constraints
	if in.TableName != nil {
		v.table("tableName", in.TableName)
	}
	v.oneOf("backupType", in.BackupType, backupByUser, "SYSTEM", "AWS_BACKUP", "ALL")
	if v.between("limit", in.Limit, 1, maxListed); v != nil {
		return nil, v.err()
	}
	_, all, err := c.tableBackups()
	if err != nil && !fault.Is(err, fault.BackupsUnavailable) {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(b *tableBackup) bool { return !in.selects(b) })
	page, last := listAfter(all, in.ExclusiveStartBackupArn, in.Limit, (*tableBackup).arn)
	summaries := make([]backupSummary, len(page))
	for i, b := range page {
		summaries[i] = backupSummary{b.details(b.status()), b.table()}
	}
	return struct {
		BackupSummaries        []backupSummary
		LastEvaluatedBackupArn string
	}{summaries, last}, nil
}
