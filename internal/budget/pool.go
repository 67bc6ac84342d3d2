package budget

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/wait"
)

// A pool is a semaphore of bytes. Unlike that of x/sync it lets a holder grow, grants more than was
// asked if there is room, keeps a request's place from one wait to the next, and can be overdrawn.
type pool struct {
	name  string
	limit int64
	// elastic lets a request that is alone in the pool pass the limit.
	elastic bool

	mu      sync.Mutex
	used    int64
	waiters []*waiter // the oldest first
	parked  int64     // of used, what the waiters hold
	counts  Stats
	solvent wait.Broadcast // told when an overdraft ends
}

// A waiter is a request that asks to hold at least need, and if possible wish, in place of held.
type waiter struct {
	since            time.Time // of its first wait
	held, need, wish int64
	granted          chan int64 // receives what it then holds, or zero if it is refused
}

// grow raises what a request holds to at least need and at most wish. It returns zero if there is no room.
func (p *pool) grow(held, need, wish int64) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if held == 0 && len(p.waiters) > 0 {
		return 0
	}
	return p.grant(held, need, wish)
}

// grant is grow for a request whose turn it is. The caller holds mu.
func (p *pool) grant(held, need, wish int64) int64 {
	room := p.limit - p.used + held
	unlimited := p.elastic && p.used == held
	if need > room && !unlimited {
		return 0
	}
	granted := max(need, min(wish, room))
	p.used += granted - held
	return granted
}

// force takes bytes whether or not there is room.
func (p *pool) force(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.used += bytes
}

func (p *pool) give(bytes int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasOverdrawn := p.used > p.limit
	p.used -= bytes
	if wasOverdrawn && p.used <= p.limit {
		p.solvent.Notify()
	}
	p.serve()
}

// serve answers the waiters whose turn has come. The caller holds mu.
func (p *pool) serve() {
	for len(p.waiters) > 0 {
		first := p.waiters[0]
		attainable := p.limit - p.parked + first.held
		if first.need > attainable && p.parked > first.held {
			p.refuseYoungestHolder()
			return
		}
		// With no more than it needs, it would soon be short again. All that it wishes may never be free.
		enough := max(first.need+first.need/4, min(first.wish, p.limit/2))
		enough = max(first.need, min(enough, first.wish, attainable))
		granted := p.grant(first.held, enough, first.wish)
		if granted == 0 {
			return
		}
		p.remove(0)
		first.granted <- granted
	}
}

// refuseYoungestHolder sends a waiter away. When that gives back its memory, the rest are served again.
func (p *pool) refuseYoungestHolder() {
	for i, w := range slices.Backward(p.waiters) {
		if w.held > 0 {
			p.remove(i)
			w.granted <- 0
			return
		}
	}
}

func (p *pool) remove(i int) {
	p.parked -= p.waiters[i].held
	p.waiters = slices.Delete(p.waiters, i, i+1)
}

// await returns what w holds once it has had its turn, or zero if ctx or its patience ends first.
func (p *pool) await(ctx context.Context, w *waiter, patience time.Duration) (granted int64) {
	w.granted = make(chan int64, 1)
	p.enqueue(w)
	if len(w.granted) > 0 || patience <= 0 {
		return p.withdraw(w)
	}
	inline.Leave(ctx)
	began := time.Now()
	defer func() { p.count(func(s *Stats) { s.Waited += time.Since(began) }) }()
	p.count(func(s *Stats) { s.Waits++ })
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case granted = <-w.granted:
		return granted
	case <-timer.C:
	case <-ctx.Done():
	}
	return p.withdraw(w)
}

func (p *pool) enqueue(w *waiter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	place, _ := slices.BinarySearchFunc(p.waiters, w.since, func(other *waiter, since time.Time) int {
		return cmp.Or(other.since.Compare(since), -1) // after those that are as old
	})
	p.waiters = slices.Insert(p.waiters, place, w)
	p.parked += w.held
	p.serve()
}

// withdraw takes w out of the queue, and returns the answer that it has had, if any.
func (p *pool) withdraw(w *waiter) (granted int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(w.granted) > 0 {
		return <-w.granted
	}
	p.remove(slices.Index(p.waiters, w))
	p.serve()
	return 0
}

func (p *pool) overdrawn() bool { return p.stats().Used > p.limit }

// awaitSolvent waits until the pool is not overdrawn.
func (p *pool) awaitSolvent(ctx context.Context) error {
	for p.overdrawn() {
		changed := p.solvent.Next()
		if !p.overdrawn() {
			break
		}
		inline.Leave(ctx)
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (p *pool) count(update func(*Stats)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	update(&p.counts)
}

func (p *pool) stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.counts
	s.Pool, s.Limit, s.Used, s.Waiting = p.name, p.limit, p.used, len(p.waiters)
	return s
}
