package admission

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/stripe"
)

const (
	// minRunning is how many requests may always be running.
	minRunning = 128
	// rateWindow is the time over which the rate of requests that end is measured.
	rateWindow = 250 * time.Millisecond
	// measureInterval keeps cores from contending to note that the room was asked for.
	measureInterval = 10 * time.Millisecond
)

// A Limiter bounds the requests that are running to as many as have lately ended in a second.
// Those that wait for a lock or a disk need no core meanwhile, so a Shedder does not see them.
// The zero value is ready to use, and it is safe for concurrent use.
type Limiter struct {
	running atomic.Int64
	ended   stripe.Counter
	latest  atomic.Pointer[measurement]
}

// A measurement is the room that was found at the start of a window, and when it was last asked for.
type measurement struct {
	at, windowStart   time.Time
	endedBefore, room int64
}

// Enter reports whether a request may run. If so, the caller must call Exit.
func (l *Limiter) Enter() bool {
	running := l.running.Add(1)
	if running > minRunning && running > l.measure() {
		l.running.Add(-1)
		return false
	}
	return true
}

// Exit ends a request.
func (l *Limiter) Exit() {
	l.running.Add(-1)
	l.ended.Add(1)
}

// measure returns how many requests there is room for. A load that has only just
// risen has no bound: nothing is known yet of how fast its requests will end.
func (l *Limiter) measure() int64 {
	now := time.Now()
	last := l.latest.Load()
	next := measurement{at: now, windowStart: now, room: math.MaxInt64}
	switch {
	case last == nil || now.Sub(last.at) > rateWindow:
		next.endedBefore = l.ended.Load()
	case now.Sub(last.windowStart) >= rateWindow:
		next.endedBefore = l.ended.Load()
		next.room = (next.endedBefore - last.endedBefore) * int64(maxQueued) / int64(now.Sub(last.windowStart))
	case now.Sub(last.at) >= measureInterval:
		next = *last
		next.at = now
	default:
		return last.room
	}
	l.latest.CompareAndSwap(last, new(next))
	return next.room
}
