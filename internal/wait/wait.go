// Package wait holds the ways of waiting that every layer needs. A goroutine that is in
// one counts as idle under testing/synctest.
package wait

import (
	"context"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/panics"
)

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// All runs f for each number below n, side by side, and returns each one's error.
// The last runs on the caller's goroutine. A panic becomes a [panics.Error].
func All(n int, f func(i int) error) []error {
	errs := make([]error, n)
	run := func(i int) {
		defer panics.Catch(&errs[i])
		errs[i] = f(i)
	}
	var running sync.WaitGroup
	for i := range n - 1 {
		running.Go(func() { run(i) })
	}
	if n > 0 {
		run(n - 1)
	}
	running.Wait()
	return errs
}
