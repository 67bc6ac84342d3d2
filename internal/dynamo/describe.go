package dynamo

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
)

type indexDescription struct {
	IndexName, IndexArn, IndexStatus string
	KeySchema                        keySchema
	Projection                       projection
	Backfilling                      bool
	ProvisionedThroughput            *throughputDescription
	OnDemandThroughput               onDemandThroughput
	WarmThroughput                   warmDescription
	ItemCount, IndexSizeBytes        *int64
}

type billingSummary struct {
	BillingMode                       string
	LastUpdateToPayPerRequestDateTime float64
}

type classSummary struct {
	TableClass         string
	LastUpdateDateTime float64
}

type tableDescription struct {
	TableName, TableArn, TableStatus string
	TableID                          string `json:"TableId"`
	CreationDateTime                 float64
	KeySchema                        keySchema
	AttributeDefinitions             attributeDefinitions
	ProvisionedThroughput            *throughputDescription
	OnDemandThroughput               onDemandThroughput
	WarmThroughput                   warmDescription
	BillingModeSummary               billingSummary
	SSEDescription                   *sseDescription
	RestoreSummary                   *restoreSummary
	TableClassSummary                classSummary
	DeletionProtectionEnabled        *bool
	ItemCount, TableSizeBytes        *int64

	LocalSecondaryIndexes, GlobalSecondaryIndexes []*indexDescription

	StreamSpecification                streamSpecification
	LatestStreamArn, LatestStreamLabel string
}

// epochSeconds returns zero, which a reply leaves out, for the zero time.
func epochSeconds(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

func tableID(t *catalog.Table) string { return uuid.UUID(t.ID).String() }

// describe leaves counts and sizes at zero.
func (c *call) describe(t *catalog.Table, status string) *tableDescription {
	now := c.now()
	if t.Restoring() {
		status = statusCreating
	}
	d := &tableDescription{
		TableName: t.Name, TableArn: arnPrefix + t.Name, TableStatus: status, TableID: tableID(t),
		CreationDateTime: epochSeconds(t.Created), KeySchema: describeKeys(t.Keys), ProvisionedThroughput: describeThroughput(&t.Capacity, now),
		OnDemandThroughput: describeOnDemand(&t.Capacity), WarmThroughput: describeWarm(&t.Capacity, status),
		BillingModeSummary: describeBilling(t), TableClassSummary: classSummary{t.Class, epochSeconds(t.History.Class)}, SSEDescription: c.describeEncryption(t),
		DeletionProtectionEnabled: &t.Protected, ItemCount: new(int64), TableSizeBytes: new(int64),
	}
	d.RestoreSummary = describeOrigin(t.Origin)
	for _, k := range t.KeyAttributes() {
		d.AttributeDefinitions = append(d.AttributeDefinitions, attributeDefinition{k.Name, string(k.Type)})
	}
	slices.SortFunc(d.AttributeDefinitions, func(a, b attributeDefinition) int { return cmp.Compare(a.AttributeName, b.AttributeName) })
	for _, x := range t.Indexes {
		if x.Local {
			d.LocalSecondaryIndexes = append(d.LocalSecondaryIndexes, describeIndex(t, x, status, now))
		} else {
			d.GlobalSecondaryIndexes = append(d.GlobalSecondaryIndexes, describeIndex(t, x, status, now))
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

// describeBilling, like AWS, says nothing of a table that has always been provisioned.
func describeBilling(t *catalog.Table) billingSummary {
	switch last := t.LastOnDemand(); {
	case t.OnDemand():
		return billingSummary{billedByRequest, epochSeconds(last)}
	case !last.IsZero():
		return billingSummary{billedByProvision, epochSeconds(last)}
	}
	return billingSummary{}
}

func describeIndex(t *catalog.Table, x *catalog.Index, tableStatus string, now time.Time) *indexDescription {
	d := &indexDescription{
		IndexName: x.Name, IndexArn: arnPrefix + t.Name + "/index/" + x.Name, KeySchema: describeKeys(x.Keys),
		Projection: projection{x.Projection, x.Included}, Backfilling: x.Backfilling, ItemCount: new(int64), IndexSizeBytes: new(int64),
	}
	if x.Local {
		return d
	}
	d.IndexStatus = statusActive
	if x.Backfilling || tableStatus == statusCreating {
		d.IndexStatus = statusCreating
	}
	d.ProvisionedThroughput = describeThroughput(&x.Capacity, now)
	d.OnDemandThroughput = describeOnDemand(&x.Capacity)
	d.WarmThroughput = describeWarm(&x.Capacity, d.IndexStatus)
	return d
}

func (c *call) describeTable(in *tableRequest) (any, error) {
	t, err := c.describable(in)
	if err != nil {
		return nil, err
	}
	d := c.describe(t, statusActive)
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
