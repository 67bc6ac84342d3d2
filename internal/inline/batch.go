package inline

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxBatchDelay is how long a batch may put off a wake-up, if its reader is slow or blocked.
const maxBatchDelay = 5 * time.Millisecond

// A Waker is a goroutine that does the work queued for it, such as a write or an fsync.
// It must be comparable, and Wake must not block.
type Waker interface{ Wake() }

// A Signal is the Waker of a goroutine that receives from it. If that is busy, it is woken once afterwards.
type Signal chan struct{}

// NewSignal returns a signal that has not been raised.
func NewSignal() Signal { return make(Signal, 1) }

// Wake raises the signal.
func (s Signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// A Batch puts off wake-ups while a reader has more requests in hand, so that one system call
// serves them all. It is safe for concurrent use, and the zero value is ready.
type Batch struct {
	readers atomic.Int32 // between Begin and End
	begun   atomic.Int64

	mu       sync.Mutex
	wakers   []Waker
	backstop *time.Timer
	armed    bool
}

// Begin announces that the caller has requests in hand, and will call End before it waits for more.
func (b *Batch) Begin() {
	b.begun.Add(1)
	b.readers.Add(1)
}

// Serial returns a number that rises by one with each batch, or else fallback if b is nil or has not begun.
func (b *Batch) Serial(fallback int64) int64 {
	if b == nil || b.readers.Load() == 0 {
		return fallback
	}
	return b.begun.Load()
}

// End wakes all that has been put off.
func (b *Batch) End() {
	b.mu.Lock()
	b.readers.Add(-1)
	b.unlockAndWake()
}

// Wake wakes w when the batch ends, or at once if it is nil or has not begun.
func (b *Batch) Wake(w Waker) {
	if b == nil || b.readers.Load() == 0 || !b.putOff(w) {
		w.Wake()
	}
}

func (b *Batch) putOff(w Waker) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.readers.Load() == 0 {
		return false
	}
	if !slices.Contains(b.wakers, w) {
		b.wakers = append(b.wakers, w)
	}
	// The backstop is left to run out: to set it for each batch would wake a thread each time.
	switch {
	case b.armed:
	case b.backstop == nil:
		b.backstop = time.AfterFunc(maxBatchDelay, b.expire)
	default:
		b.backstop.Reset(maxBatchDelay)
	}
	b.armed = true
	return true
}

func (b *Batch) expire() {
	b.mu.Lock()
	b.armed = false
	b.unlockAndWake()
}

func (b *Batch) unlockAndWake() {
	wakers := append(make([]Waker, 0, 8), b.wakers...)
	clear(b.wakers)
	b.wakers = b.wakers[:0]
	b.mu.Unlock()
	for _, w := range wakers {
		w.Wake()
	}
}

type batchKey struct{}

// WithBatch returns a context whose BatchOf calls batch.
func WithBatch(ctx context.Context, batch func() *Batch) context.Context {
	return context.WithValue(ctx, batchKey{}, batch)
}

// BatchOf returns the batch of the reader that runs a request, or nil.
func BatchOf(ctx context.Context) *Batch {
	if batch, ok := ctx.Value(batchKey{}).(func() *Batch); ok {
		return batch()
	}
	return nil
}
