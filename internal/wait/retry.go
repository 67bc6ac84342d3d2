package wait

import (
	"context"
	"time"
)

// A Backoff says how often an operation is tried, and how far apart.
type Backoff struct {
	// Attempts counts the first one too. Zero means for as long as the context lasts.
	Attempts int
	// Delay follows the first failure, and doubles after each other up to MaxDelay, if that is set.
	Delay, MaxDelay time.Duration
}

// Retry calls attempt until it succeeds or fails with an error that is not retryable, or until
// the attempts or ctx run out. It returns the last attempt's error. A nil retryable accepts any.
func (b Backoff) Retry(ctx context.Context, attempt func() error, retryable func(error) bool) error {
	delay := b.Delay
	for attempts := 1; ; attempts++ {
		err := attempt()
		if err == nil || attempts == b.Attempts {
			return err
		}
		if retryable != nil && !retryable(err) {
			return err
		}
		if Sleep(ctx, delay) != nil {
			return err
		}
		if delay < b.MaxDelay {
			delay = min(2*delay, b.MaxDelay)
		}
	}
}

// RetryAndWarn is a Retry of any error. It calls warn once, with the failure after which
// the delay stops growing: that is a good time to say that something is held up.
func (b Backoff) RetryAndWarn(ctx context.Context, attempt func() error, warn func(error)) error {
	delay := b.Delay
	return b.Retry(ctx, attempt, func(err error) bool {
		if delay < b.MaxDelay {
			delay *= 2
			if delay >= b.MaxDelay && ctx.Err() == nil {
				warn(err)
			}
		}
		return true
	})
}
