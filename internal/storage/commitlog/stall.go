package commitlog

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// StallAfter is how long the disk may take over one call before the log counts as stalled.
	StallAfter = 5 * time.Second
	// The log counts as slow once a sync has taken slowAfter, and for slowMemory after its end.
	slowAfter  = 100 * time.Millisecond
	slowMemory = 3 * time.Second
)

// ErrStalled means that the disk is not answering. What was appended may yet become durable.
var ErrStalled = errors.New("the disk does not answer")

// A stopwatch times one kind of call to the disk, of which one runs at a time.
type stopwatch struct{ began atomic.Pointer[time.Time] }

func (w *stopwatch) start() { w.began.Store(new(time.Now())) }
func (w *stopwatch) stop()  { w.began.Store(nil) }

func (w *stopwatch) elapsed() time.Duration {
	if began := w.began.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// A refusal is the error of the latest append or sync.
type refusal struct {
	err error
	at  time.Time
}

// refusalLifetime is how long a failed append counts against a log that nobody has tried since.
const refusalLifetime = 5 * time.Second

// Health returns why the log takes no records now, or nil. It never waits for the disk.
func (l *Log) Health() error {
	latest := l.refusal.Load()
	switch {
	case latest != nil && errors.Is(latest.err, ErrSyncFailed):
		return latest.err
	case max(l.syncTime.elapsed(), l.rollTime.elapsed()) >= StallAfter:
		return fmt.Errorf("%w: a write to %s has taken over %v", ErrStalled, l.dir, StallAfter)
	case latest != nil && time.Since(latest.at) < refusalLifetime:
		return latest.err
	}
	return nil
}

// Slow reports whether a sync has lately taken far longer than a healthy disk needs.
func (l *Log) Slow() bool {
	if ended := l.slowSyncEnded.Load(); ended != nil && time.Since(*ended) < slowMemory {
		return true
	}
	return l.syncTime.elapsed() >= slowAfter
}

// noteOutcome keeps the error of an append or a sync for Health. The caller holds mu.
func (l *Log) noteOutcome(err error) {
	switch {
	case errors.Is(err, ErrStalled): // the stopwatches tell of that, for as long as it lasts
	case err != nil:
		l.refusal.Store(&refusal{err, time.Now()})
	case l.refusal.Load() != nil:
		l.refusal.Store(nil)
	}
}

// syncWatched syncs the whole log. If that outlasts the timeout, nobody is kept waiting for it.
func (l *Log) syncWatched() {
	l.syncTime.start()
	defer l.syncTime.stop()
	end := l.End()
	if l.timeout > 0 && l.Synced() < end {
		watchdog := time.AfterFunc(l.timeout, func() { l.giveUpOn(end) })
		defer watchdog.Stop()
	}
	_ = l.Sync(end) // the error is kept, and the next Append returns it
	if l.syncTime.elapsed() >= slowAfter {
		l.slowSyncEnded.Store(new(time.Now()))
	}

	// An append that is stuck in the disk holds mu, and so shows as a stall here.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.overdue.Store(false)
}

func (l *Log) giveUpOn(end Position) {
	l.mu.Lock()
	l.overdue.Store(l.Synced() < end)
	l.changed.Broadcast()
	l.mu.Unlock()
	l.notifyWaiters(nil)
}

func (l *Log) errOverdue() error {
	return fmt.Errorf("%w: a write to %s has taken over %v", ErrStalled, l.dir, l.timeout)
}
