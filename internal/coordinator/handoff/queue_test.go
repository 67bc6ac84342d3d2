package handoff

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/wait"
)

// A memoryQueue keeps its entries in memory, and records when it offers a run.
type memoryQueue struct {
	*queue
	began time.Time

	mu      sync.Mutex
	stored  map[ring.NodeID][]entry
	offered []time.Duration
}

// withQueue runs a queue whose entries are done unless refuse says otherwise.
func withQueue(t *testing.T, refuse func(ring.NodeID, entry) error, f func(*testing.T, *memoryQueue)) {
	synctest.Test(t, func(t *testing.T) {
		m := &memoryQueue{began: time.Now(), stored: map[ring.NodeID][]entry{}}
		m.queue = &queue{
			tasks: wait.NewTasks(), logger: slog.New(slog.DiscardHandler), interval: time.Second, now: time.Now,
			clockChecked: func() bool { return true }, rescan: inline.NewSignal(), lanes: map[ring.NodeID]*lane{},
		}
		defer m.tasks.Close()
		m.read = func(_ context.Context, node ring.NodeID, from int64) ([]entry, error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			run := slices.DeleteFunc(slices.Clone(m.stored[node]), func(e entry) bool { return e.id < from })
			return run[:min(len(run), maxRunEntries)], nil
		}
		m.deliver = func(_ context.Context, node ring.NodeID, run []entry) error {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.offered = append(m.offered, time.Since(m.began))
			for i, e := range run {
				err := refuse(node, e)
				if errors.Is(err, errSkip) {
					continue
				}
				if err != nil {
					return err
				}
				run[i].done = true
				m.stored[node] = slices.DeleteFunc(m.stored[node], func(s entry) bool { return s.id == e.id })
			}
			return nil
		}
		f(t, m)
	})
}

var errSkip = errors.New("leave the entry, and go on")

func (m *memoryQueue) put(node ring.NodeID, count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range count {
		e := entry{id: time.Now().UnixMicro() + int64(i), data: []byte("d")}
		m.stored[node] = append(m.stored[node], e)
		m.added(node, e)
	}
}

func (m *memoryQueue) expectOffers(t *testing.T, seconds ...time.Duration) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range seconds {
		seconds[i] *= time.Second
	}
	if !slices.Equal(m.offered, seconds) {
		t.Errorf("runs were offered at %v, want %v", m.offered, seconds)
	}
}

func TestAQueueTakesNoRestBetweenRunsAndNoLookWhenEmpty(t *testing.T) {
	withQueue(t, func(ring.NodeID, entry) error { return nil }, func(t *testing.T, m *memoryQueue) {
		m.put(1, 2*maxRunEntries+1)
		time.Sleep(time.Minute)
		m.expectOffers(t, 1, 1, 1)
		if b := m.backlog(); b != (Backlog{}) || len(m.lanes) != 0 {
			t.Errorf("it has %+v in %d lanes", b, len(m.lanes))
		}
	})
}

func TestAQueueBacksOffAfterFailuresOnly(t *testing.T) {
	for err, offers := range map[error][]time.Duration{errReplicaDown: {1, 3, 7, 11}, errNotYet: {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}} {
		withQueue(t, func(ring.NodeID, entry) error { return err }, func(t *testing.T, m *memoryQueue) {
			m.put(1, 3)
			time.Sleep(11500 * time.Millisecond)
			m.expectOffers(t, offers...)
		})
	}
}

func TestAQueueKnowsWhatItHasLeft(t *testing.T) {
	const failingLane, count = 1, 2 * maxRunEntries
	withQueue(t, func(node ring.NodeID, e entry) error {
		switch {
		case node == failingLane:
			return errReplicaDown
		case e.id%2 == 0:
			return errSkip
		}
		return nil
	}, func(t *testing.T, m *memoryQueue) {
		m.put(2, count)
		time.Sleep(time.Minute)
		m.put(failingLane, 3)
		time.Sleep(time.Minute)
		synctest.Wait()
		if got, want := m.backlog(), (Backlog{Depth: count/2 + 3, Age: 2 * time.Minute}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestABatcherPacesItsBatchesUnlessTheyAreFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type flush struct {
			at    time.Duration
			items int
		}
		var flushes []flush
		began := time.Now()
		b := &Batcher[int, int]{
			tasks:  wait.NewTasks(),
			logger: slog.New(slog.DiscardHandler),
			size:   func(size int) int { return size },
			pace:   func() Pace { return Pace{Next: time.Second} },
			flush: func(_ context.Context, _ int, batch []int) {
				flushes = append(flushes, flush{time.Since(began), len(batch)})
			},
		}
		b.Add(0, 1)
		synctest.Wait()
		for range maxBatchItems + 1 {
			b.Add(0, 1)
		}
		b.Add(0, MaxBatchBytes)
		b.Add(0, 1)
		time.Sleep(time.Minute)
		b.tasks.Close()
		if want := []flush{{0, 1}, {time.Second, maxBatchItems}, {time.Second, 2}, {time.Second, 1}}; !slices.Equal(flushes, want) {
			t.Errorf("got %v, want %v", flushes, want)
		}
	})
}
