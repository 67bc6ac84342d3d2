package capacity

import (
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/row"
)

// AWS's limits.
const (
	partitionReadUnits  = 3000
	partitionWriteUnits = 1000
	burstSeconds        = 300
)

// A Throttle holds this node's requests to provisioned or maximum throughput and to the
// limits of one partition key. A request's cost is known only afterwards, so it
// is admitted while anything is left and may run up a debt. A nil Throttle
// admits everything.
type Throttle struct {
	now func() time.Time

	mu       sync.Mutex
	accounts map[meter]*account
	second   int64
	keys     map[meter]float64 // units used in this second
}

// A meter is the reads or the writes of a table, a global index, or a key of either.
type meter struct {
	table row.TableID
	write bool
	key   string
}

type account struct {
	balance float64
	at      time.Time
}

// NewThrottle returns a throttle that runs on the given clock.
func NewThrottle(now func() time.Time) *Throttle {
	return &Throttle{now: now, accounts: map[meter]*account{}}
}

// budget returns the meter and the rate, or zero, that work on a table or its
// index counts toward. A local index has none of its own.
func budget(t *catalog.Table, x *catalog.Index, write bool) (meter, float64) {
	id, capacity := t.ID, &t.Capacity
	if x != nil && !x.Local {
		id, capacity = x.ID, &x.Capacity
	}
	throughput := capacity.Throughput
	if t.OnDemand() {
		throughput = capacity.MaxOnDemand
	}
	if write {
		return meter{table: id, write: true}, float64(throughput.Write)
	}
	return meter{table: id}, float64(throughput.Read)
}

// A limit is one of AWS's names for what a request has run into.
type limit string

const (
	provisionedLimit limit = "ProvisionedThroughputExceeded"
	onDemandLimit    limit = "MaxOnDemandThroughputExceeded"
	keyLimit         limit = "KeyRangeThroughputExceeded"
)

// spend takes units from a table or index, and from its key if there is one. It
// returns the limit that has nothing left, if any.
func (th *Throttle) spend(t *catalog.Table, x *catalog.Index, key item.Value, write bool, units float64) (reached limit) {
	th.mu.Lock()
	defer th.mu.Unlock()
	now := th.now()
	m, rate := budget(t, x, write)
	if key.Exists() && !th.spendOnKey(meter{m.table, write, key.Text}, now, units) {
		reached = keyLimit
	}
	switch {
	case rate == 0 || th.spendOnAccount(m, rate, now, units):
		return reached
	case t.OnDemand():
		return onDemandLimit
	}
	return provisionedLimit
}

// spendOnAccount reports whether something is left. An account opens with one second's units.
func (th *Throttle) spendOnAccount(m meter, rate float64, now time.Time, units float64) bool {
	a := th.accounts[m]
	if a == nil {
		a = &account{balance: rate, at: now}
		th.accounts[m] = a
	}
	earned := rate * max(0, now.Sub(a.at).Seconds())
	a.balance = min(a.balance+earned, rate*burstSeconds) - units
	a.at = now
	return a.balance > 0
}

// spendOnKey reports whether something is left in this second.
func (th *Throttle) spendOnKey(m meter, now time.Time, units float64) bool {
	if th.keys == nil || th.second != now.Unix() {
		th.second = now.Unix()
		th.keys = map[meter]float64{}
	}
	th.keys[m] += units
	if m.write {
		return th.keys[m] < partitionWriteUnits
	}
	return th.keys[m] < partitionReadUnits
}

// admit refuses work on a table, or on its index x, that has nothing left.
func (th *Throttle) admit(t *catalog.Table, x *catalog.Index, key item.Value, write bool) error {
	reached := th.spend(t, x, key, write, 0)
	if reached == "" {
		return nil
	}
	operation := "Read"
	if write {
		operation = "Write"
	}
	refusal := &fault.Error{Type: fault.ThroughputExceeded, Message: tableMessage}
	refusal.Throttled = &fault.Throttled{Reason: "Table" + operation + string(reached), Resource: t.Name}
	if x != nil && !x.Local {
		refusal.Message = indexMessage
		refusal.Throttled = &fault.Throttled{Reason: "Index" + operation + string(reached), Resource: t.Name + "/index/" + x.Name}
	}
	if reached == onDemandLimit {
		refusal.Type = fault.Throttling
		refusal.Message = onDemandMessage
	}
	return refusal
}

const (
	tableMessage = "The level of configured provisioned throughput for the table was exceeded. " +
		"Consider increasing your provisioning level with the UpdateTable API."
	indexMessage = "The level of configured provisioned throughput for one or more global secondary indexes of the table was exceeded. " +
		"Consider increasing your provisioning level for the under-provisioned global secondary indexes with the UpdateTable API."
	onDemandMessage = "Throughput exceeds the maximum OnDemandThroughput configured on table or index"
)

// AdmitRead refuses a read of a table, or of its index x, that has nothing left.
// The partition key is missing for a scan.
func (th *Throttle) AdmitRead(t *catalog.Table, x *catalog.Index, key item.Value) error {
	if th == nil {
		return nil
	}
	return th.admit(t, x, key, false)
}

// AdmitWrite refuses a write if the table, the key or a global index has nothing left.
func (th *Throttle) AdmitWrite(t *catalog.Table, key item.Value) error {
	if th == nil {
		return nil
	}
	err := th.admit(t, nil, key, true)
	for _, x := range t.Indexes {
		if err == nil && !x.Local {
			err = th.admit(t, x, item.Value{}, true)
		}
	}
	return err
}

// AdmitEntries refuses a write that would touch a key of a global index that has
// nothing left. Which keys those are is known only with the old item in hand.
func (th *Throttle) AdmitEntries(t *catalog.Table, o store.Outcome) error {
	writes, err := entryWrites(t, o)
	for _, w := range writes {
		if err == nil && !w.Index.Local {
			err = th.admit(t, w.Index, w.Partition, true)
		}
	}
	return err
}

// Charge records what an admitted request used.
func (th *Throttle) Charge(u Use, key item.Value) {
	if th == nil {
		return
	}
	if u.Base > 0 {
		th.spend(u.Table, nil, key, u.Write, u.Base)
	}
	if u.Write {
		for _, w := range u.Entries {
			th.spend(u.Table, w.Index, w.Partition, true, w.Units())
		}
		return
	}
	for name, units := range u.Indexes {
		th.spend(u.Table, u.Table.Index(name), key, false, units)
	}
}
