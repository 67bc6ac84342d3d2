package dynamo

import (
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
)

type throughputDescription struct {
	ReadCapacityUnits, WriteCapacityUnits, NumberOfDecreasesToday *int64
}

func describeThroughput(t catalog.Throughput) *throughputDescription {
	return &throughputDescription{&t.Read, &t.Write, new(int64)}
}

type indexDescription struct {
	IndexName, IndexArn, IndexStatus string
	KeySchema                        keySchema
	Projection                       projection
	Backfilling                      bool
	ProvisionedThroughput            *throughputDescription
	ItemCount, IndexSizeBytes        *int64
}

type tableDescription struct {
	TableName, TableArn, TableStatus string
	TableID                          string `json:"TableId"`
	CreationDateTime                 float64
	KeySchema                        keySchema
	AttributeDefinitions             attributeDefinitions
	ProvisionedThroughput            *throughputDescription
	BillingModeSummary               map[string]any
	RestoreSummary                   map[string]any
	TableClassSummary                struct{ TableClass string }
	DeletionProtectionEnabled        *bool
	ItemCount, TableSizeBytes        *int64

	LocalSecondaryIndexes, GlobalSecondaryIndexes []*indexDescription

	StreamSpecification                streamSpecification
	LatestStreamArn, LatestStreamLabel string
}

func epochSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// describe leaves counts and sizes at zero.
func describe(t *catalog.Table, status string) *tableDescription {
	d := &tableDescription{
		TableName: t.Name, TableArn: arnPrefix + t.Name, TableStatus: status, TableID: uuid.UUID(t.ID).String(),
		CreationDateTime: epochSeconds(t.Created), KeySchema: describeKeys(t.Keys), ProvisionedThroughput: describeThroughput(t.Throughput),
		DeletionProtectionEnabled: &t.Protected, ItemCount: new(int64), TableSizeBytes: new(int64),
	}
	if d.TableClassSummary.TableClass = t.Class; t.OnDemand() {
		d.BillingModeSummary = map[string]any{"BillingMode": billedByRequest, "LastUpdateToPayPerRequestDateTime": d.CreationDateTime}
	}
	for _, k := range t.KeyAttributes() {
		d.AttributeDefinitions = append(d.AttributeDefinitions, attributeDefinition{k.Name, string(k.Type)})
	}
	for _, x := range t.Indexes {
		if x.Local {
			d.LocalSecondaryIndexes = append(d.LocalSecondaryIndexes, describeIndex(t, x, status))
		} else {
			d.GlobalSecondaryIndexes = append(d.GlobalSecondaryIndexes, describeIndex(t, x, status))
		}
	}
	if t.Stream != nil {
		d.LatestStreamArn, d.LatestStreamLabel = streamARN(t.Stream), t.Stream.Label()
	}
	if t.Streaming() {
		d.StreamSpecification = streamSpecification{new(true), t.Stream.View}
	}
	return d
}

func describeIndex(t *catalog.Table, x *catalog.Index, tableStatus string) *indexDescription {
	d := &indexDescription{
		IndexName: x.Name, IndexArn: arnPrefix + t.Name + "/index/" + x.Name, KeySchema: describeKeys(x.Keys),
		Projection: projection{x.Projection, x.Included}, Backfilling: x.Backfilling, ItemCount: new(int64), IndexSizeBytes: new(int64),
	}
	if x.Local {
		return d
	}
	if d.ProvisionedThroughput, d.IndexStatus = describeThroughput(x.Throughput), statusActive; x.Backfilling || tableStatus == statusCreating {
		d.IndexStatus = statusCreating
	}
	return d
}

func (c *call) describeTable(in *tableRequest) (any, error) {
	t, err := c.describable(in)
	if err != nil {
		return nil, err
	}
	d := describe(t, statusActive)
	// A definition is served from metadata, so it must not fail with the replicas.
	count := func(x *catalog.Index, items, size *int64) {
		var err error
		if *items, *size, err = c.store.Census(c.ctx, t, x); err != nil {
			c.logger.Warn("a table's size is not known", "table", t.Name, "error", err)
		}
	}
	count(nil, d.ItemCount, d.TableSizeBytes)
	for _, x := range slices.Concat(d.LocalSecondaryIndexes, d.GlobalSecondaryIndexes) {
		count(t.Index(x.IndexName), x.ItemCount, x.IndexSizeBytes)
	}
	return struct{ Table *tableDescription }{d}, nil
}
