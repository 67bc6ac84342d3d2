package cluster_test

import (
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/inline"
)

func TestAWorkerIsWokenOnlyOnceItCanReadTheChange(t *testing.T) {
	simulate(t, 1, func(w *world) {
		a := w.start("a")
		w.settle()
		wake := inline.NewSignal()
		a.WakeOnChange(wake)
		a.Watch(func(_, _ *metadata.State) { time.Sleep(time.Millisecond) }) // holds the state back
		seen := make(chan []byte)
		go func() {
			<-wake
			seen <- a.State().Record("job", "one")
		}()
		err := a.Update(w.t.Context(), func(*metadata.State) (metadata.Change, error) {
			return metadata.Change{Records: []metadata.Record{{Kind: "job", Name: "one", Value: []byte("due")}}}, nil
		})
		if got := <-seen; err != nil || string(got) != "due" {
			w.t.Errorf("the worker read %q; error %v", got, err)
		}
	})
}
