package store

import (
	"cmp"
	"context"
	"time"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// expiryPatience is how long an item that the backstop has seen to be due is left to its leader.
	expiryPatience = 5 * time.Second
	// maxHeldItems is how many items of a table the backstop watches at once. They are the earliest,
	// which a leader reaches in a few batches however far behind it is, so the two seldom meet.
	maxHeldItems = 4 * expiryBatch
)

// expiryBackstop deletes the items on this replica, of any range, that stay after they are due.
// It also clears the index of the postings of those that have gone.
type expiryBackstop struct {
	store  *Store
	queues expiryQueues
}

func (b *expiryBackstop) run(ctx context.Context) (_ int, err error) {
	b.queues.refresh(b.store)
	for _, q := range b.queues {
		due, led := b.store.duty(q.table)
		if len(led) == 0 {
			break
		}
		expireErr := b.expireHeld(ctx, q, due)
		holdErr := b.hold(ctx, q, due)
		err = cmp.Or(err, expireErr, unlessDropped(holdErr))
	}
	return 0, err
}

// expireHeld deletes what is left of the items that the last run held. Those that fail stay held.
func (b *expiryBackstop) expireHeld(ctx context.Context, q *expiryQueue, due expired) (err error) {
	q.held, err = q.Current(ctx, q.held)
	if err != nil {
		return unlessDropped(err)
	}
	q.held, err = b.store.expireAll(ctx, q.table, q.held, due)
	return err
}

func (b *expiryBackstop) hold(ctx context.Context, q *expiryQueue, due expired) error {
	room := maxHeldItems - len(q.held)
	if room <= 0 {
		return nil
	}
	entries, err := q.Take(ctx, due.first, due.last, room, func(row.Key) bool { return true })
	q.held = append(q.held, entries...)
	return err
}
