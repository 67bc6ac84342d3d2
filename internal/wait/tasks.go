package wait

import (
	"context"
	"sync"
)

// Tasks are goroutines that end together. Unlike those of a sync.WaitGroup, one may be started
// at any time, even while they are being closed.
type Tasks struct {
	ctx  context.Context //nolint:containedctx // the tasks' lifetime
	stop context.CancelFunc

	closing sync.Mutex // orders the start of a task against Close
	running sync.WaitGroup
}

// NewTasks returns an empty set, which must be closed.
func NewTasks() *Tasks {
	t := new(Tasks)
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// Context returns the context that Close ends.
func (t *Tasks) Context() context.Context { return t.ctx }

// Go runs f on a goroutine that Close waits for. Once Close has begun it does nothing.
func (t *Tasks) Go(f func(context.Context)) {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(func() { f(t.ctx) })
	}
}

// Wait returns once no task is running.
func (t *Tasks) Wait() { t.running.Wait() }

// Close ends the tasks' context, and waits for them.
func (t *Tasks) Close() {
	t.closing.Lock()
	t.stop()
	t.closing.Unlock()
	t.Wait()
}
