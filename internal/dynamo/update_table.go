package dynamo

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

type indexChange struct {
	IndexName *string
	capacitySettings
}

func (u *indexChange) constrain(v *constraints, field string) {
	if u == nil {
		return
	}
	v.required(field+".indexName", u.IndexName != nil)
	v.definedName(field+".indexName", u.IndexName)
	u.ProvisionedThroughput.constrain(v, field+".provisionedThroughput")
}

type indexUpdate struct {
	Create         *indexDefinition
	Update, Delete *indexChange
}

type updateRequest struct {
	settings
	GlobalSecondaryIndexUpdates []indexUpdate
}

func (in *updateRequest) constrain(v *constraints) {
	in.settings.constrain(v)
	for i, u := range in.GlobalSecondaryIndexUpdates {
		if v.full() {
			return
		}
		field := fmt.Sprintf("globalSecondaryIndexUpdates.%d.member", i+1)
		if u.Create != nil {
			u.Create.constrain(v, field+".create", false)
		}
		u.Update.constrain(v, field+".update")
		u.Delete.constrain(v, field+".delete")
	}
}

func (in *updateRequest) check() error {
	if err := cmp.Or(in.settings.check(), in.checkIndexUpdates()); err != nil {
		return err
	}
	switch stream := in.StreamSpecification; {
	case stream.enables() && stream.StreamViewType == "":
		return fault.Parameter("If stream is being enabled then UpdateViewType is required")
	case stream.disables() && stream.StreamViewType != "":
		return fault.Parameter("If stream is being disabled, then UpdateViewType must not be specified")
	case len(in.GlobalSecondaryIndexUpdates) == 0 && in.capacitySettings == capacitySettings{} && in.BillingMode == "" && stream == nil &&
		in.TableClass == "" && in.DeletionProtectionEnabled == nil && in.SSESpecification == nil:
		return fault.Invalid("At least one of ProvisionedThroughput, BillingMode, UpdateStreamEnabled, GlobalSecondaryIndexUpdates, " +
			"SSESpecification, ReplicaUpdates, MultiAccountReplicaReady, ReplicaTransitRoleArn, MultiRegionConsistency, " +
			"DeletionProtectionEnabled, OnDemandThroughput, WarmThroughput or TableClass is required")
	}
	return nil
}

func (u indexUpdate) name() string {
	if u.Create != nil {
		return *u.Create.IndexName
	}
	return *cmp.Or(u.Update, u.Delete).IndexName
}

func (in *updateRequest) checkIndexUpdates() error {
	reshapes, named := 0, map[string]bool{}
	for _, u := range in.GlobalSecondaryIndexUpdates {
		switch {
		case u == indexUpdate{}:
			return fault.Parameter("One of GlobalSecondaryIndexUpdate.Update, GlobalSecondaryIndexUpdate.Create, GlobalSecondaryIndexUpdate.Delete must not be null")
		case u != indexUpdate{Create: u.Create} && u != indexUpdate{Update: u.Update} && u != indexUpdate{Delete: u.Delete}:
			return fault.Parameter("Only one global secondary index action is allowed per GlobalSecondaryIndexUpdate object")
		case named[u.name()]:
			return fault.Parameter("Only one global secondary index update per index is allowed simultaneously. Index: %s", u.name())
		case u.Create != nil && in.AttributeDefinitions == nil:
			return fault.Parameter("AttributeDefinitions is not specified for index: %s", u.name())
		case u.Update == nil:
			reshapes++
		}
		named[u.name()] = true
	}
	if reshapes > 1 {
		return fault.New(fault.LimitExceeded, "Subscriber limit exceeded: Only 1 online index can be created or deleted simultaneously per table")
	}
	return nil
}

func (c *call) updateTable(in *updateRequest) (any, error) {
	if err := in.tableRequest.check(); err != nil {
		return nil, err
	}
	var v constraints
	if in.constrain(&v); v != nil {
		return nil, v.err()
	}
	if err := in.check(); err != nil {
		return nil, err
	}
	t, err := c.alter(*in.TableName, func(t *catalog.Table) error {
		now := c.now()
		err := cmp.Or(in.changeBilling(t, now), in.update(&t.Capacity, ""), in.changeIndexes(t, now), in.switchStream(t, now), in.checkEncryption(t))
		if err != nil {
			return err
		}
		if in.TableClass != "" && in.TableClass != cmp.Or(t.Class, classStandard) {
			t.History.Class = now
		}
		return c.applySettings(&in.settings, t)
	})
	if err != nil {
		return nil, err
	}
	return tableReply{c.describe(t, statusUpdating)}, nil
}

func errUnchanged(subject string, t catalog.Throughput) error {
	return fault.Invalid("The provisioned throughput for the %[1]s will not change. The requested value equals the current value. "+
		"Current ReadCapacityUnits provisioned for the %[1]s: %[2]d. Requested ReadCapacityUnits: %[2]d. "+
		"Current WriteCapacityUnits provisioned for the %[1]s: %[3]d. Requested WriteCapacityUnits: %[3]d. "+
		"Refer to the Amazon DynamoDB Developer Guide for current limits and how to request higher limits.", subject, t.Read, t.Write)
}

func (in *updateRequest) changeBilling(t *catalog.Table, now time.Time) error {
	switch next := in.ProvisionedThroughput.resolve(); {
	case in.BillingMode == billedByRequest && t.OnDemand():
	case in.BillingMode == billedByRequest:
		t.History.OnDemand = now
		t.Provision(next, now)
		for _, x := range t.Indexes {
			x.Provision(next, now)
		}
	case in.ProvisionedThroughput == nil && in.BillingMode == billedByProvision && t.OnDemand():
		return fault.Parameter("ProvisionedThroughput must be specified when BillingMode is PROVISIONED")
	case in.ProvisionedThroughput == nil:
	case in.BillingMode == "" && t.OnDemand():
		return errOnDemandThroughput
	case next == t.Throughput && len(in.GlobalSecondaryIndexUpdates) == 0:
		return errUnchanged("table", next)
	default:
		t.History.OnDemand = t.LastOnDemand()
		t.Provision(next, now)
	}
	return nil
}

func (in *updateRequest) changeIndexes(t *catalog.Table, now time.Time) error {
	for _, u := range in.GlobalSecondaryIndexUpdates {
		if err := in.changeIndex(t, u, now); err != nil {
			return err
		}
	}
	for _, x := range t.Indexes {
		if err := checkIndexBilling(t, x); err != nil && !x.Local {
			return err
		}
	}
	return nil
}

func (in *updateRequest) changeIndex(t *catalog.Table, u indexUpdate, now time.Time) error {
	switch x := t.Index(u.name()); {
	case u.Create != nil && x != nil:
		return fault.Invalid("Attempting to create an index which already exists")
	case u.Create != nil:
		return in.addIndex(t, u.Create)
	case x == nil:
		return fault.New(fault.ResourceNotFound, "Requested resource not found: Index %s for table %s", u.name(), t.Name)
	case x.Local && u.Update != nil:
		return fault.Invalid("Cannot update an index that is not a GlobalSecondaryIndex: %s", x.Name)
	case x.Local:
		return fault.Invalid("Cannot delete an index that is not a GlobalSecondaryIndex: %s", x.Name)
	case u.Update != nil:
		return in.updateIndex(t, x, &u.Update.capacitySettings, now)
	default:
		t.Indexes = slices.DeleteFunc(t.Indexes, func(other *catalog.Index) bool { return other == x })
		return nil
	}
}

func (in *updateRequest) addIndex(t *catalog.Table, d *indexDefinition) error {
	if countGlobalIndexes(t) == maxGlobalIndexes {
		return fault.New(fault.LimitExceeded, "Subscriber limit exceeded: GlobalSecondaryIndex count exceeds the per-table limit of %d", maxGlobalIndexes)
	}
	x, err := d.addTo(t, in.AttributeDefinitions, false)
	if err != nil {
		return err
	}
	x.Backfilling = true
	return nil
}

func (in *updateRequest) updateIndex(t *catalog.Table, x *catalog.Index, wanted *capacitySettings, now time.Time) error {
	alone := len(in.GlobalSecondaryIndexUpdates) == 1 && in.ProvisionedThroughput == nil && wanted.WarmThroughput == nil
	switch next := wanted.ProvisionedThroughput.resolve(); {
	case *wanted == capacitySettings{} && t.OnDemand():
		return fault.Parameter("The only Updates for index: %s when TableThroughputMode is PAY_PER_REQUEST can be to OnDemandThroughput, WarmThroughput", x.Name)
	case *wanted == capacitySettings{}:
		return fault.Parameter("Both ReadCapacityUnits and WriteCapacityUnits must be specified for index: %s", x.Name)
	case wanted.ProvisionedThroughput == nil:
	case t.OnDemand():
		return fault.Parameter("Neither ReadCapacityUnits nor WriteCapacityUnits can be specified for index: %s when BillingMode is PAY_PER_REQUEST", x.Name)
	case next == x.Throughput && alone:
		return errUnchanged("index "+x.Name, next)
	default:
		x.Provision(next, now)
	}
	return wanted.update(&x.Capacity, x.Name)
}

// switchStream disables a stream, or checks that one can be enabled.
func (in *updateRequest) switchStream(t *catalog.Table, now time.Time) error {
	switch wanted := in.StreamSpecification; {
	case wanted.enables() && t.Streaming():
		return fault.Invalid("Table already has an enabled stream: TableName: %s", t.Name)
	case wanted.disables() && !t.Streaming():
		return fault.Invalid("Table has no stream to disable: TableName: %s", t.Name)
	case wanted.disables():
		t.Stream.Disabled = now
	}
	return nil
}

// checkEncryption refuses to turn off what is off.
func (in *updateRequest) checkEncryption(t *catalog.Table) error {
	if wanted := in.SSESpecification; wanted != nil && !wanted.Enabled && t.Encryption == "" {
		return fault.Parameter("Table is already encrypted by default")
	}
	return nil
}
