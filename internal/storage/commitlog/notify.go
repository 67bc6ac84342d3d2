package commitlog

import (
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/stripe"
)

// maxNotified is how many waiters the log's own goroutine tells after one sync. It starts
// a goroutine for each as many more, so that the next sync need not wait for them all.
const maxNotified = 1024

// A waitingRoom holds some of those who wait for a sync. There are many, so that cores seldom meet.
type waitingRoom struct {
	mu      sync.Mutex
	changed sync.Cond // for Await
	waiters []waiter  // of Notify
	_       [40]byte  // up to a cache line's end
}

// A waiter is told when the log is durable up to its position, or never will be.
type waiter struct {
	upTo   Position
	notify func(synced bool)
}

// obstacle returns why nobody is to wait for a sync now, or nil.
func (l *Log) obstacle() error {
	if err := l.err(); err != nil {
		return err
	}
	if l.overdue.Load() {
		return l.errOverdue()
	}
	return nil
}

// Await is Sync for a caller that has a client waiting: with a SyncTimeout, it gives up after about that long.
func (l *Log) Await(upTo Position) error {
	if l.timeout == 0 {
		return l.Sync(upTo)
	}
	upTo = min(upTo, l.End())
	room := &l.rooms[stripe.Index()]
	room.mu.Lock()
	defer room.mu.Unlock()
	for l.Synced() < upTo {
		if err := l.obstacle(); err != nil {
			return err
		}
		l.wanted.Wake()
		room.changed.Wait()
	}
	return nil
}

// Notify is Await without the wait: the log's own goroutine syncs, and then f is called, which
// must not block. If f is passed false, Await gives the reason. It may be called at once.
// The sync is put off until the batch ends, which may be nil.
func (l *Log) Notify(batch *inline.Batch, upTo Position, f func(synced bool)) {
	upTo = min(upTo, l.End())
	room := &l.rooms[stripe.Index()]
	room.mu.Lock()
	synced := l.Synced() >= upTo
	if synced || l.obstacle() != nil {
		room.mu.Unlock()
		f(synced)
		return
	}
	room.waiters = append(room.waiters, waiter{upTo, f})
	room.mu.Unlock()
	batch.Wake(l.wanted)
}

// notifyWaiters tells those whose outcome is known. It returns scratch for its next call.
func (l *Log) notifyWaiters(scratch []waiter) []waiter {
	// In this order, nobody is refused for whom a sync has ended in time.
	hopeless := l.obstacle() != nil
	synced := l.Synced()
	due := scratch[:0]
	for i := range l.rooms {
		due = l.rooms[i].appendDue(due, synced, hopeless)
	}
	own := min(len(due), maxNotified)
	for others := range slices.Chunk(due[own:], maxNotified) {
		others = slices.Clone(others)
		l.notifiers.Go(func() { tell(others, synced) })
	}
	tell(due[:own], synced)
	clear(due)
	return due
}

// appendDue wakes those who Await, and moves to due the waiters that are synced, or all.
func (r *waitingRoom) appendDue(due []waiter, synced Position, all bool) []waiter {
	r.mu.Lock()
	r.waiters = slices.DeleteFunc(r.waiters, func(w waiter) bool {
		if w.upTo > synced && !all {
			return false
		}
		due = append(due, w)
		return true
	})
	r.mu.Unlock()
	r.changed.Broadcast()
	return due
}

func tell(waiters []waiter, synced Position) {
	for _, w := range waiters {
		w.notify(w.upTo <= synced)
	}
}
