package main

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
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
}

func startRecorder(write func(context.Context, click) error) *recorder {
	r := &recorder{waiting: make(chan click, maxWaitingClicks)}
	for range clickWriters {
		r.writers.Go(func() {
			for c := range r.waiting {
				if err := write(context.Background(), c); err != nil {
					slog.Warn("a click may not have been recorded", "code", c.code, "error", err)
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

// stop writes the clicks that are waiting.
func (r *recorder) stop() {
	close(r.waiting)
	r.writers.Wait()
}
