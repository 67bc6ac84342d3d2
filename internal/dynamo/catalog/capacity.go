package catalog

import "time"

// Throughput is capacity units a second.
type Throughput struct {
	Read  int64 `json:"read"`
	Write int64 `json:"write"`
}

func (t Throughput) atLeast(other Throughput) Throughput {
	return Throughput{Read: max(t.Read, other.Read), Write: max(t.Write, other.Write)}
}

// The warm throughput with which AWS starts whatever is billed by request.
const (
	onDemandWarmRead  = 12_000
	onDemandWarmWrite = 4_000
)

// Capacity is the settings that a table and each of its global indexes have apart.
type Capacity struct {
	// Throughput is what is provisioned: zero when billed by request.
	Throughput Throughput `json:"throughput,omitzero"`
	// MaxOnDemand limits what is billed by request. Zero is no limit.
	MaxOnDemand Throughput `json:"max_on_demand,omitzero"`
	// Warm is the warm throughput that was asked for, if any was.
	Warm     Throughput `json:"warm,omitzero"`
	Insights Insights   `json:"insights,omitzero"`
	History  History    `json:"history,omitzero"`
}

// Insights is the setting of contributor insights, which is stored and has no effect.
type Insights struct {
	// Mode is empty while they are off.
	Mode    string    `json:"mode,omitzero"`
	Changed time.Time `json:"changed"`
}

// History is what a description tells of past changes. Nobody asks for it, so below
// its feature level it is left out and not refused.
type History struct {
	Increased time.Time `json:"increased,omitzero"`
	Decreased time.Time `json:"decreased,omitzero"`
	// Decreases counts those of the UTC day of the last.
	Decreases int64 `json:"decreases,omitzero"`
	// Peak is the warm throughput before the last change, since that never falls.
	Peak Throughput `json:"peak,omitzero"`
	// OnDemand is when a table that has changed its billing mode was last set to be billed by request.
	OnDemand time.Time `json:"on_demand,omitzero"`
	// Class is when a table's class last changed.
	Class time.Time `json:"class,omitzero"`
}

// OnDemand reports whether requests are billed, and no throughput is provisioned.
func (c *Capacity) OnDemand() bool { return c.Throughput == Throughput{} }

// WarmThroughput returns what AWS would call ready to serve at once.
func (c *Capacity) WarmThroughput() Throughput {
	least := c.Throughput
	if c.OnDemand() {
		least = Throughput{Read: onDemandWarmRead, Write: onDemandWarmWrite}
	}
	return least.atLeast(c.Warm).atLeast(c.History.Peak)
}

// DecreasesOn returns how often throughput was decreased on the UTC day of a time.
func (c *Capacity) DecreasesOn(now time.Time) int64 {
	const day = 24 * time.Hour
	if !c.History.Decreased.Truncate(day).Equal(now.Truncate(day)) {
		return 0
	}
	return c.History.Decreases
}

// Provision changes the throughput, or with zero, has requests billed instead.
func (c *Capacity) Provision(next Throughput, now time.Time) {
	old := c.Throughput
	if next == old {
		return
	}
	switched := c.OnDemand() || next == Throughput{}
	c.History.Peak = c.WarmThroughput()
	c.Throughput = next
	c.MaxOnDemand = Throughput{}
	if switched {
		return
	}
	if next.Read > old.Read || next.Write > old.Write {
		c.History.Increased = now
	}
	if next.Read < old.Read || next.Write < old.Write {
		c.History.Decreases = c.DecreasesOn(now) + 1
		c.History.Decreased = now
	}
}

// LastOnDemand returns when the table was last set to be billed by request, or zero if it never was.
func (t *Table) LastOnDemand() time.Time {
	if t.OnDemand() && t.History.OnDemand.IsZero() {
		return t.Created
	}
	return t.History.OnDemand
}

// capacities returns the table's and its indexes'.
func (t *Table) capacities() []*Capacity {
	all := []*Capacity{&t.Capacity}
	for _, x := range t.Indexes {
		all = append(all, &x.Capacity)
	}
	return all
}

func (t *Table) forgetHistory() {
	for _, c := range t.capacities() {
		c.History = History{}
	}
}
