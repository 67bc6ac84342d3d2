package capacity

import (
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// AWS's limits.
const (
	partitionReadUnits  = 3000
	partitionWriteUnits = 1000
	burstSeconds        = 300
)

// A Throttle holds this node's requests to provisioned throughput and to the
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

// budget returns the meter and the provisioned rate, or zero, that work on a
// table or its index counts toward. A local index has none of its own.
func budget(t *catalog.Table, x *catalog.Index, write bool) (meter, float64) {
	id, throughput := t.ID, t.Throughput
	if x != nil && !x.Local {
		id, throughput = x.ID, x.Throughput
	}
	if write {
		return meter{table: id, write: true}, float64(throughput.Write)
	}
	return meter{table: id}, float64(throughput.Read)
}

// spend takes units from a table or index, and from its key if there is one, and
// reports whether both have something left. An account opens with one second's units.
func (th *Throttle) spend(t *catalog.Table, x *catalog.Index, key item.Value, write bool, units float64) bool {
	th.mu.Lock()
	defer th.mu.Unlock()
	now, left := th.now(), true
	m, rate := budget(t, x, write)
	if rate > 0 {
		a := th.accounts[m]
		if a == nil {
			a = &account{balance: rate, at: now}
			th.accounts[m] = a
		}
		a.balance, a.at = min(a.balance+rate*max(0, now.Sub(a.at).Seconds()), rate*burstSeconds)-units, now
		left = a.balance > 0
	}
	if !key.Exists() {
		return left
	}
	if th.keys == nil || th.second != now.Unix() {
		th.second, th.keys = now.Unix(), map[meter]float64{}
	}
	m.key = key.Text
	th.keys[m] += units
	if write {
		return left && th.keys[m] < partitionWriteUnits
	}
	return left && th.keys[m] < partitionReadUnits
}

var (
	errTable = fault.New(fault.ThroughputExceeded, "The level of configured provisioned throughput for the table was exceeded. "+
		"Consider increasing your provisioning level with the UpdateTable API.")
	errIndex = fault.New(fault.ThroughputExceeded, "The level of configured provisioned throughput for one or more global secondary indexes of the table was exceeded. "+
		"Consider increasing your provisioning level for the under-provisioned global secondary indexes with the UpdateTable API.")
)

// AdmitRead refuses a read of a table, or of its index x, that has nothing left.
// The partition key is missing for a scan.
func (th *Throttle) AdmitRead(t *catalog.Table, x *catalog.Index, key item.Value) error {
	switch {
	case th == nil || th.spend(t, x, key, false, 0):
		return nil
	case x != nil && !x.Local:
		return errIndex
	}
	return errTable
}

// AdmitWrite refuses a write if the table, the key or a global index has nothing left.
func (th *Throttle) AdmitWrite(t *catalog.Table, key item.Value) error {
	if th == nil {
		return nil
	}
	if !th.spend(t, nil, key, true, 0) {
		return errTable
	}
	for _, x := range t.Indexes {
		if !x.Local && !th.spend(t, x, item.Value{}, true, 0) {
			return errIndex
		}
	}
	return nil
}

// Charge records what an admitted request used.
func (th *Throttle) Charge(u Use, key item.Value) {
	if th == nil {
		return
	}
	if u.Base > 0 {
		th.spend(u.Table, nil, key, u.Write, u.Base)
	}
	for name, units := range u.Indexes {
		if x := u.Table.Index(name); u.Write && !x.Local {
			th.spend(u.Table, x, item.Value{}, true, units) // the index has another key
		} else {
			th.spend(u.Table, x, key, u.Write, units)
		}
	}
}
