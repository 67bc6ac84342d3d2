// Package wait holds the ways of waiting that every layer needs. A goroutine that is in
// one counts as idle under testing/synctest.
package wait

import (
	"context"
	"sync"
	"time"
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
// The last runs on the caller's goroutine.
func All(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range n - 1 {
		running.Go(func() { errs[i] = f(i) })
	}
	if n > 0 {
		errs[n-1] = f(n - 1)
	}
	running.Wait()
	return errs
}
