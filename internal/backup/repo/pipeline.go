package repo

import (
	"context"
	"sync"
)

// window is how many objects or chunks are in work at once. It bounds memory, and
// hides the latency of a remote bucket.
const window = 8

// inOrder runs produce for several items at a time, and consume for each result in order.
func inOrder[In, Out any](ctx context.Context, items []In, produce func(context.Context, In) (Out, error), consume func(In, Out) error) error {
	type result struct {
		out Out
		err error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var pending []chan result
	for i, item := range items {
		for len(pending) < window && i+len(pending) < len(items) {
			next, done := items[i+len(pending)], make(chan result, 1)
			pending = append(pending, done)
			running.Go(func() {
				out, err := produce(ctx, next)
				done <- result{out, err}
			})
		}
		r := <-pending[0]
		if pending = pending[1:]; r.err == nil {
			r.err = context.Cause(ctx)
		}
		if r.err == nil {
			r.err = consume(item, r.out)
		}
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

// A meter adds up the work done in an operation, and reports it.
type meter struct {
	report      Progress
	stage       string
	done, total int64
}

func (r *Repository) newMeter(stage string, total int64) *meter {
	return &meter{report: r.options.Progress, stage: stage, total: total}
}

func (m *meter) add(bytes int64) {
	m.done += bytes
	m.report(m.stage, m.done, m.total)
}
