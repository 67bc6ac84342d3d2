package coordinator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
)

// usualReplicas is how many nodes a request can involve before its lists outgrow their own room.
const usualReplicas = 3

// An answer is how one node's part in a request ended.
type answer struct {
	from ring.NodeID
	body []byte
	err  error
}

// A mailbox collects a request's answers. Any goroutine may post to it, without blocking,
// even after the request has ended. One goroutine takes from it, or else one watch looks on.
type mailbox struct {
	mu      sync.Mutex
	answers []answer // every one so far
	taken   int
	room    [usualReplicas]answer

	bell     chan struct{} // made when first needed
	sleeping bool

	awaited quorum
	notify  func(met bool) // nil unless a watch is set
}

func (m *mailbox) post(a answer) {
	m.mu.Lock()
	if m.answers == nil {
		m.answers = m.room[:0]
	}
	m.answers = append(m.answers, a)
	if m.sleeping {
		m.sleeping = false
		select {
		case m.bell <- struct{}{}:
		default:
		}
	}
	m.unlockAndNotify()
}

// errSlow is what take returns when its alarm rings first.
var errSlow = errors.New("no answer yet")

// take waits for the next answer, unless ctx or the alarm, which may be nil, comes first.
func (m *mailbox) take(ctx context.Context, alarm <-chan time.Time) (answer, error) {
	for {
		if a, ok := m.takeOrSleep(); ok {
			return a, nil
		}
		inline.Leave(ctx)
		select {
		case <-m.bell:
		case <-alarm:
			return answer{}, errSlow
		case <-ctx.Done():
			return answer{}, ctx.Err()
		}
	}
}

// takeOrSleep returns the next answer. If there is none yet, its arrival rings the bell.
func (m *mailbox) takeOrSleep() (a answer, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.taken < len(m.answers) {
		m.taken++
		return m.answers[m.taken-1], true
	}
	if m.sleeping = true; m.bell == nil {
		m.bell = make(chan struct{}, 1)
	}
	return a, false
}

// watch calls notify once: when q has answered without error, or at the first error.
// It takes no answer.
func (m *mailbox) watch(q quorum, notify func(met bool)) {
	m.mu.Lock()
	m.awaited, m.notify = q, notify
	m.unlockAndNotify()
}

func (m *mailbox) unlockAndNotify() {
	notify := m.notify
	failed := notify != nil && slices.ContainsFunc(m.answers, func(a answer) bool { return a.err != nil })
	due := failed || notify != nil && m.awaited.met(m.hasAnswered)
	if due {
		m.notify = nil
	}
	m.mu.Unlock()
	if due {
		notify(!failed)
	}
}

func (m *mailbox) hasAnswered(id ring.NodeID) bool {
	return slices.ContainsFunc(m.answers, func(a answer) bool { return a.from == id })
}
