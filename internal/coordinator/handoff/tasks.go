package handoff

import (
	"context"
	"log/slog"
	"sync"
)

// tasks are goroutines that end together.
type tasks struct {
	logger *slog.Logger
	ctx    context.Context
	stop   context.CancelFunc

	closing sync.Mutex // orders the start of a task against close
	running sync.WaitGroup
}

func newTasks(logger *slog.Logger) *tasks {
	t := &tasks{logger: logger}
	t.ctx, t.stop = context.WithCancel(context.Background())
	return t
}

// start runs f on a goroutine that close waits for, unless close has begun.
func (t *tasks) start(f func(context.Context)) {
	t.closing.Lock()
	defer t.closing.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(func() { f(t.ctx) })
	}
}

func (t *tasks) close() {
	t.closing.Lock()
	t.stop()
	t.closing.Unlock()
	t.running.Wait()
}
