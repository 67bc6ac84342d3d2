package store

import (
	"bytes"
	"context"
	"math"
	"math/bits"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// ReplyCopies is how often an item that has been read is held: by itself, and twice as a reply is encoded.
const ReplyCopies = 3

// Get returns an item, which may be missing. It takes ReplyCopies times its length from memory, for good.
func (s *Store) Get(ctx context.Context, l Lookup, consistent bool, memory *budget.Reservation) (item.Stored, error) {
	p := placeOf(l.Table, nil, l.Key)
	current, err := s.stateAt(ctx, p, consistent, memory)
	found := current.item
	if err == nil && consistent && current.intent != nil {
		found, err = s.committedItem(ctx, l.Table, p, current)
	}
	if err == nil {
		err = memory.Take(ReplyCopies * len(found))
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// stateAt leaves it to its caller to count what that keeps.
func (s *Store) stateAt(ctx context.Context, p place, consistent bool, memory *budget.Reservation) (state, error) {
	it, err := s.read(ctx, p.queryWithin(memory), consistent)
	if err != nil {
		return state{}, err
	}
	defer it.Close()
	claim := memory.Claim()
	defer claim.Release()
	return readState(it, &claim)
}

// A SortCondition limits a query by the sort key. The zero value does not.
type SortCondition struct {
	// Prefix is the values that the sort key's leading attributes must have. The rest is about the attribute after them.
	Prefix   []item.Value
	Operator expr.Operator // a comparison other than NotEqual, or Between or BeginsWith
	Values   []item.Value
}

// bound returns the position just before or after the entries whose sort key begins with the prefix and then these values.
func (c SortCondition) bound(side byte, next ...item.Value) (position []byte) {
	for _, v := range c.Prefix {
		position = item.AppendComponent(position, v)
	}
	for _, v := range next {
		position = item.AppendComponent(position, v)
	}
	return append(position, side)
}

func (c SortCondition) slice() row.Slice {
	s := row.Whole
	if len(c.Prefix) > 0 {
		s = row.Slice{Start: c.bound(row.Before), End: c.bound(row.After)}
	}
	switch c.Operator {
	case expr.Equal, expr.Between:
		s.Start = c.bound(row.Before, c.Values[0])
		s.End = c.bound(row.After, c.Values[len(c.Values)-1])
	case expr.Less:
		s.End = c.bound(row.Before, c.Values[0])
	case expr.LessOrEqual:
		s.End = c.bound(row.After, c.Values[0])
	case expr.Greater:
		s.Start = c.bound(row.After, c.Values[0])
	case expr.GreaterOrEqual:
		s.Start = c.bound(row.Before, c.Values[0])
	case expr.BeginsWith:
		s.Start = c.bound(row.Before, c.Values[0])
		if end, ok := item.PrefixEnd(c.Values[0].Text); ok {
			s.End = c.bound(row.Before, item.Value{Type: item.Binary, Text: end})
		}
	}
	return s
}

// A Selection is the items, or index entries, that a query or scan goes through.
type Selection struct {
	Table *catalog.Table
	Index *catalog.Index // nil for the table itself

	// A query has a Partition, as [catalog.KeySchema.PartitionOf] gives it. A scan reads one Segment of so many, or everything if Segments is zero.
	Partition         item.Value
	Sort              SortCondition
	Reverse           bool
	Segment, Segments int

	After      item.Item // the keys of the entry to continue after
	Consistent bool
	Limit      int                 // how many the reader expects to want; zero if unknown
	Memory     *budget.Reservation // as in row.Query
}

func (sel *Selection) query() (*row.Query, error) {
	q := &row.Query{Table: storageOf(sel.Table, sel.Index), Reverse: sel.Reverse, Limit: sel.Limit, Memory: sel.Memory}
	slice := sel.Sort.slice()
	if sel.Partition.Exists() {
		q.Key, q.Slices = partitionKey(sel.Partition), row.Coalesce([]row.Slice{slice})
	} else if sel.Segments > 0 {
		q.Range = row.KeyRange{Start: segmentStart(sel.Segment, sel.Segments), End: segmentStart(sel.Segment+1, sel.Segments)}
	}
	if sel.After == nil {
		return q, nil
	}
	after := placeOf(sel.Table, sel.Index, sel.After)
	q.Resume = after.clustering
	switch {
	case q.Key == nil && !q.Range.Contains(after.key):
		return nil, fault.Invalid("The provided starting key is invalid: Invalid ExclusiveStartKey. "+
			"Please use ExclusiveStartKey with correct Segment. TotalSegments: %d Segment: %d", sel.Segments, sel.Segment)
	case q.Key == nil:
		q.Range.Start = after.key
	case !bytes.Equal(q.Key, after.key):
		return nil, fault.Invalid("The provided starting key is outside query boundaries based on provided conditions")
	case bytes.Compare(q.Resume, slice.Start) < 0 || bytes.Compare(q.Resume, slice.End) > 0:
		return nil, fault.Invalid("The provided starting key does not match the range key predicate")
	}
	return q, nil
}

// segmentStart returns the start of the i'th of n equal parts of the ring.
func segmentStart(i, n int) row.Key {
	if i == n {
		return nil
	}
	offset, _ := bits.Div64(uint64(i), 0, uint64(n))
	return row.TokenKey(math.MinInt64 + int64(offset))
}

// Each visits the selected items in order, until visit returns false. An item
// is valid only during its visit.
func (s *Store) Each(ctx context.Context, sel *Selection, visit func(item.Stored) (more bool, err error)) error {
	q, err := sel.query()
	if err != nil {
		return err
	}
	return s.eachState(ctx, q, sel.Consistent, func(p place, current state) (more bool, err error) {
		found := current.item
		if sel.Consistent && current.intent != nil {
			if found, err = s.committedItem(ctx, sel.Table, p, current); err != nil {
				return false, err
			}
		}
		if len(found) == 0 {
			return true, nil
		}
		return visit(found)
	})
}

func (s *Store) eachState(ctx context.Context, q *row.Query, consistent bool, visit func(place, state) (more bool, err error)) error {
	it, err := s.read(ctx, q, consistent)
	if err != nil {
		return err
	}
	defer it.Close()
	return visitStates(ctx, q.Table, it, visit)
}

func visitStates(ctx context.Context, table row.TableID, it row.Iterator, visit func(place, state) (more bool, err error)) error {
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		for e := it.Next(); e != nil; e = it.Next() {
			if more, err := visit(place{table, key, e.Clustering}, stateOf(e)); err != nil || !more {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return it.Err()
}
