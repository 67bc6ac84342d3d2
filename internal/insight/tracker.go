// Package insight watches a node's requests, for the list of hot partitions and
// for advice on the data model.
//
// It is always on, so its memory is fixed and it counts a sample. Each second's
// first requests are all counted, which makes a quiet node's figures exact. After
// those it counts one in 2, then 4, and so on to 32, each with that weight. A request that
// is passed over costs an atomic load and a random number; none allocates.
package insight

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// samplesPerStep is how many samples in one second halve the rate of sampling.
	samplesPerStep = 1024
	maxSteps       = 5
)

// A Request is one request's share of one partition.
type Request struct {
	Table row.TableID // the table's id, not that of its storage
	Key   []byte      // without its token
	Write bool
	Bytes int
	Units float64 // DynamoDB's capacity units

	// Level and Traits describe a CQL request. A DynamoDB request leaves them out.
	Level  coordinator.Consistency
	Traits Traits
}

// A Tracker counts the requests that a node coordinates. A nil one counts nothing.
type Tracker struct {
	now    func() time.Time
	random func() uint32
	skip   atomic.Uint32 // a request is counted if its random number has none of these bits
	missed atomic.Int64  // the weight of the samples that found mu held, which later ones take over

	mu      sync.Mutex
	second  int64
	samples int            // taken in that second
	slots   *[slots]sketch // apart and free of pointers, so its pages stay untouched until they are used
	usage   history
}

// NewTracker returns a tracker. It calls random from many goroutines at once.
func NewTracker(now func() time.Time, random func() uint32) *Tracker {
	return &Tracker{now: now, random: random, slots: new([slots]sketch)}
}

// Forget drops what has been counted so far.
func (t *Tracker) Forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage = history{}
	for i := range t.slots {
		if t.slots[i].requests > 0 {
			t.slots[i].number, t.slots[i].requests = 0, 0
		}
	}
}

// Sample returns how many requests the caller's next one stands for. Unless that
// is zero, the caller describes the request to Count.
func (t *Tracker) Sample() (weight int) {
	if t == nil {
		return 0
	}
	if skip := t.skip.Load(); t.random()&skip == 0 {
		return int(skip) + 1
	}
	return 0
}

// Count adds a sampled request. On a busy node it never waits for another.
func (t *Tracker) Count(r Request, weight int) {
	now, token := t.now(), row.Token(r.Key)
	if weight == 1 {
		t.mu.Lock()
	} else if !t.mu.TryLock() {
		t.missed.Add(int64(weight))
		return
	}
	defer t.mu.Unlock()
	if second := now.Unix(); second != t.second {
		t.second, t.samples = second, 0
		t.missed.Store(0)
	}
	missed := min(t.missed.Load(), int64(weight))
	if missed > 0 {
		t.missed.Add(-missed)
		weight += int(missed)
	}
	if t.samples%samplesPerStep == 0 {
		t.skip.Store(1<<min(t.samples/samplesPerStep, maxSteps) - 1)
	}
	t.samples++
	t.slots[slotOf(now)%slots].add(now, &r, token, float64(weight))
	if r.Traits&CQL == 0 {
		return
	}
	if usage := t.usage.at(now).table(r.Table); usage != nil {
		usage.Count(r.Write, r.Level, r.Traits, int64(weight))
	}
}

// CountQuery adds one run of a costly query. These are rare, so none is passed over.
func (t *Tracker) CountQuery(q *Query) {
	if t == nil {
		return
	}
	now := t.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.at(now).AddQuery(q, 1)
}
