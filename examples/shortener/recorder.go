package main

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxWaitingClicks = 10_000
	clickWriters     = 16
)

// A recorder writes clicks in the background. When the database falls too far
// behind it drops them, so that a redirect never waits on analytics.
type recorder struct {
	waiting chan click
	dropped atomic.Int64
	writers sync.WaitGroup
	giveUp  context.CancelFunc
}

func startRecorder(write func(context.Context, click) error) *recorder {
	ctx, giveUp := context.WithCancel(context.Background())
	r := &recorder{waiting: make(chan click, maxWaitingClicks), giveUp: giveUp}
	for range clickWriters {
		r.writers.Go(func() {
			for c := range r.waiting {
				if err := write(ctx, c); err != nil {
					slog.Warn("a click may not have been recorded", "code", c.code, "error", err)
				}
				if ctx.Err() != nil {
					return
				}
			}
		})
	}
	return r
}

func (r *recorder) add(c click) {
	select {
	case r.waiting <- c:
	default:
		if n := r.dropped.Add(1); n%maxWaitingClicks == 1 {
			slog.Warn("the database is behind, so clicks are being dropped", "so_far", n)
		}
	}
}

// stop writes the clicks that are waiting, and drops those that are left after patience.
func (r *recorder) stop(patience time.Duration) {
	close(r.waiting)
	defer time.AfterFunc(patience, r.giveUp).Stop()
	r.writers.Wait()
	if left := len(r.waiting); left > 0 {
		slog.Warn("stopped before all clicks were recorded", "left", left)
	}
}
