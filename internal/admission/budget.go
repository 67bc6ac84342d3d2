package admission

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Uncounted is the size up to which a request need not draw on a Budget: the limits on
// connections and on waiting requests bound what such small ones hold.
const Uncounted = 4 << 10

// A Budget bounds the bytes that requests in flight hold together. It is safe for concurrent use.
type Budget struct {
	Limit int64
	held  atomic.Int64

	waiting atomic.Int64
	first   sync.Mutex // held by the waiter whose turn it is
}

// Take claims n bytes, or reports false and claims none.
func (b *Budget) Take(n int64) bool {
	if b.held.Add(n) > b.Limit {
		b.held.Add(-n)
		return false
	}
	return true
}

// Give returns bytes that were taken.
func (b *Budget) Give(n int64) { b.held.Add(-n) }

// budgetPoll is how often the first waiter looks for room. Give then needs to wake nobody.
const budgetPoll = time.Millisecond

// Contended reports whether any caller of Await is waiting.
func (b *Budget) Contended() bool { return b.waiting.Load() > 0 }

// Await is Take for a caller that waits in turn until there is room or ctx ends. The end of ctx is noticed
// only in its turn, so all callers should be equally patient.
func (b *Budget) Await(ctx context.Context, n int64) bool {
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	b.first.Lock()
	defer b.first.Unlock()
	for !b.Take(n) {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(budgetPoll)
	}
	return true
}
