package store

import (
	"bytes"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

const (
	valueColumn               = catalog.ItemColumn // an item, an index entry, or a record of a stream or the ledger
	intentColumn row.ColumnID = 2
)

// A place is the row of an item or of an index entry.
type place struct {
	table      row.TableID
	key        row.Key
	clustering []byte
}

// placeOf returns where the table, or its index x if that is not nil, keeps an
// item. Entries with equal index keys are told apart by the table's keys.
func placeOf(t *catalog.Table, x *catalog.Index, it item.Item) place {
	keys := t.EntryKeys(x)
	p := place{table: storageOf(t, x), key: partitionKey(keys.PartitionOf(it)), clustering: make([]byte, 0, 32)}
	for _, k := range keys.Sort() {
		p.clustering = item.AppendComponent(p.clustering, it.Get(k.Name))
	}
	p.clustering = append(p.clustering, row.At)
	return p
}

func storageOf(t *catalog.Table, x *catalog.Index) row.TableID {
	if x != nil {
		return x.ID
	}
	return t.ID
}

func partitionKey(v item.Value) row.Key {
	raw := item.AppendKey(make([]byte, 0, 64), v)
	return row.AppendKey(make([]byte, 0, len(raw)+8), raw)
}

func (p place) query() *row.Query {
	return &row.Query{Table: p.table, Key: p.key, Slices: []row.Slice{row.RowSlice(p.clustering)}, Limit: 1, Point: true}
}

func (p place) queryWithin(memory *budget.Reservation) *row.Query {
	q := p.query()
	q.Memory = memory
	return q
}

func (p place) update(cells ...row.Cell) row.Update {
	return cellUpdate(p.table, p.key, p.clustering, cells...)
}

// A state is what an item's row holds. It aliases the entry that it came from.
type state struct {
	item    item.Stored
	version int64 // of the last write or deletion of the item
	intent  []byte
}

// stateOf decodes a row. Only cells are ever deleted, so no other entry bears on it.
func stateOf(e *row.Entry) (s state) {
	_, cells := row.DecodeBody(e.Body)
	for c := (row.Cell{}); cells.Next(&c); {
		if c.Column == valueColumn {
			s.item, s.version = c.Value, c.Timestamp
		} else {
			s.intent = c.Value
		}
	}
	return s
}

// readState returns a copy of the one row that the iterator may have, which claim then covers.
func readState(it row.Iterator, claim *budget.Claim) (s state, err error) {
	if it.NextPartition() != nil {
		if e := it.Next(); e != nil {
			if err := claim.Cover(len(e.Body)); err != nil {
				return s, err
			}
			s = stateOf(&row.Entry{Body: bytes.Clone(e.Body)})
		}
	}
	return s, it.Err()
}
