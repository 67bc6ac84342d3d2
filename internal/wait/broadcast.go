package wait

import "sync"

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

// await returns once done is true, which it asks again after each Notify.
func (b *Broadcast) await(done func() bool) {
	for {
		changed := b.Next()
		if done() {
			return
		}
		<-changed
	}
}
