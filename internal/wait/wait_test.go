package wait_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/wait"
)

var errFailed = errors.New("failed")

func TestOnlyWhatBlocksLeavesTheReader(t *testing.T) {
	succeed := func(int) error { return nil }
	for name, test := range map[string]struct {
		run    func(context.Context)
		leaves bool
	}{
		"sleep":      {func(ctx context.Context) { _ = wait.Sleep(ctx, time.Millisecond) }, true},
		"all of one": {func(ctx context.Context) { wait.All(ctx, 1, succeed) }, false},
		"all of two": {func(ctx context.Context) { wait.All(ctx, 2, succeed) }, true},
		"free lock":  {func(ctx context.Context) { _ = new(wait.Mutex).LockContext(ctx) }, false},
		"held lock": {func(ctx context.Context) {
			var m wait.Mutex
			m.Lock()
			_ = m.LockContext(ctx)
		}, true},
		"first attempt": {func(ctx context.Context) { _ = wait.Backoff{}.Retry(ctx, func() error { return nil }, nil) }, false},
		"second attempt": {func(ctx context.Context) {
			_ = wait.Backoff{Attempts: 2}.Retry(ctx, func() error { return errFailed }, nil)
		}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			left := false
			test.run(inline.With(ctx, func() { left = true }))
			if left != test.leaves {
				t.Errorf("%s: left the reader: %v, want %v", name, left, test.leaves)
			}
		})
	}
}

func TestRetry(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		backoff   wait.Backoff
		retryable func(error) bool
		want      []time.Duration // when the attempts begin
	}{
		"steady":        {wait.Backoff{Attempts: 3, Delay: s}, nil, []time.Duration{0, s, 2 * s}},
		"doubling":      {wait.Backoff{Attempts: 5, Delay: s, MaxDelay: 3 * s}, nil, []time.Duration{0, s, 3 * s, 6 * s, 9 * s}},
		"context ends":  {wait.Backoff{Delay: 4 * s}, nil, []time.Duration{0, 4 * s, 8 * s}},
		"not retryable": {wait.Backoff{Delay: s}, func(error) bool { return false }, []time.Duration{0}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*s)
			defer cancel()
			start := time.Now()
			var got []time.Duration
			err := test.backoff.Retry(ctx, func() error {
				got = append(got, time.Since(start))
				return errFailed
			}, test.retryable)
			if !errors.Is(err, errFailed) || !slices.Equal(got, test.want) {
				t.Errorf("%s: %v after attempts at %v, want them at %v", name, err, got, test.want)
			}
		})
	}
}

func TestRetryWarnsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var got []time.Duration
		backoff := wait.Backoff{Attempts: 6, Delay: time.Second, MaxDelay: 5 * time.Second}
		_ = backoff.RetryAndWarn(t.Context(), func() error { return errFailed }, func(error) { got = append(got, time.Since(start)) })
		if want := []time.Duration{3 * time.Second}; !slices.Equal(got, want) {
			t.Errorf("warned at %v, want %v: the delays are 1, 2 and 4 s, and then 5", got, want)
		}
	})
}

func TestFullSemaphoreReturnsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errFailed)
		defer cancel()
		sem := wait.NewSemaphore(2)
		got := []error{sem.Acquire(ctx), sem.Acquire(ctx), sem.Acquire(ctx)}
		sem.Release()
		got = append(got, sem.Acquire(t.Context()))
		if want := []error{nil, nil, errFailed, nil}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestPauseFindsNobodyInside(t *testing.T) {
	var gate wait.Gate
	var inside atomic.Int64
	var running sync.WaitGroup
	for range 4 {
		running.Go(func() {
			for range 5000 {
				gate.Enter()
				inside.Add(1)
				inside.Add(-1)
				gate.Exit()
			}
		})
		running.Go(func() {
			for range 500 {
				gate.Pause(func() {
					if n := inside.Load(); n != 0 {
						t.Errorf("%d inside a paused gate", n)
					}
				})
			}
		})
	}
	running.Wait()
}

func TestGateOpensWithTheLastOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate wait.Gate
		var entered, drained atomic.Bool
		gate.Enter() // and never leaves
		gate.Shut()
		gate.Shut()
		go func() {
			gate.Enter()
			entered.Store(true)
		}()
		go func() {
			gate.Drain()
			drained.Store(true)
		}()
		for _, want := range []bool{false, true} {
			gate.Open()
			synctest.Wait()
			if entered.Load() != want || drained.Load() != want {
				t.Errorf("entered %v and drained %v, want %v", entered.Load(), drained.Load(), want)
			}
		}
	})
}
