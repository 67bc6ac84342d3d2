// Package measure counts a front door's requests and their latency, and describes
// the figures that a node exports.
//
// Measuring a request reads the monotonic clock twice and adds to two striped counters.
// It takes no lock and allocates nothing.
package measure

import (
	"math/bits"
	"time"

	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/stripe"
)

// Kind is what a request does to stored rows.
type Kind uint8

// The kinds of request. Other covers schema changes and whatever is refused
// before its table is known.
const (
	Other Kind = iota
	Read
	Write
	kinds
)

func (k Kind) String() string { return [kinds]string{"other", "read", "write"}[k] }

// Each bucket of a histogram is twice as wide as the last: from 4 µs to 8 s, and
// then one for the rest.
const (
	firstBound = 4 * time.Microsecond
	buckets    = 23
)

// maxSlowPerSecond keeps an overloaded node from flooding its log.
const maxSlowPerSecond = 10

// maxFailuresPerSecond does the same for a node whose disk fails every write.
const maxFailuresPerSecond = 10

// Bounds returns the longest latency, in seconds, of each bucket but the last.
func Bounds() []float64 {
	bounds := make([]float64, buckets-1)
	for i := range bounds {
		bounds[i] = (firstBound << i).Seconds()
	}
	return bounds
}

// A Meter measures one door's requests. It is safe for concurrent use.
type Meter struct {
	epoch      time.Time
	slow       time.Duration
	slowLog    *rate.Limiter
	failureLog *rate.Limiter
	byKind     [kinds]struct {
		total, errors, slow stripe.Counter
		buckets             [buckets]stripe.Counter
	}
}

// New returns a meter to which a request is slow if it takes longer than slow.
// Unless that is positive, none is.
func New(slow time.Duration) *Meter {
	return &Meter{
		epoch:      time.Now(),
		slow:       slow,
		slowLog:    rate.NewLimiter(maxSlowPerSecond, maxSlowPerSecond),
		failureLog: rate.NewLimiter(maxFailuresPerSecond, maxFailuresPerSecond),
	}
}

// MayLogFailure reports whether the log has room for one more request that the server has failed.
func (m *Meter) MayLogFailure() bool { return m.failureLog.Allow() }

// A Start is when a request began.
type Start time.Duration

// Start begins to time a request.
func (m *Meter) Start() Start { return Start(time.Since(m.epoch)) }

// Finish counts a request, and reports whether to log it as slow.
func (m *Meter) Finish(start Start, kind Kind, err error) (elapsed time.Duration, log bool) {
	elapsed = time.Duration(m.Start() - start)
	c := &m.byKind[kind]
	c.total.Add(int64(elapsed))
	c.buckets[min(bits.Len64(uint64((elapsed-1)/firstBound)), buckets-1)].Add(1)
	if err != nil {
		c.errors.Add(1)
	}
	if m.slow <= 0 || elapsed <= m.slow {
		return elapsed, false
	}
	c.slow.Add(1)
	return elapsed, m.slowLog.Allow()
}

// Counts describes the requests of one kind since the meter was made.
type Counts struct {
	Kind    string  `json:"kind"`
	Errors  int64   `json:"errors"`
	Slow    int64   `json:"slow"`
	Seconds float64 `json:"seconds"`
	// Buckets counts each request once, by its latency: see Bounds.
	Buckets []int64 `json:"buckets"`
}

// Counts returns the figures of each kind.
func (m *Meter) Counts() []Counts {
	all := make([]Counts, kinds)
	for kind := range kinds {
		c := &m.byKind[kind]
		all[kind] = Counts{Kind: kind.String(), Errors: c.errors.Load(), Slow: c.slow.Load(), Seconds: time.Duration(c.total.Load()).Seconds()}
		for i := range c.buckets {
			all[kind].Buckets = append(all[kind].Buckets, c.buckets[i].Load())
		}
	}
	return all
}
