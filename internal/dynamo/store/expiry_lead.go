package store

import (
	"cmp"
	"context"
)

// expiryBatch is how many items of a table the leader deletes before it turns to the next.
const expiryBatch = 1024

// expiryLead deletes the items of the ranges that this node leads, as they fall due. It tries each
// once, and leaves the rest to the backstop.
type expiryLead struct {
	store  *Store
	queues expiryQueues
	led    keyRanges // whose items the queues have been asked for
}

// run returns once no item is due. It reports no rows, so that it earns no rest.
func (l *expiryLead) run(ctx context.Context) (_ int, err error) {
	for busy := true; busy && err == nil; {
		busy, err = l.round(ctx)
	}
	return 0, err
}

// round deletes a batch from each table, and reports whether it found any item.
func (l *expiryLead) round(ctx context.Context) (busy bool, err error) {
	if led := l.store.led(); !led.equal(l.led) {
		// Their cursors have passed the items of ranges that are new to this node.
		l.queues.close()
		l.led = led
	}
	l.queues.refresh(l.store)
	for _, q := range l.queues {
		due, led := l.store.duty(q.table)
		if len(led) == 0 || !led.equal(l.led) {
			break
		}
		entries, takeErr := q.Take(ctx, due.first, due.last, expiryBatch, led.contains)
		_, expireErr := l.store.expireAll(ctx, q.table, entries, due)
		err = cmp.Or(err, unlessDropped(takeErr), expireErr)
		if len(entries) > 0 {
			busy = true
		}
	}
	return busy, err
}
