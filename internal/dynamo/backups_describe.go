package dynamo

import (
	"cmp"
	"fmt"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
)

// The values of BackupStatus and BackupType.
const (
	backupCreating  = "CREATING"
	backupAvailable = "AVAILABLE"
	backupDeleted   = "DELETED"
	backupByUser    = "USER"
)

// A tableBackup is a backup as the API sees it.
type tableBackup struct {
	*jobs.Label
	// job is nil once the backup is available.
	job *jobs.Job
	// stored has more than one backup if an attempt finished after it was taken over.
	stored repo.Backups
}

func (b *tableBackup) failed() bool { return !b.job.Pending() && len(b.stored) == 0 }

func (b *tableBackup) status() string {
	if b.job.Pending() {
		return backupCreating
	}
	return backupAvailable
}

// best returns the stored backup to restore from.
func (b *tableBackup) best() *repo.Backup {
	if whole := b.stored.Whole(); len(whole) > 0 {
		return whole[0]
	}
	return b.stored[0]
}

func (b *tableBackup) created() time.Time {
	if b.Request != nil {
		return b.Request.Time
	}
	return b.best().Time
}

func (b *tableBackup) arn() string {
	var id string
	if b.Request != nil {
		id = b.Request.Job
	} else {
		id = b.best().ID
	}
	return fmt.Sprintf("%s%s/backup/%014d-%s", arnPrefix, b.Table.Name, b.created().UnixMilli(), id)
}

// bytes returns the size of the table's items or, if that was not recorded, of their files.
func (b *tableBackup) bytes() int64 {
	if b.Request != nil {
		return b.Request.Bytes
	}
	return b.best().Size
}

type backupDetails struct {
	BackupArn, BackupName, BackupStatus, BackupType string
	BackupCreationDateTime                          float64
	BackupSizeBytes                                 *int64
}

func (b *tableBackup) details(status string) backupDetails {
	return backupDetails{b.arn(), b.Name, status, backupByUser, epochSeconds(b.created()), new(b.bytes())}
}

type backedUpTable struct {
	TableName, TableArn string
	TableID             string `json:"TableId"`
}

func (b *tableBackup) table() backedUpTable {
	return backedUpTable{b.Table.Name, arnPrefix + b.Table.Name, b.TableID}
}

type backupSummary struct {
	backupDetails
	backedUpTable
}

type sourceTableDetails struct {
	backedUpTable
	KeySchema                 keySchema
	BillingMode               string
	TableCreationDateTime     float64
	ProvisionedThroughput     *throughputDescription
	OnDemandThroughput        onDemandThroughput
	ItemCount, TableSizeBytes *int64
}

type indexInfo struct {
	IndexName             string
	KeySchema             keySchema
	Projection            projection
	ProvisionedThroughput *throughputDescription
	OnDemandThroughput    onDemandThroughput
}

type sourceTableFeatures struct {
	LocalSecondaryIndexes, GlobalSecondaryIndexes []indexInfo

	SSEDescription        *sseDescription
	StreamDescription     streamSpecification
	TimeToLiveDescription struct{ TimeToLiveStatus, AttributeName string }
}

func (c *call) backupDescription(b *tableBackup, status string) any {
	features := b.sourceFeatures()
	features.SSEDescription = c.describeEncryption(b.Table)
	return map[string]any{"BackupDescription": map[string]any{
		"BackupDetails": b.details(status), "SourceTableDetails": b.sourceDetails(), "SourceTableFeatureDetails": features,
	}}
}

func provisionedUnits(c *catalog.Capacity) *throughputDescription {
	return &throughputDescription{ReadCapacityUnits: &c.Throughput.Read, WriteCapacityUnits: &c.Throughput.Write}
}

func (b *tableBackup) sourceDetails() sourceTableDetails {
	t := b.Table
	d := sourceTableDetails{
		backedUpTable: b.table(), KeySchema: describeKeys(t.Keys), BillingMode: billedByProvision, TableCreationDateTime: epochSeconds(t.Created),
		ProvisionedThroughput: provisionedUnits(&t.Capacity), OnDemandThroughput: describeOnDemand(&t.Capacity), TableSizeBytes: new(b.bytes()),
	}
	if t.OnDemand() {
		d.BillingMode = billedByRequest
	}
	if b.Request != nil {
		d.ItemCount = &b.Request.Items
	}
	return d
}

func (b *tableBackup) sourceFeatures() (d sourceTableFeatures) {
	t := b.Table
	for _, x := range t.Indexes {
		info := indexInfo{IndexName: x.Name, KeySchema: describeKeys(x.Keys), Projection: projection{x.Projection, x.Included}}
		if x.Local {
			d.LocalSecondaryIndexes = append(d.LocalSecondaryIndexes, info)
			continue
		}
		info.ProvisionedThroughput, info.OnDemandThroughput = provisionedUnits(&x.Capacity), describeOnDemand(&x.Capacity)
		d.GlobalSecondaryIndexes = append(d.GlobalSecondaryIndexes, info)
	}
	if view := cmp.Or(b.Request, new(jobs.Request)).StreamView; view != "" {
		d.StreamDescription = streamSpecification{new(true), view}
	}
	if t.TTL != "" {
		d.TimeToLiveDescription.TimeToLiveStatus, d.TimeToLiveDescription.AttributeName = statusEnabled, t.TTL
	}
	return d
}
