package admission

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestALimiterIsHeldToASecondOfWork(t *testing.T) {
	// Five requests arrive in each millisecond, and one ends after every so many.
	for every, want := range map[int]int64{1: 1000, 2: 500, 50: minRunning} {
		synctest.Test(t, func(t *testing.T) {
			var c Limiter
			for ms := range 100_000 {
				if time.Sleep(time.Millisecond); ms%every == 0 && ms > 0 {
					c.Exit()
				}
				for range 5 {
					if !c.Enter() && ms < int(rateWindow.Milliseconds()) {
						t.Fatalf("refused after %d ms, before any rate was known", ms)
					}
				}
			}
			if running := c.running.Load(); running != want {
				t.Errorf("with one ending every %d ms, %d are running, want %d", every, running, want)
			}
		})
	}
}
