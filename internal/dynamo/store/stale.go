package store

import (
	"context"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// A Stale answers queries from an earlier copy of the rows, which a test has asked for.
type Stale func(*row.Query) row.Iterator

// Get is an eventually consistent [Store.Get].
func (read Stale) Get(l Lookup, memory *budget.Reservation) (item.Stored, error) {
	it := read(placeOf(l.Table, nil, l.Key).query())
	defer it.Close()
	claim := memory.Claim()
	defer claim.Release()
	found, err := readState(it, &claim)
	if err != nil {
		return nil, err
	}
	return found.item, memory.Take(ReplyCopies * len(found.item))
}

// Each is an eventually consistent [Store.Each].
func (read Stale) Each(ctx context.Context, sel *Selection, visit func(item.Stored) (more bool, err error)) error {
	q, err := sel.query()
	if err != nil {
		return err
	}
	it := read(q)
	defer it.Close()
	return visitStates(ctx, q.Table, it, func(_ place, found state) (more bool, err error) {
		if len(found.item) == 0 {
			return true, nil
		}
		return visit(found.item)
	})
}
