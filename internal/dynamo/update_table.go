package dynamo

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

type indexChange struct {
	IndexName             string
	ProvisionedThroughput *throughput
	newerThroughput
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
		if u.Update != nil && u.Update.refuse() == nil && v.required(field+".update.provisionedThroughput", u.Update.ProvisionedThroughput != nil) {
			u.Update.ProvisionedThroughput.constrain(v, field+".update.provisionedThroughput")
		}
	}
}

func (in *updateRequest) check() error {
	if err := in.settings.check(); err != nil {
		return err
	}
	reshapes := 0
	for _, u := range in.GlobalSecondaryIndexUpdates {
		switch {
		case u == indexUpdate{}:
			return fault.Parameter("One of GlobalSecondaryIndexUpdate.Update, GlobalSecondaryIndexUpdate.Create, GlobalSecondaryIndexUpdate.Delete must not be null")
		case u != indexUpdate{Create: u.Create} && u != indexUpdate{Update: u.Update} && u != indexUpdate{Delete: u.Delete}:
			return fault.Parameter("Only one global secondary index action is allowed per GlobalSecondaryIndexUpdate object")
		case u.Update == nil:
			reshapes++
		case u.Update.refuse() != nil:
			return u.Update.refuse()
		}
	}
	switch {
	case reshapes > 1:
		return fault.New(fault.LimitExceeded, "Subscriber limit exceeded: Only 1 online index can be created or deleted simultaneously per table")
	case len(in.GlobalSecondaryIndexUpdates) == 0 && in.ProvisionedThroughput == nil && in.BillingMode == "" && in.StreamSpecification == nil &&
		in.TableClass == "" && in.DeletionProtectionEnabled == nil && in.SSESpecification == nil:
		return fault.Invalid("At least one of ProvisionedThroughput, BillingMode, UpdateStreamEnabled, GlobalSecondaryIndexUpdates or SSESpecification or ReplicaUpdates is required")
	}
	return nil
}

func (c *call) updateTable(in *updateRequest) (any, error) {
	var v constraints
	if in.constrain(&v); v != nil {
		return nil, v.err()
	}
	if err := in.check(); err != nil {
		return nil, err
	}
	t, err := c.alter(*in.TableName, func(t *catalog.Table) error {
		if err := cmp.Or(in.changeBilling(t), in.changeIndexes(t), c.switchStream(in.StreamSpecification, t)); err != nil {
			return err
		}
		c.applySettings(&in.settings, t)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tableReply{describe(t, statusUpdating)}, nil
}

func (in *updateRequest) changeBilling(t *catalog.Table) error {
	switch next := in.ProvisionedThroughput.resolve(); {
	case in.BillingMode == billedByRequest:
		t.Throughput = next
		for _, x := range t.Indexes {
			x.Throughput = next
		}
	case in.ProvisionedThroughput == nil && in.BillingMode == billedByProvision && t.OnDemand():
		return errNoThroughput
	case in.ProvisionedThroughput == nil:
	case in.BillingMode == "" && t.OnDemand():
		return errOnDemandThroughput
	case next == t.Throughput && len(in.GlobalSecondaryIndexUpdates) == 0:
		return fault.Invalid("The provisioned throughput for the table will not change. The requested value equals the current value. "+
			"Current ReadCapacityUnits provisioned for the table: %[1]d. Requested ReadCapacityUnits: %[1]d. "+
			"Current WriteCapacityUnits provisioned for the table: %[2]d. Requested WriteCapacityUnits: %[2]d.", next.Read, next.Write)
	default:
		t.Throughput = next
	}
	return nil
}

func (in *updateRequest) changeIndexes(t *catalog.Table) error {
	for _, u := range in.GlobalSecondaryIndexUpdates {
		if err := in.changeIndex(t, u); err != nil {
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

func (in *updateRequest) changeIndex(t *catalog.Table, u indexUpdate) error {
	if u.Create != nil {
		if t.Index(*u.Create.IndexName) != nil {
			return fault.Invalid("Attempting to create an index which already exists")
		}
		x, err := u.Create.addTo(t, in.AttributeDefinitions, false)
		if err != nil {
			return err
		}
		x.Backfilling = true
		return in.AttributeDefinitions.checkAgainst(t)
	}
	name := cmp.Or(u.Update, u.Delete).IndexName
	switch x := t.Index(name); {
	case x == nil || x.Local:
		return fault.New(fault.ResourceNotFound, "Requested resource not found: Index %s for table %s", name, t.Name)
	case u.Update != nil:
		x.Throughput = u.Update.ProvisionedThroughput.resolve()
	default:
		t.Indexes = slices.DeleteFunc(t.Indexes, func(other *catalog.Index) bool { return other == x })
	}
	return nil
}

// switchStream disables a stream, or checks that one can be enabled.
func (c *call) switchStream(wanted *streamSpecification, t *catalog.Table) error {
	switch {
	case wanted == nil:
	case *wanted.StreamEnabled && t.Streaming():
		return fault.Invalid("Table already has an enabled stream: %s", streamARN(t.Stream))
	case *wanted.StreamEnabled:
	case !t.Streaming():
		return fault.Invalid("Table has no stream to disable: %s", t.Name)
	default:
		t.Stream.Disabled = c.now()
	}
	return nil
}
