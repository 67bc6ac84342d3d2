// Package tracing records the steps of one request through the layers of the
// node that coordinates it. The trace travels in the request's context.
package tracing

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// maxSteps bounds a trace. Later steps are left out.
const maxSteps = 200

// running counts the process's traces, so that while there is none, From need
// not search a context.
var running atomic.Int64

// A Step is something that a request did.
type Step struct {
	Activity string        `json:"activity"`
	Elapsed  time.Duration `json:"nanoseconds"`
	// Replica is the CQL address of the other node whose answer this is, if any.
	Replica string `json:"-"`
}

// A Trace gathers steps. It is safe for concurrent use.
type Trace struct {
	Started time.Time

	mu    sync.Mutex
	steps []Step
}

type key struct{}

// Start begins a trace, which must be stopped once.
func Start(ctx context.Context) (context.Context, *Trace) {
	running.Add(1)
	t := &Trace{Started: time.Now()}
	return t.Attach(ctx), t
}

// Attach returns a context whose requests add to the trace.
func (t *Trace) Attach(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, t) }

// From returns the trace of a request, or nil.
func From(ctx context.Context) *Trace {
	if running.Load() == 0 {
		return nil
	}
	t, _ := ctx.Value(key{}).(*Trace)
	return t
}

// Add records a step, unless t is nil. On a hot path, test t first: passing
// arguments allocates.
func (t *Trace) Add(format string, args ...any) { t.AddAnswer("", format, args...) }

// AddAnswer is Add for what another node answered.
func (t *Trace) AddAnswer(replica, format string, args ...any) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.steps) < maxSteps {
		t.steps = append(t.steps, Step{fmt.Sprintf(format, args...), time.Since(t.Started), replica})
	}
}

// Stop returns the steps so far.
func (t *Trace) Stop() []Step {
	running.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.steps
}
