package dynamo

import (
	"cmp"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	maxUnits = 1_000_000_000_000
	// noMaximum removes a maximum of on-demand throughput.
	noMaximum = -1
)

// capacitySettings is the parameters that a table and a global index share.
type capacitySettings struct {
	ProvisionedThroughput *throughput
	OnDemandThroughput    *onDemandThroughput
	WarmThroughput        *warmThroughput
}

// initialize applies the rest of the settings to a new table or index that has its provisioned throughput.
// Here and below, index is empty for a table.
func (s *capacitySettings) initialize(c *catalog.Capacity, index string) error {
	floor := "initial throughput for OnDemand"
	if !c.OnDemand() {
		floor = "the capacity units of ProvisionedThroughput"
	}
	return cmp.Or(s.OnDemandThroughput.applyTo(c, index, false), s.WarmThroughput.applyTo(c, index, floor))
}

// update applies the rest of the settings to an old table or index that has its new provisioned throughput.
func (s *capacitySettings) update(c *catalog.Capacity, index string) error {
	const floor = "current WarmThroughput, decreasing WarmThroughput is not supported"
	return cmp.Or(s.OnDemandThroughput.applyTo(c, index, true), s.WarmThroughput.applyTo(c, index, floor))
}

type throughput struct{ ReadCapacityUnits, WriteCapacityUnits *int }

func (t *throughput) constrain(v *constraints, field string) {
	if t == nil {
		return
	}
	v.required(field+".writeCapacityUnits", t.WriteCapacityUnits != nil)
	v.between(field+".writeCapacityUnits", t.WriteCapacityUnits, 1, maxUnits)
	v.required(field+".readCapacityUnits", t.ReadCapacityUnits != nil)
	v.between(field+".readCapacityUnits", t.ReadCapacityUnits, 1, maxUnits)
}

func (t *throughput) resolve() catalog.Throughput {
	if t == nil {
		return catalog.Throughput{}
	}
	return catalog.Throughput{Read: int64(*t.ReadCapacityUnits), Write: int64(*t.WriteCapacityUnits)}
}

type throughputDescription struct {
	ReadCapacityUnits, WriteCapacityUnits, NumberOfDecreasesToday *int64
	LastIncreaseDateTime, LastDecreaseDateTime                    float64
}

func describeThroughput(c *catalog.Capacity, now time.Time) *throughputDescription {
	return &throughputDescription{
		ReadCapacityUnits: &c.Throughput.Read, WriteCapacityUnits: &c.Throughput.Write, NumberOfDecreasesToday: new(c.DecreasesOn(now)),
		LastIncreaseDateTime: epochSeconds(c.History.Increased), LastDecreaseDateTime: epochSeconds(c.History.Decreased),
	}
}

type onDemandThroughput struct{ MaxReadRequestUnits, MaxWriteRequestUnits *int64 }

// applyTo leaves alone the maximum that is not given.
func (o *onDemandThroughput) applyTo(c *catalog.Capacity, index string, removable bool) error {
	if o == nil {
		return nil
	}
	subject := "table"
	if index != "" {
		subject = "index : " + index
	}
	set := func(name string, wanted, maximum *int64) error {
		switch {
		case wanted == nil:
		case !c.OnDemand():
			return fault.Parameter("%s for OnDemandThroughput cannot be specified when the table BillingMode is PROVISIONED", name)
		case *wanted == noMaximum && removable:
			*maximum = 0
		case *wanted < 1 || *wanted > maxUnits:
			return fault.Parameter("Requested %s for OnDemandThroughput for %s is outside of valid range", name, subject)
		default:
			*maximum = *wanted
		}
		return nil
	}
	return cmp.Or(
		set("MaxReadRequestUnits", o.MaxReadRequestUnits, &c.MaxOnDemand.Read),
		set("MaxWriteRequestUnits", o.MaxWriteRequestUnits, &c.MaxOnDemand.Write),
	)
}

func describeOnDemand(c *catalog.Capacity) (d onDemandThroughput) {
	if c.MaxOnDemand.Read > 0 {
		d.MaxReadRequestUnits = &c.MaxOnDemand.Read
	}
	if c.MaxOnDemand.Write > 0 {
		d.MaxWriteRequestUnits = &c.MaxOnDemand.Write
	}
	return d
}

type warmThroughput struct{ ReadUnitsPerSecond, WriteUnitsPerSecond *int64 }

// applyTo can only raise it. Floor is what an error calls the present value.
func (w *warmThroughput) applyTo(c *catalog.Capacity, index, floor string) error {
	if w == nil {
		return nil
	}
	subject := "table"
	if index != "" {
		subject = "index " + index
	}
	raise := func(name string, wanted *int64, current int64, warm *int64) error {
		switch {
		case wanted == nil:
		case *wanted < current:
			return fault.Parameter("Requested %s for WarmThroughput for %s is lower than %s", name, subject, floor)
		default:
			*warm = *wanted
		}
		return nil
	}
	current := c.WarmThroughput()
	return cmp.Or(
		raise("ReadUnitsPerSecond", w.ReadUnitsPerSecond, current.Read, &c.Warm.Read),
		raise("WriteUnitsPerSecond", w.WriteUnitsPerSecond, current.Write, &c.Warm.Write),
	)
}

type warmDescription struct {
	ReadUnitsPerSecond, WriteUnitsPerSecond int64
	Status                                  string
}

func describeWarm(c *catalog.Capacity, status string) warmDescription {
	warm := c.WarmThroughput()
	return warmDescription{ReadUnitsPerSecond: warm.Read, WriteUnitsPerSecond: warm.Write, Status: status}
}
