package dynamo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// The values of BackupStatus and BackupType. A backup is complete when CreateBackup returns.
const (
	backupAvailable = "AVAILABLE"
	backupDeleted   = "DELETED"
	backupByUser    = "USER"
)

// A backupLabel is the label of a backup that this API has made.
type backupLabel struct {
	Name    string         `json:"name"`
	TableID string         `json:"table_id"`
	Table   *catalog.Table `json:"table"`
}

// A tableBackup is a backup in the node's repository, as the API sees it.
type tableBackup struct {
	*repo.Backup
	backupLabel
}

func (b *tableBackup) arn() string {
	return fmt.Sprintf("%s%s/backup/%014d-%s", arnPrefix, b.Table.Name, b.Time.UnixMilli(), b.ID)
}

func (b *tableBackup) details(status string) map[string]any {
	return map[string]any{
		"BackupArn": b.arn(), "BackupName": b.Name, "BackupStatus": status, "BackupType": backupByUser,
		"BackupCreationDateTime": epochSeconds(b.Time), "BackupSizeBytes": b.Size,
	}
}

func (b *tableBackup) describe(status string) any {
	t := describe(b.Table, statusActive)
	billing := billedByRequest
	if !b.Table.OnDemand() {
		billing = "PROVISIONED"
	}
	features := struct{ LocalSecondaryIndexes, GlobalSecondaryIndexes []*indexDescription }{t.LocalSecondaryIndexes, t.GlobalSecondaryIndexes}
	return map[string]any{"BackupDescription": map[string]any{
		"BackupDetails": b.details(status),
		"SourceTableDetails": map[string]any{
			"TableName": t.TableName, "TableArn": t.TableArn, "TableId": b.TableID, "KeySchema": t.KeySchema, "BillingMode": billing,
			"TableCreationDateTime": t.CreationDateTime, "ProvisionedThroughput": t.ProvisionedThroughput, "TableSizeBytes": b.Size,
		},
		"SourceTableFeatureDetails": features,
	}}
}

func (c *call) repository() (*repo.Repository, error) {
	r, err := c.backups.Repository(c.ctx)
	if errors.Is(err, backup.ErrNoRepository) {
		return nil, fault.New(fault.BackupsUnavailable, "%v", err)
	}
	return r, err
}

// tableBackups returns the API's backups, oldest first.
func (c *call) tableBackups() (r *repo.Repository, found []*tableBackup, err error) {
	if r, err = c.repository(); err != nil {
		return nil, nil, err
	}
	all, err := r.List(c.ctx)
	for _, stored := range all {
		if b := (&tableBackup{Backup: stored}); json.Unmarshal(stored.Label, &b.backupLabel) == nil {
			found = append(found, b)
		}
	}
	return r, found, err
}

// A backupRequest names a backup.
type backupRequest struct{ BackupArn *string }

// findBackup demands a permission on the whole keyspace, since a backup outlives its table and that one's grants.
func (c *call) findBackup(in *backupRequest, p auth.Permission) (*repo.Repository, *tableBackup, error) {
	var v constraints
	if !v.required("backupArn", in.BackupArn != nil) {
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
	if i := slices.IndexFunc(all, func(b *tableBackup) bool { return b.arn() == arnPrefix+resource }); i >= 0 {
		return r, all[i], err
	}
	return nil, nil, cmp.Or[error](err, fault.New(fault.BackupNotFound, "Backup not found: %s", *in.BackupArn))
}

func (c *call) createBackup(in *struct{ TableName, BackupName *string }) (any, error) {
	var v constraints
	v.table("tableName", in.TableName)
	v.required("backupName", in.BackupName != nil)
	if v.name("backupName", in.BackupName); v != nil {
		return nil, v.err()
	}
	t, err := c.table(*in.TableName, auth.Select)
	if errors.Is(err, catalog.ErrNoTable) {
		return nil, fault.New(fault.TableNotFound, "Table not found: %s", *in.TableName)
	} else if err != nil {
		return nil, err
	}
	r, err := c.repository()
	if err != nil {
		return nil, err
	}
	b := &tableBackup{backupLabel: backupLabel{Name: *in.BackupName, TableID: describe(t, statusActive).TableID, Table: t}}
	label, err := json.Marshal(b.backupLabel)
	if err != nil {
		return nil, err
	}
	if b.Backup, err = backup.TakeTables(c.ctx, c.backups.Do, r, label, t.ID, catalog.LedgerID()); err != nil {
		return nil, err
	}
	return map[string]any{"BackupDetails": b.details(backupAvailable)}, nil
}

func (c *call) describeBackup(in *backupRequest) (any, error) {
	_, b, err := c.findBackup(in, auth.Select)
	if err != nil {
		return nil, err
	}
	return b.describe(backupAvailable), nil
}

func (c *call) deleteBackup(in *backupRequest) (any, error) {
	r, b, err := c.findBackup(in, auth.Drop)
	if err != nil {
		return nil, err
	}
	return b.describe(backupDeleted), r.Delete(c.ctx, b.Backup)
}

type listBackupsRequest struct {
	TableName, ExclusiveStartBackupArn       *string
	Limit                                    *int
	TimeRangeLowerBound, TimeRangeUpperBound *float64
	BackupType                               string
}

func (in *listBackupsRequest) selects(b *tableBackup) bool {
	made := epochSeconds(b.Time)
	return (in.TableName == nil || *in.TableName == b.Table.Name) &&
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
	slices.SortFunc(all, func(a, b *tableBackup) int { return cmp.Compare(a.arn(), b.arn()) })
	page, last := listAfter(all, in.ExclusiveStartBackupArn, in.Limit, (*tableBackup).arn)
	summaries := make([]map[string]any, len(page))
	for i, b := range page {
		summaries[i] = b.details(backupAvailable)
		summaries[i]["TableName"], summaries[i]["TableArn"], summaries[i]["TableId"] = b.Table.Name, arnPrefix+b.Table.Name, b.TableID
	}
	return struct {
		BackupSummaries        []map[string]any
		LastEvaluatedBackupArn string
	}{summaries, last}, nil
}

type restoreRequest struct {
	backupRequest
	TargetTableName                                           *string
	BillingModeOverride                                       string
	ProvisionedThroughputOverride                             *throughput
	LocalSecondaryIndexOverride, GlobalSecondaryIndexOverride []indexDefinition
	OnDemandThroughputOverride, SSESpecificationOverride      jsontext.Value
	VectorIndexOverride                                       []jsontext.Value
}

// define turns a backed-up definition into the new table's. As on AWS, tags, time to live, stream and protection stay behind.
func (in *restoreRequest) define(t *catalog.Table) error {
	t.Name, t.Tags, t.TTL, t.Stream, t.Protected = *in.TargetTableName, nil, "", nil, false
	if in.BillingModeOverride == billedByRequest {
		t.Throughput = catalog.Throughput{}
	}
	if in.ProvisionedThroughputOverride != nil {
		t.Throughput = in.ProvisionedThroughputOverride.resolve()
	}
	if in.BillingModeOverride != "" && t.OnDemand() != (in.BillingModeOverride == billedByRequest) {
		return fault.Parameter("ProvisionedThroughputOverride goes with BillingModeOverride PROVISIONED, and only with that")
	}
	for i, overrides := range [][]indexDefinition{in.LocalSecondaryIndexOverride, in.GlobalSecondaryIndexOverride} {
		local, kept := i == 0, map[*catalog.Index]bool{}
		for _, d := range overrides {
			x := t.Index(*d.IndexName)
			if x == nil || x.Local != local {
				return fault.Parameter("Index %s is not in the backup: a restore can leave indexes out, but not add any", *d.IndexName)
			}
			if kept[x] = true; d.ProvisionedThroughput != nil {
				x.Throughput = d.ProvisionedThroughput.resolve()
			}
		}
		t.Indexes = slices.DeleteFunc(t.Indexes, func(x *catalog.Index) bool { return overrides != nil && x.Local == local && !kept[x] })
	}
	for _, x := range t.Indexes {
		if t.OnDemand() {
			x.Throughput = catalog.Throughput{}
		}
		if err := checkIndexBilling(t, x); err != nil {
			return err
		}
	}
	return nil
}

func (in *restoreRequest) check() error {
	var v constraints
	v.table("targetTableName", in.TargetTableName)
	v.oneOf("billingModeOverride", in.BillingModeOverride, "PROVISIONED", billedByRequest)
	in.ProvisionedThroughputOverride.constrain(&v, "provisionedThroughputOverride")
	for i, d := range slices.Concat(in.LocalSecondaryIndexOverride, in.GlobalSecondaryIndexOverride) {
		d.constrain(&v, fmt.Sprintf("secondaryIndexOverride.%d.member", i+1), i < len(in.LocalSecondaryIndexOverride))
	}
	if v == nil && (in.OnDemandThroughputOverride != nil || in.SSESpecificationOverride != nil || len(in.VectorIndexOverride) > 0) {
		return fault.Invalid("OnDemandThroughputOverride, SSESpecificationOverride and VectorIndexOverride are not supported")
	}
	return v.err()
}

// restoreTableFromBackup answers when the table is complete, which until then does not show.
func (c *call) restoreTableFromBackup(in *restoreRequest) (any, error) {
	if err := cmp.Or(in.check(), c.auth.Check(c.role, auth.Create, auth.Keyspace(catalog.Keyspace))); err != nil {
		return nil, err
	}
	r, b, err := c.findBackup(&in.backupRequest, auth.Select)
	if err != nil {
		return nil, err
	}
	reader, err := r.Read(c.ctx, b.Backup)
	if err != nil {
		return nil, err
	}
	point, err := backup.At(reader)
	if err != nil {
		return nil, err
	}
	t := catalog.TableIn(point.State.Schema, b.Table.Name)
	if t == nil {
		return nil, fault.New(fault.TableNotFound, "Table %s was deleted while it was backed up", b.Table.Name)
	}
	t.Created = c.now()
	if err := in.define(t); err != nil {
		return nil, err
	}
	plan, err := store.CopyOf(point.State.Schema, t)
	if err == nil {
		err = point.RestoreTables(c.ctx, c.backups.Do, c.backups.Scratch(), plan)
	}
	if errors.Is(err, backup.ErrExists) {
		return nil, fault.New(fault.TableAlreadyExists, "Table already exists: %s", t.Name)
	} else if err != nil {
		return nil, err
	}
	d := describe(t, statusCreating)
	d.RestoreSummary = map[string]any{
		"SourceBackupArn": b.arn(), "SourceTableArn": arnPrefix + b.Table.Name, "RestoreDateTime": epochSeconds(b.Time), "RestoreInProgress": false,
	}
	return tableReply{d}, c.regrant(t.Name, c.role)
}
