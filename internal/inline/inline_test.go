package inline

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestLeaveReachesTheReaderThroughDerivedContexts(t *testing.T) {
	handOffs := 0
	ctx, cancel := context.WithCancel(With(t.Context(), func() { handOffs++ }))
	defer cancel()
	Leave(t.Context())
	Leave(ctx)
	if handOffs != 1 {
		t.Errorf("%d hand-offs, want 1", handOffs)
	}
}

func TestPoolReusesAndThenEndsItsGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		defer p.Close()
		idle := func() int {
			synctest.Wait()
			p.mu.Lock()
			defer p.mu.Unlock()
			return len(p.idle)
		}
		for range 3 {
			if p.Go(func() {}); idle() != 1 {
				t.Fatalf("%d idle goroutines, want 1", idle())
			}
		}
		if time.Sleep(3 * idleLifetime); idle() != 0 {
			t.Errorf("%d goroutines outlived their idle time", idle())
		}
	})
}
