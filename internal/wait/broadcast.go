package wait

import (
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
)

// A Broadcast wakes all who wait for a change. The zero value is ready to use.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{} // nil while nobody waits
}

// Next returns a channel that the next Notify closes. So as to miss no change, a waiter
// calls Next first, and then looks at what it waits for.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Notify never blocks.
func (b *Broadcast) Notify() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Await returns once done is true, which it asks again after each Notify, or with the cause of ctx's end.
func (b *Broadcast) Await(ctx context.Context, done func() bool) error {
	for {
		changed := b.Next()
		if done() {
			return nil
		}
		inline.Leave(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// await is Await for a wait that cannot be given up.
func (b *Broadcast) await(done func() bool) {
	_ = b.Await(context.Background(), done) // that context never ends
}
