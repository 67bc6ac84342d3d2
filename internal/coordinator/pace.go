package coordinator

import (
	"sync/atomic"
	"time"
)

// Bounds of the wait before a speculative read, which is slowFactor times the usual latency.
const (
	minPatience = 5 * time.Millisecond
	maxPatience = 250 * time.Millisecond
	slowFactor  = 4
	paceWeight  = 64 // how many reads the average remembers
)

// A pace is a moving average of read latency. A lost update does no harm.
type pace struct {
	origin  time.Time
	average atomic.Int64
}

// now reads the monotonic clock alone, which takes half as long as time.Now.
func (p *pace) now() time.Duration { return time.Since(p.origin) }

// observeSince ignores how far a read overran, or a stalled replica would teach patience with itself.
func (p *pace) observeSince(began time.Duration) {
	latency := p.now() - began
	average := p.average.Load()
	if slowFactor*max(latency, time.Duration(average)) <= minPatience {
		return // patience would stay at its least, and cores would contend for the store
	}
	if patience := p.patience(); latency >= patience {
		latency = patience / slowFactor * 5 / 4
	}
	p.average.Store(average + (int64(latency)-average)/paceWeight)
}

func (p *pace) patience() time.Duration {
	return min(max(slowFactor*time.Duration(p.average.Load()), minPatience), maxPatience)
}
