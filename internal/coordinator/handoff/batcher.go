package handoff

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/wait"
)

// A batch ends at either of these sizes.
const (
	maxBatchItems = 2048
	MaxBatchBytes = 1 << 20
)

// A Pace says how long items are gathered. With the zero value, that is only while a flush runs.
type Pace struct {
	// First is how long an item that finds its key idle waits for others.
	First time.Duration
	// Next is the least time from one flush to the next, unless a full batch waits.
	Next time.Duration
}

func unpaced() Pace { return Pace{} }

// A Batcher gathers items in memory, and flushes those of each key in order, a batch at a time.
// Its callers bound what it holds.
type Batcher[K comparable, T any] struct {
	tasks  *wait.Tasks
	logger *slog.Logger
	size   func(T) int
	flush  func(context.Context, K, []T)
	pace   func() Pace

	mu      sync.Mutex
	waiting map[K]*keyItems[T] // has each key for which a goroutine is at work
}

type keyItems[T any] struct {
	items          []T
	added, flushed int
	progress       wait.Broadcast
}

// NewBatcher returns a batcher that ends with an outbox, and drops what it then holds. On a lone
// node, whose writers wait for their deliveries, it ignores pace.
func NewBatcher[K comparable, T any](o *Outbox, pace Pace, size func(T) int, flush func(context.Context, K, []T)) *Batcher[K, T] {
	return &Batcher[K, T]{tasks: o.tasks, logger: o.logger, size: size, flush: flush, pace: func() Pace {
		if o.service.alone() {
			return unpaced()
		}
		return pace
	}}
}

// Add never blocks.
func (b *Batcher[K, T]) Add(key K, item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = map[K]*keyItems[T]{}
	}
	k := b.waiting[key]
	if k == nil {
		k = new(keyItems[T])
		b.waiting[key] = k
		b.tasks.Go(func(ctx context.Context) { b.drain(ctx, key) })
	}
	k.items = append(k.items, item)
	k.added++
}

// AwaitFlushed waits until the items that a key has now have been flushed, or for patience at most.
func (b *Batcher[K, T]) AwaitFlushed(ctx context.Context, key K, patience time.Duration) {
	deadline := time.Now().Add(patience)
	b.mu.Lock()
	defer b.mu.Unlock()
	k := b.waiting[key]
	if k == nil {
		return
	}
	for wanted := k.added; k.flushed < wanted && ctx.Err() == nil && time.Now().Before(deadline); {
		progress := k.progress.Next()
		b.mu.Unlock()
		_ = wait.SleepOrWake(ctx, time.Until(deadline), progress) // the loop looks at ctx
		b.mu.Lock()
	}
}

func (b *Batcher[K, T]) noteFlushed(key K, count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	k := b.waiting[key]
	k.flushed += count
	k.progress.Notify()
}

func (b *Batcher[K, T]) drain(ctx context.Context, key K) {
	for rest := b.pace().First; rest <= 0 || wait.Sleep(ctx, rest) == nil; {
		batch, more := b.take(key)
		if len(batch) == 0 {
			return
		}
		started := time.Now()
		_ = panics.Survive(b.logger, func() error { // it has been logged
			b.flush(ctx, key, batch)
			return nil
		})
		b.noteFlushed(key, len(batch))
		rest = b.pace().Next - time.Since(started)
		if more {
			rest = 0
		}
	}
}

// take returns a key's next batch. If there is none, the key becomes idle.
func (b *Batcher[K, T]) take(key K) (batch []T, more bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	k := b.waiting[key]
	if k == nil || len(k.items) == 0 {
		delete(b.waiting, key)
		return nil, false
	}
	items := k.items
	count := 0
	for size := 0; count < min(len(items), maxBatchItems) && size < MaxBatchBytes; count++ {
		size += b.size(items[count])
	}
	if count < len(items) {
		k.items = items[count:]
		return items[:count:count], true
	}
	k.items = make([]T, 0, count) // the next batch is likely to be as long
	return items, false
}
