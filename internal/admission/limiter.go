package admission

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// minRunning is how many requests may always be running.
	minRunning = 128
	// rateWindow is the time over which the rate of requests that end is measured.
	rateWindow = 250 * time.Millisecond
)

// A Limiter bounds the requests that are running to as many as have lately ended in a second.
// Those that wait for a lock or a disk need no core meanwhile, so a Shedder does not see them.
// The zero value is ready to use, and it is safe for concurrent use.
type Limiter struct {
	running, ended atomic.Int64

	mu                        sync.Mutex
	windowStart, lastMeasured time.Time
	endedBefore, room         int64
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
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	window := now.Sub(l.windowStart)
	switch {
	case now.Sub(l.lastMeasured) > rateWindow:
		l.room = math.MaxInt64
		l.startWindow(now)
	case window >= rateWindow:
		ended := l.ended.Load() - l.endedBefore
		l.room = ended * int64(maxQueued) / int64(window)
		l.startWindow(now)
	}
	l.lastMeasured = now
	return l.room
}

func (l *Limiter) startWindow(now time.Time) {
	l.windowStart = now
	l.endedBefore = l.ended.Load()
}
