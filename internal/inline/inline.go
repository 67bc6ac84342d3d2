// Package inline lets a connection's reader run each request itself, and pay
// for a second goroutine only when a request turns out to be slow.
//
// The reader attaches its hand-off to the request's context. Code at any depth
// calls Leave before it blocks or starts long work, and the hand-off starts a
// new reader, so that no slow request holds up others on its connection.
//
// A reader that has several requests in hand also attaches a [Batch], so that
// they share the system calls of whatever they send or sync.
package inline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

type handOffKey struct{}

// With returns a context whose Leave calls handOff. Leave may be called many
// times for one request, so handOff must be idempotent.
func With(ctx context.Context, handOff func()) context.Context {
	return context.WithValue(ctx, handOffKey{}, handOff)
}

// Leave announces that the caller is about to block or work for long. It does
// nothing unless the context belongs to a connection's reader.
func Leave(ctx context.Context) {
	if handOff, ok := ctx.Value(handOffKey{}).(func()); ok {
		handOff()
	}
}

// Watch returns a context that also sets left when Leave is called.
func Watch(ctx context.Context) (_ context.Context, left *atomic.Bool) {
	left = new(atomic.Bool)
	return With(ctx, func() {
		left.Store(true)
		Leave(ctx)
	}), left
}

// idleLifetime is how long a pool keeps goroutines that have had no work.
const idleLifetime = 5 * time.Second

// A Pool runs functions on goroutines that it reuses, which spares each
// hand-off the growing of a new stack. The zero value is ready to use.
type Pool struct {
	mu      sync.Mutex
	idle    []chan func() // the most recently used last
	unused  int           // the fewest that were idle since the last trim
	trimmer *time.Timer
	closed  bool
}

// Go runs f on another goroutine.
func (p *Pool) Go(f func()) {
	if !p.mu.TryLock() { // a new goroutine costs less than a queue of cores
		go p.work(f)
		return
	}
	last := len(p.idle) - 1
	if last < 0 {
		p.mu.Unlock()
		go p.work(f)
		return
	}
	worker := p.idle[last]
	p.idle = p.idle[:last]
	p.unused = min(p.unused, last)
	p.mu.Unlock()
	worker <- f
}

// Close ends the idle goroutines. Busy ones end with their functions.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if p.trimmer != nil {
		p.trimmer.Stop()
	}
	p.dismiss(len(p.idle))
}

func (p *Pool) work(f func()) {
	next := make(chan func(), 1)
	for ; f != nil; f = <-next {
		f()
		if !p.park(next) {
			return
		}
	}
}

func (p *Pool) park(worker chan func()) bool {
	if !p.mu.TryLock() {
		return false
	}
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.idle = append(p.idle, worker)
	if p.trimmer == nil {
		p.trimmer = time.AfterFunc(idleLifetime, p.trim)
	}
	return true
}

func (p *Pool) trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dismiss(p.unused)
	if len(p.idle) == 0 {
		p.trimmer = nil
		return
	}
	p.trimmer.Reset(idleLifetime)
}

// dismiss ends the n goroutines that have been idle the longest.
func (p *Pool) dismiss(n int) {
	for _, worker := range p.idle[:n] {
		close(worker)
	}
	p.idle = p.idle[n:]
	p.unused = len(p.idle)
}
