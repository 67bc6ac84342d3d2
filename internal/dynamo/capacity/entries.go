package capacity

import (
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// An EntryWrite is the writing or removal of one entry of an index.
type EntryWrite struct {
	Index     *catalog.Index
	Partition item.Value
	Bytes     int
}

// Units returns the write units of the entry.
func (w EntryWrite) Units() float64 { return started(w.Bytes, writeUnitBytes) }

// entryWrites returns what a write to a table does to its indexes. An entry that
// moves is two writes, and one that is replaced counts by its larger version.
func entryWrites(t *catalog.Table, o store.Outcome) (writes []EntryWrite, err error) {
	if len(t.Indexes) == 0 {
		return nil, nil
	}
	c, err := store.NewChange(t, o)
	for _, x := range t.Indexes {
		removed, written := c.IndexWrites(x)
		if removed != nil {
			writes = append(writes, EntryWrite{x, x.Keys.PartitionOf(removed), removed.Size()})
		}
		if written == nil {
			continue
		}
		size := written.Size()
		if removed == nil {
			size = max(size, t.Entry(x, c.Old).Size())
		}
		writes = append(writes, EntryWrite{x, x.Keys.PartitionOf(written), size})
	}
	return writes, err
}
