package cql

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/admission"
)

func TestLateRequestsAreRefusedAtOnceOnlyIfTheClientAsked(t *testing.T) {
	for _, tc := range []struct {
		throwOnOverload bool
		waited          time.Duration
		want            error
	}{
		{true, 0, nil},
		{true, 2 * time.Second, errBehind},
		{false, maxBacklogWait - 1, nil},
		{false, maxBacklogWait, errExpired},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := admission.NewShedder()
			c := &conn{server: &Server{gate: gate}, throwOnOverload: tc.throwOnOverload}
			var err error
			for range 5 {
				time.Sleep(time.Second)
				c.arrived = gate.Now() - admission.Instant(tc.waited)
				err = c.admit()
			}
			if !errors.Is(err, tc.want) {
				t.Errorf("%+v: got %v", tc, err)
			}
		})
	}
}

func TestBacklogHoldsBackAWriterThatHasARequestRunning(t *testing.T) {
	for _, tc := range []struct {
		running           int32
		writing, heldBack bool
	}{
		{0, true, false},
		{1, true, true},
		{1, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate := admission.NewShedder()
			caughtUp := time.Now().Add(time.Second)
			backlogged := func() bool { return time.Now().Before(caughtUp) }
			c := &conn{server: &Server{gate: gate, backlogged: backlogged}, arrived: gate.Now()}
			c.unanswered.Store(tc.running)
			c.noteWriting(tc.writing)
			err := c.admit()
			if waited := gate.Now() > c.arrived; err != nil || waited != tc.heldBack {
				t.Errorf("%+v: held back is %t, %v", tc, waited, err)
			}
		})
	}
}
