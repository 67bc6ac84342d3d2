package dynamo

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// A restoreTarget is what both kinds of restore say of the new table.
type restoreTarget struct {
	TargetTableName                                           *string
	BillingModeOverride                                       string
	ProvisionedThroughputOverride                             *throughput
	LocalSecondaryIndexOverride, GlobalSecondaryIndexOverride []indexDefinition
	OnDemandThroughputOverride                                *onDemandThroughput
	SSESpecificationOverride                                  *sseSpecification
	VectorIndexOverride                                       jsontext.Value
}

func (in *restoreTarget) constrain(v *constraints) {
	v.table("targetTableName", in.TargetTableName)
	v.oneOf("billingModeOverride", in.BillingModeOverride, billedByProvision, billedByRequest)
	in.ProvisionedThroughputOverride.constrain(v, "provisionedThroughputOverride")
	in.SSESpecificationOverride.constrain(v, "sSESpecificationOverride")
	constrainIndexes(v, "localSecondaryIndexOverride", in.LocalSecondaryIndexOverride, true)
	constrainIndexes(v, "globalSecondaryIndexOverride", in.GlobalSecondaryIndexOverride, false)
}

func (in *restoreTarget) check() error {
	return cmp.Or(refuse("VectorIndexOverride", in.VectorIndexOverride), in.SSESpecificationOverride.check())
}

// defineTarget turns the source's definition into the new table's. As on AWS, it keeps
// only the keys, indexes, throughput, class and encryption.
func (c *call) defineTarget(in *restoreTarget, t *catalog.Table) error {
	*t = catalog.Table{
		Name: *in.TargetTableName, ID: t.ID, Created: c.now(),
		Keys: t.Keys, Indexes: t.Indexes, Capacity: t.Capacity, Class: t.Class, Encryption: t.Encryption,
	}
	t.Insights = catalog.Insights{}
	if err := in.overrideBilling(t); err != nil {
		return err
	}
	for _, x := range t.Indexes {
		x.Insights = catalog.Insights{}
		if t.OnDemand() {
			x.Throughput = catalog.Throughput{}
		} else {
			x.MaxOnDemand = catalog.Throughput{}
		}
	}
	if err := overrideIndexes(t, in.LocalSecondaryIndexOverride, true); err != nil {
		return err
	}
	if err := overrideIndexes(t, in.GlobalSecondaryIndexOverride, false); err != nil {
		return err
	}
	for _, x := range t.Indexes {
		if err := checkIndexBilling(t, x); err != nil && !x.Local {
			return err
		}
	}
	return c.setEncryption(t, in.SSESpecificationOverride)
}

func (in *restoreTarget) overrideBilling(t *catalog.Table) error {
	switch {
	case in.BillingModeOverride == billedByRequest && in.ProvisionedThroughputOverride != nil:
		return errOnDemandThroughput
	case in.ProvisionedThroughputOverride != nil:
		t.Throughput, t.MaxOnDemand = in.ProvisionedThroughputOverride.resolve(), catalog.Throughput{}
	case in.BillingModeOverride == billedByRequest:
		t.Throughput = catalog.Throughput{}
	case in.BillingModeOverride == billedByProvision && t.OnDemand():
		return fault.Parameter("ProvisionedThroughputOverride must be specified when BillingModeOverride is PROVISIONED")
	}
	return in.OnDemandThroughputOverride.applyTo(&t.Capacity, "", true)
}

// overrideIndexes leaves out the table's local or global indexes that a list, unless it is nil, does not have.
func overrideIndexes(t *catalog.Table, overrides []indexDefinition, local bool) error {
	if overrides == nil {
		return nil
	}
	kept := map[*catalog.Index]bool{}
	for _, d := range overrides {
		x := t.Index(*d.IndexName)
		if x == nil || x.Local != local || !d.matches(x) {
			return fault.Parameter("Index %s does not match a secondary index that existed in the source table and cannot be created during the restore operation", *d.IndexName)
		}
		kept[x] = true
		if local { // the API's local indexes have no throughput
			continue
		}
		if d.ProvisionedThroughput != nil {
			x.Throughput = d.ProvisionedThroughput.resolve()
		}
		if d.WarmThroughput != nil { // a new index may start lower than the old one
			x.Warm, x.History = catalog.Throughput{}, catalog.History{}
		}
		if err := d.update(&x.Capacity, x.Name); err != nil {
			return err
		}
	}
	t.Indexes = slices.DeleteFunc(t.Indexes, func(x *catalog.Index) bool { return x.Local == local && !kept[x] })
	return nil
}

// matches reports whether a definition has an index's keys and projection.
func (d *indexDefinition) matches(x *catalog.Index) bool {
	sorted := func(names []string) []string { return slices.Sorted(slices.Values(names)) }
	return slices.Equal(d.KeySchema, describeKeys(x.Keys)) &&
		d.Projection.ProjectionType == x.Projection && slices.Equal(sorted(d.Projection.NonKeyAttributes), sorted(x.Included))
}
