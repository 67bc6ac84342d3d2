package measure

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestBucketsIncludeTheirBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for latency, bucket := range map[time.Duration]int{0: 0, firstBound: 0, firstBound + 1: 1, time.Millisecond: 8, time.Hour: buckets - 1} {
			m := New(0)
			start := m.Start()
			time.Sleep(latency)
			m.Finish(start, Read, errors.ErrUnsupported)
			if c := m.Counts()[Read]; c.Buckets[bucket] != 1 || c.Seconds != latency.Seconds() || c.Errors != 1 || c.Slow != 0 {
				t.Errorf("%v: got %+v, want bucket %d", latency, c, bucket)
			}
		}
	})
}

func TestSlowRequestsAreAllCountedButNotAllLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, logged := New(time.Second), 0
		start := m.Start()
		for _, pause := range []time.Duration{time.Second, 1} {
			time.Sleep(pause)
			for range 100 {
				if _, log := m.Finish(start, Write, nil); log {
					logged++
				}
			}
		}
		if slow := m.Counts()[Write].Slow; slow != 100 || logged != maxSlowPerSecond {
			t.Errorf("%d slow, %d logged", slow, logged)
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	m := New(time.Second)
	b.ReportAllocs()
	for b.Loop() {
		m.Finish(m.Start(), Read, nil)
	}
}
