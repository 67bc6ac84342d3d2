package coordinator_test

import (
	"strings"
	"testing"

	. "github.com/anillodb/anillo/internal/coordinator"
)

// told returns what a function such as Pending.Notify reports.
func told(notify func(func(bool))) bool {
	verdict := make(chan bool, 1)
	notify(func(ok bool) { verdict <- ok })
	return <-verdict
}

func (w *world) begin(via string, level Consistency, key, value string) Pending {
	w.T.Helper()
	pending, err := w.via(via).Begin(w.ctx(), level, w.put(key, value))
	w.Must(err)
	return pending
}

func TestAWriteTellsOfItsQuorumWithoutTheRest(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.isolate("c")
		pending := w.begin("a", Quorum, "k", "v")
		equal(w.T, "succeeded", told(pending.Notify), true)
		w.expectHeld("k", "v", "a", "b")
		w.expectHeld("k", "", "c")
		w.Must(pending.Wait(w.ctx()))
	})
}

func TestAWriteThatFallsShortLeavesTheReasonToWait(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.isolate("c")
		pending := w.begin("a", All, "k", "v")
		equal(w.T, "succeeded", told(pending.Notify), false)
		want := Timeout{Consistency: All, Received: 2, Required: 3, Write: WriteSimple}
		equal(w.T, "error", *as[*Timeout](w.T, pending.Wait(w.ctx())), want)
	})
}

func TestAReadIsReadyOnlyIfNothingIsLeftToWaitFor(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		expect := func(key, want string, wantReady bool) {
			w.T.Helper()
			pending, err := w.via("a").BeginRead(w.ctx(), Quorum, w.query(key))
			w.Must(err)
			equal(w.T, key+" is ready", told(pending.Notify), wantReady)
			got, err := closingValueOf(pending.Wait())
			w.Must(err)
			equal(w.T, key, got, want)
		}
		long := strings.Repeat("v", 64<<10)
		w.plant(w.put("short", "v"), "a", "b", "c")
		w.plant(w.put("long", long), "a", "b", "c")
		w.plant(w.put("disputed", "new"), "b", "c")
		expect("short", "v", true)
		expect("missing", "", true)
		expect("long", long, false)
		expect("disputed", "new", false)
		expect("disputed", "new", true)
	})
}
