package commitlog

import (
	"slices"

	"github.com/anillodb/anillo/internal/inline"
)

// A waiter is told when the log is durable up to its position, or never will be.
type waiter struct {
	upTo   Position
	notify func(synced bool)
}

// Notify is Await without the wait: the log's own goroutine syncs, and then calls f, which
// must not block. If f is passed false, Await gives the reason. It may be called at once.
// The sync is put off until the batch ends, which may be nil.
func (l *Log) Notify(batch *inline.Batch, upTo Position, f func(synced bool)) {
	upTo = min(upTo, l.End())
	l.mu.Lock()
	synced := l.Synced() >= upTo
	if synced || l.err != nil || l.overdue {
		l.mu.Unlock()
		f(synced)
		return
	}
	l.waiters = append(l.waiters, waiter{upTo, f})
	l.mu.Unlock()
	batch.Wake(l.wanted)
}

// notifyWaiters tells those whose outcome is known. It returns scratch for its next call.
func (l *Log) notifyWaiters(scratch []waiter) []waiter {
	l.mu.Lock()
	due, synced := scratch[:0], l.Synced()
	l.waiters = slices.DeleteFunc(l.waiters, func(w waiter) bool {
		if w.upTo > synced && l.err == nil && !l.overdue {
			return false
		}
		due = append(due, w)
		return true
	})
	l.mu.Unlock()
	for _, w := range due {
		w.notify(w.upTo <= synced)
	}
	clear(due)
	return due
}
