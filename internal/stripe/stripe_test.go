package stripe

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

const goroutines = 16

// spread does what a meeting of two cores would.
func (c *Counter) spread() { c.stripes.CompareAndSwap(nil, new(stripes)) }

func sideBySide(f func()) {
	var running sync.WaitGroup
	for range goroutines {
		running.Go(f)
	}
	running.Wait()
}

func TestGoroutinesSpreadOverTheStripes(t *testing.T) {
	var used [Count]atomic.Bool
	var started sync.WaitGroup
	started.Add(goroutines)
	sideBySide(func() {
		used[Index()].Store(true)
		started.Done()
		started.Wait() // or the next would get the same stack
	})
	n := 0
	for i := range used {
		if used[i].Load() {
			n++
		}
	}
	if n < goroutines/4 {
		t.Errorf("%d goroutines share %d stripes", goroutines, n)
	}
}

func TestSumsAreExactAtRest(t *testing.T) {
	const each = 1001
	var c Counter
	var g Gauge
	sideBySide(func() {
		for i := range each {
			if i == each/2 {
				c.spread()
				g.sum.spread()
			}
			c.Add(1)
			g.Add(2)
			g.Add(-1)
		}
	})
	const want = goroutines * each
	if c.Load() != want || g.Load() != want {
		t.Errorf("the counter has %d and the gauge %d, want %d", c.Load(), g.Load(), want)
	}
	if g.Below(1) || g.Below(want) || !g.Below(want+1) || !g.Below(2*want) {
		t.Errorf("the gauge does not compare as %d", want)
	}
}

func TestNobodyHoldsWhatIsBarredAndEmpty(t *testing.T) {
	var h Holders
	var inside atomic.Int64
	var done atomic.Bool
	var holders sync.WaitGroup
	for range goroutines {
		holders.Go(func() {
			for !done.Load() {
				joined := h.Join()
				if joined {
					inside.Add(1)
				}
				runtime.Gosched()
				if joined {
					inside.Add(-1)
					h.Leave()
				}
			}
		})
	}
	for round := range 1000 {
		if round == 100 {
			h.count.spread()
		}
		h.Bar()
		for !h.Empty() {
			runtime.Gosched()
		}
		if n := inside.Load(); n != 0 {
			t.Errorf("%d hold it", n)
		}
		h.Unbar()
		runtime.Gosched()
	}
	done.Store(true)
	holders.Wait()
}
