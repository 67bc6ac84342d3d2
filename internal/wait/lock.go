package wait

import (
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
)

// A Semaphore lets a fixed number of goroutines in at once, first come, first served.
type Semaphore struct{ held chan struct{} }

// NewSemaphore returns a semaphore with room for n.
func NewSemaphore(n int) Semaphore { return Semaphore{held: make(chan struct{}, n)} }

// Acquire waits for room. If ctx ends first, it returns the cause.
func (s Semaphore) Acquire(ctx context.Context) error {
	select {
	case s.held <- struct{}{}:
		return nil
	default:
	}
	inline.Leave(ctx)
	select {
	case s.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Release gives back the room of one successful Acquire.
func (s Semaphore) Release() { <-s.held }

// A Mutex is a lock that may be held across I/O. The zero value is unlocked.
type Mutex struct {
	once sync.Once
	sem  Semaphore
}

// Lock waits for the lock, however long that takes.
func (m *Mutex) Lock() { _ = m.LockContext(context.Background()) } // it never ends

// LockContext waits for the lock. If ctx ends first, it returns the cause.
func (m *Mutex) LockContext(ctx context.Context) error {
	m.once.Do(func() { m.sem = NewSemaphore(1) })
	return m.sem.Acquire(ctx)
}

// Unlock passes the lock to whoever has waited longest.
func (m *Mutex) Unlock() { m.sem.Release() }
