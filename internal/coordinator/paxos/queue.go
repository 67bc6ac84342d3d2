package paxos

import (
	"context"
	"errors"
	"sync"

	"github.com/anillodb/anillo/internal/inline"
)

const (
	queueShards = 64
	// MaxWaiting is how many requests may wait for one key on one node.
	MaxWaiting = 1 << 14
)

// ErrQueueFull refuses a request for a key that has MaxWaiting.
var ErrQueueFull = errors.New("too many conditional requests are waiting for the same key")

// Queues holds the requests that wait for each key. The first of a queue leads: it runs rounds on
// its own goroutine, for itself and for some of those behind it. The zero value is ready for use.
type Queues[R any] struct {
	shards [queueShards]queueShard[R]
}

type queueShard[R any] struct {
	mu     sync.Mutex
	queues map[uint64][]waiter[R]
}

type waiter[R any] struct {
	request R
	leads   chan bool // nil if it has led from the start
}

// Join waits until the request has been finished by a leader, or is the first. Then it leads, and must call Finish.
func (qs *Queues[R]) Join(ctx context.Context, key uint64, request R) (leads bool, err error) {
	s := &qs.shards[key%queueShards]
	s.mu.Lock()
	queue := s.queues[key]
	if len(queue) == MaxWaiting {
		s.mu.Unlock()
		return false, ErrQueueFull
	}
	w := waiter[R]{request: request}
	if len(queue) > 0 {
		w.leads = make(chan bool, 1)
	}
	if s.queues == nil {
		s.queues = map[uint64][]waiter[R]{}
	}
	s.queues[key] = append(queue, w)
	s.mu.Unlock()
	if w.leads == nil {
		return true, nil
	}
	// A leader may be deciding the request at any time, so the wait cannot end with ctx.
	inline.Leave(ctx)
	return <-w.leads, nil
}

// AppendFirst appends, in order, up to limit of the requests that wait for a key. It is for their leader.
func (qs *Queues[R]) AppendFirst(dst []R, key uint64, limit int) []R {
	s := &qs.shards[key%queueShards]
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := s.queues[key]
	for _, w := range queue[:min(len(queue), limit)] {
		dst = append(dst, w.request)
	}
	return dst
}

// Finish takes the first n requests off a queue, the leader's among them, and lets the next lead.
func (qs *Queues[R]) Finish(key uint64, n int) {
	s := &qs.shards[key%queueShards]
	s.mu.Lock()
	queue := s.queues[key]
	finished, rest := queue[:n], queue[n:]
	if len(rest) == 0 {
		delete(s.queues, key)
	} else {
		s.queues[key] = rest
		rest[0].leads <- true
	}
	s.mu.Unlock()
	for _, w := range finished[1:] {
		w.leads <- false
	}
	clear(finished)
}
