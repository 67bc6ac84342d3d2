// Package capacity counts capacity units as AWS does, and can hold requests to AWS's limits.
package capacity

import (
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

const (
	readUnitBytes  = 4 << 10
	writeUnitBytes = 1 << 10
)

func started(size, unit int) float64 { return float64(max(1, (size+unit-1)/unit)) }

// A Use is the units that a request took of one table.
type Use struct {
	Table   *catalog.Table
	Write   bool
	Base    float64 // of the table itself
	Indexes map[string]float64
	// Entries is what one write did to the indexes. Add does not keep it.
	Entries []EntryWrite
}

// Read returns the use of reading so many bytes from a table, or from its index x if that is not nil.
func Read(t *catalog.Table, x *catalog.Index, size int, consistent bool) Use {
	units := started(size, readUnitBytes)
	if !consistent {
		units /= 2
	}
	if x != nil {
		return Use{Table: t, Indexes: map[string]float64{x.Name: units}}
	}
	return Use{Table: t, Base: units}
}

// Write returns the use of a write: by the larger of the old and new item, and
// by each index entry that it touches.
func Write(t *catalog.Table, o store.Outcome) (Use, error) {
	u := Use{Table: t, Write: true, Base: started(max(o.Old.Size(), o.New.Size()), writeUnitBytes)}
	var err error
	u.Entries, err = entryWrites(t, o)
	for _, w := range u.Entries {
		u.addIndex(w.Index.Name, w.Units())
	}
	return u, err
}

func (u *Use) addIndex(name string, units float64) {
	if u.Indexes == nil {
		u.Indexes = map[string]float64{}
	}
	u.Indexes[name] += units
}

// Add adds another use of the same table.
func (u *Use) Add(other Use) {
	u.Base += other.Base
	for name, units := range other.Indexes {
		u.addIndex(name, units)
	}
}

// Transactional returns the use of the same work in a transaction, which visits the item twice.
func (u Use) Transactional() Use {
	u.Base *= 2
	return u
}

// Total returns the units of the table and its indexes together.
func (u Use) Total() float64 {
	total := u.Base
	for _, units := range u.Indexes {
		total += units
	}
	return total
}
