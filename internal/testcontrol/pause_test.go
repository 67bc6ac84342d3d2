package testcontrol

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
)

func TestAPauseHoldsItsScopeUntilItLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c Controls
		began := time.Now()
		write := func(keyspace string, want time.Duration) {
			t.Helper()
			if err := c.BeginWrite(t.Context(), keyspace); err != nil || time.Since(began) != want {
				t.Fatalf("a write to %s began after %v, want %v; error %v", keyspace, time.Since(began), want, err)
			}
		}
		write("shop", 0)
		time.AfterFunc(time.Second, func() { c.EndWrite("shop") })
		if err := c.Pause(t.Context(), uuid.New(), Scope{Keyspace: "shop"}); err != nil {
			t.Fatal(err)
		}
		write("other", time.Second)
		write("shop", MaxPause)
	})
}
