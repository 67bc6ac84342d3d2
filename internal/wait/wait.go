// Package wait holds the ways of waiting that every layer needs: sleeping, retrying, fanning
// out, and the locks that may be held across I/O.
//
// Invariants:
//   - A goroutine that waits here counts as idle under testing/synctest, which one that waits
//     for a sync.Mutex does not.
//   - Whatever takes a context calls [inline.Leave] before it blocks, so its caller need not.
//     Whatever takes none is for background work, or for waits too short to hold up a connection.
package wait

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
)

// Sleep waits for d. If ctx ends first, it returns the cause.
func Sleep(ctx context.Context, d time.Duration) error { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is a Sleep that ends early, with no error, once it can receive from wake.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) error {
	// Even with no delay: a loop of retries must not hold up a connection's reader.
	inline.Leave(ctx)
	// The race detector can crash on timers that are due at once, under testing/synctest.
	if d <= 0 {
		return context.Cause(ctx)
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// All runs f for each number below n, side by side, and returns each one's error.
// The last runs on the caller's goroutine. A panic becomes a [panics.Error].
func All(ctx context.Context, n int, f func(i int) error) []error {
	return AllOn(ctx, func(f func()) { go f() }, n, f)
}

// AllOn is All with a way to start goroutines, such as a pool of those whose stacks have grown.
func AllOn(ctx context.Context, spawn func(func()), n int, f func(i int) error) []error {
	if n > 1 {
		inline.Leave(ctx)
	}
	errs := make([]error, n)
	run := func(i int) {
		defer panics.Catch(&errs[i])
		errs[i] = f(i)
	}
	var running sync.WaitGroup
	for i := range n - 1 {
		running.Add(1)
		spawn(func() {
			defer running.Done()
			run(i)
		})
	}
	if n > 0 {
		run(n - 1)
	}
	running.Wait()
	return errs
}

// Each runs f for all items as [All] does, and returns the error of the first that has one.
func Each[T any](ctx context.Context, items []T, f func(i int, item T) error) error {
	return cmp.Or(All(ctx, len(items), func(i int) error { return f(i, items[i]) })...)
}
