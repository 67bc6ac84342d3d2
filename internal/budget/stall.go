package budget

import (
	"sync"
	"time"
)

// MaxStall is how long a client may stop in the middle of a message while others wait for memory.
const MaxStall = 5 * time.Second

// A StallWatch follows the transfer of one long message.
type StallWatch struct {
	share *Share
	abort func()

	mu    sync.Mutex
	timer *time.Timer // nil once it has been stopped
	last  time.Time   // of the latest progress
}

// WatchStall calls abort, which must not block, if a transfer has made no progress for MaxStall and
// others wait for memory. The watch must be stopped.
func (s *Share) WatchStall(abort func()) *StallWatch {
	w := &StallWatch{share: s, abort: abort, last: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(MaxStall, w.check)
	return w
}

func (w *StallWatch) check() {
	const interval = time.Second
	w.mu.Lock()
	defer w.mu.Unlock()
	stalled := time.Since(w.last)
	switch {
	case w.timer == nil:
	case stalled < MaxStall:
		w.timer.Reset(MaxStall - stalled)
	case w.share.Contended():
		w.abort()
	default:
		w.timer.Reset(interval)
	}
}

// Progress starts the wait afresh.
func (w *StallWatch) Progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = time.Now()
}

// Stop ends the watch. Abort is not called afterwards.
func (w *StallWatch) Stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
}
