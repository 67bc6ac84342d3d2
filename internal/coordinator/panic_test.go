package coordinator_test

import (
	"context"
	"strings"
	"testing"

	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestAPanicInAConditionLeavesNoLockHeld(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		simulate(t, nodes, nodes, func(w *world) {
			err := panics.Run(func() error { return w.update("a", Serial, "k", func(string) string { panic("a bug") }).err })
			_ = as[*panics.Error](w.T, err)
			w.mustSwap("a", "k", "", "v")
			w.Grow("east", "d")
		})
	}
}

func TestAPanicInAReplicaFailsOnlyItsRequest(t *testing.T) {
	simulate(t, 2, 2, func(w *world) {
		w.mustSwap("a", "k", "", "v")
		w.Must(w.increment("b", All, "n", 1))
		w.Must(w.Node("b").Replica.Store().Flush(w.ctx()))
		w.Disk("b").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				panic("a bug")
			}
			return nil
		})
		for _, via := range []string{"a", "b"} {
			_, err := w.read(via, All, "k")
			_ = as[*Failure](t, err)
			_ = as[*Failure](t, w.swap(via, Serial, "k", "v", "lost").err)
		}
		_ = w.increment("b", All, "n", 1) // it fails unless a leads it
		w.Disk("b").Intercept(nil)
		w.mustSwap("b", "k", "v", "w")
		w.Must(w.increment("b", All, "n", 1))
		w.Grow("east", "c")
	})
}
