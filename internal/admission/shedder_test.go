package admission

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// refusals sends a request every 10 ms for a while, each having been queued, and counts those refused.
func refusals(g *Shedder, length, queued time.Duration) (refused int) {
	for range length / (10 * time.Millisecond) {
		if time.Sleep(10 * time.Millisecond); !g.Admits(g.Now() - Instant(queued)) {
			refused++
		}
	}
	return refused
}

func TestOnlyLastingLatenessIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewShedder()
		for _, step := range []struct {
			what           string
			length, queued time.Duration
			refused        int
		}{
			{"a queue that is short enough", time.Minute, maxQueued - 1, 0},
			{"a burst", patience, maxQueued, 0},
			{"a lull", calm, 0, 0},
			{"another burst", patience, maxQueued, 0},
			{"its going on", time.Second, maxQueued, 100},
			{"a client that is not behind", time.Second, 0, 0},
			{"one that still is", time.Second, maxQueued, 100},
		} {
			if refused := refusals(g, step.length, step.queued); refused != step.refused {
				t.Errorf("%s: %d refused, want %d", step.what, refused, step.refused)
			}
		}
	})
}

func TestBusyCoresShutTheShedderUntilTheyAreFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var wait atomic.Int64
		g := NewShedder()
		g.yield = func() { time.Sleep(time.Duration(wait.Load())) }

		wait.Store(int64(maxRunnable * 9 / 10))
		if refused := refusals(g, time.Minute, 0); refused > 0 {
			t.Errorf("%d refused while the cores kept up", refused)
		}
		wait.Store(int64(maxRunnable))
		refusals(g, 3*patience, 0)
		if refused := refusals(g, time.Second, 0); refused != 100 {
			t.Errorf("%d of 100 refused while the cores were behind", refused)
		}
		wait.Store(0)
		time.Sleep(maxRunnable)
		if refused := refusals(g, time.Second, 0); refused > 0 {
			t.Errorf("%d refused after the cores had caught up", refused)
		}
	})
}
