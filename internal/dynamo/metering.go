package dynamo

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// A meter admits a request's reads and writes, charges for them, and gives the
// reports that the request asks for in its two exported fields.
type meter struct {
	ReturnConsumedCapacity      string
	ReturnItemCollectionMetrics string

	transactional bool
	mu            sync.Mutex // the members of a batch share a meter
	uses          []capacity.Use
	collections   map[string][]*collectionMetrics
}

func (m *meter) constrain(v *constraints) {
	v.capacityReport(m.ReturnConsumedCapacity)
	v.collectionReport(m.ReturnItemCollectionMetrics)
}

func (m *meter) reports() bool {
	return m.ReturnConsumedCapacity != "" && m.ReturnConsumedCapacity != "NONE"
}

func partitionOf(t *catalog.Table, key item.Item) item.Value { return key.Get(t.Keys[0].Name) }

func (m *meter) charge(c *call, u capacity.Use, partition item.Value) {
	if m.transactional {
		u = u.Transactional()
	}
	c.throttle.Charge(u, partition)
	if !m.reports() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if i := slices.IndexFunc(m.uses, func(other capacity.Use) bool { return other.Table.ID == u.Table.ID }); i >= 0 {
		m.uses[i].Add(u)
	} else {
		m.uses = append(m.uses, u)
	}
}

// read reads an item.
func (m *meter) read(c *call, l store.Lookup, consistent bool) (item.Stored, error) {
	partition := partitionOf(l.Table, l.Key)
	if err := c.throttle.AdmitRead(l.Table, nil, partition); err != nil {
		return nil, err
	}
	found, err := c.lookUp(l, consistent)
	if errors.Is(err, budget.ErrShort) {
		return nil, err
	}
	m.charge(c, capacity.Read(l.Table, nil, found.Size(), consistent), partition)
	m.watchRead(c, l.Table, nil, partition, found.Size(), consistent)
	return found, err
}

// apply makes a write. A failed condition is charged for too.
func (m *meter) apply(c *call, w *store.Write) (store.Outcome, error) {
	if err := c.admitWrite(w); err != nil {
		return store.Outcome{}, err
	}
	w.Memory = &c.memory
	o, err := c.store.Write(c.ctx, w)
	if fault.Is(err, fault.ConditionFailed) {
		o.New = o.Old
	} else if err != nil {
		return o, err
	}
	return o, cmp.Or(err, m.wrote(c, w, o))
}

var errCollectionFull = fault.New(fault.ItemCollectionTooLarge, "Collection size exceeded.")

// admitWrite holds a write to the throttle's limits: at once, or when its outcome is known.
func (c *call) admitWrite(w *store.Write) error {
	throttle := c.throttle
	if throttle == nil {
		return nil
	}
	partition := partitionOf(w.Table, w.Key)
	if err := throttle.AdmitWrite(w.Table, partition); err != nil {
		return err
	}
	collectionFull := false
	if w.Table.HasLocalIndex() && (w.Put != nil || w.Update != nil) {
		size, err := c.collections.Size(c.ctx, w.Table, partition)
		if err != nil {
			return err
		}
		collectionFull = size >= c.collections.Limit
	}
	w.Admit = func(t *catalog.Table, o store.Outcome) error {
		if collectionFull && o.New.Size() > o.Old.Size() {
			return errCollectionFull
		}
		return throttle.AdmitEntries(t, o)
	}
	return nil
}

type collectionMetrics struct {
	ItemCollectionKey   item.Item
	SizeEstimateRangeGB [2]int64
}

// A footprint is what is accounted for of a write. Unlike its outcome, it is small.
type footprint struct {
	use    capacity.Use
	bytes  int   // of the larger of the old and the new item
	growth int64 // of its item collection
}

func footprintOf(t *catalog.Table, o store.Outcome) (f footprint, err error) {
	f.bytes = max(o.Old.Size(), o.New.Size())
	f.use, err = capacity.Write(t, o)
	if err == nil && t.HasLocalIndex() {
		f.growth, err = capacity.Growth(t, o)
	}
	return f, err
}

// wrote accounts for a write that has been made.
func (m *meter) wrote(c *call, w *store.Write, o store.Outcome) error {
	weight := c.tracker.Sample()
	if weight == 0 && c.throttle == nil && !m.reports() && !w.Table.HasLocalIndex() {
		return nil
	}
	f, err := footprintOf(w.Table, o)
	if err != nil {
		return err
	}
	return m.account(c, w, f, weight)
}

// account is wrote for a write that has been measured, with the weight of the tracker's sample.
func (m *meter) account(c *call, w *store.Write, f footprint, weight int) error {
	t, partition := w.Table, partitionOf(w.Table, w.Key)
	m.watchWrite(c, f.use, partition, f.bytes, weight)
	m.charge(c, f.use, partition)
	if !t.HasLocalIndex() {
		return nil
	}
	c.collections.Note(t, partition, f.growth)
	if m.ReturnItemCollectionMetrics != "SIZE" {
		return nil
	}
	size, err := c.collections.Size(c.ctx, t, partition)
	if err != nil { // not wrapped: "unavailable" would promise that nothing was written
		return fault.New(fault.Internal, "The write was made, but its item collection could not be measured: %v", err)
	}
	key := t.Keys[:1].Of(w.Key)
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.ContainsFunc(m.collections[t.Name], func(seen *collectionMetrics) bool { return seen.ItemCollectionKey.Equal(key) }) {
		return nil
	}
	if m.collections == nil {
		m.collections = map[string][]*collectionMetrics{}
	}
	m.collections[t.Name] = append(m.collections[t.Name], &collectionMetrics{key, [2]int64{size >> 30, size>>30 + 1}})
	return nil
}

type units struct {
	CapacityUnits      *float64
	ReadCapacityUnits  float64
	WriteCapacityUnits float64
}

type consumedCapacity struct {
	TableName string
	units
	Table                  *units
	LocalSecondaryIndexes  map[string]units
	GlobalSecondaryIndexes map[string]units
}

func (m *meter) breakDown(u capacity.Use, n float64) units {
	switch {
	case !m.transactional:
		return units{CapacityUnits: &n}
	case u.Write:
		return units{CapacityUnits: &n, WriteCapacityUnits: n}
	}
	return units{CapacityUnits: &n, ReadCapacityUnits: n}
}

// consumed returns the report on each table, if one was asked for.
func (m *meter) consumed() (reports []*consumedCapacity) {
	for _, u := range m.uses {
		r := &consumedCapacity{TableName: u.Table.Name, units: m.breakDown(u, u.Total())}
		reports = append(reports, r)
		if m.ReturnConsumedCapacity != "INDEXES" {
			continue
		}
		r.Table = new(m.breakDown(u, u.Base))
		for name, n := range u.Indexes {
			kind := &r.GlobalSecondaryIndexes
			if x := u.Table.Index(name); x != nil && x.Local {
				kind = &r.LocalSecondaryIndexes
			}
			if *kind == nil {
				*kind = map[string]units{}
			}
			(*kind)[name] = m.breakDown(u, n)
		}
	}
	return reports
}

// sole returns the one member that a request on a single table has in a report, if any.
func sole[T any](members []*T) *T {
	if len(members) == 0 {
		return nil
	}
	return members[0]
}

// report returns the reply of a request on one table, or nil if it has nothing to report.
func (m *meter) report(t *catalog.Table) any {
	if m.uses == nil && m.collections == nil {
		return nil
	}
	return struct {
		ConsumedCapacity      *consumedCapacity
		ItemCollectionMetrics *collectionMetrics
	}{sole(m.consumed()), sole(m.collections[t.Name])}
}
