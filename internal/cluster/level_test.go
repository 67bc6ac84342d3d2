package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

var firstRelease = cluster.SpeakingOnly(metadata.Level1)

func holding(cfg *cluster.Config) { cfg.HoldLevel = metadata.Level1 }

func (w *world) restart(name string, options ...func(*cluster.Config)) {
	w.t.Helper()
	w.stop(name)
	w.start(name, options...)
}

func (w *world) expectLevel(want metadata.Level, when string) {
	w.t.Helper()
	time.Sleep(10 * time.Second)
	for name, n := range w.nodes {
		if got := n.State().Level(); got != want {
			w.t.Fatalf("%s, %s is at level %d, want %d", when, name, got, want)
		}
	}
}

func TestLevelRisesOnceEveryMemberSpeaksIt(t *testing.T) {
	simulate(t, 1, func(w *world) {
		for _, name := range []string{"a", "b", "c"} {
			w.start(name, firstRelease)
		}
		w.settle()
		w.restart("a")
		w.restart("b")
		w.expectLevel(metadata.Level1, "with one old binary")
		err := w.nodes["a"].SetHome(w.context(), cluster.DefaultDC)
		if err == nil || !strings.Contains(err.Error(), "home datacenter needs feature level 2") {
			t.Errorf("a feature of the next level gave %v", err)
		}
		w.restart("c", holding)
		w.expectLevel(metadata.Level1, "while a node holds the level")
		w.stop("c")
		w.expectLevel(metadata.Level1, "while a member is down")
		w.start("c")
		w.expectLevel(metadata.MaxLevel, "with every node upgraded")
	})
}

func TestLoneNodeRaisesItsLevelBeforeItServes(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.start("a", holding)
		w.expectLevel(metadata.Level1, "when founded with a hold")
		w.stop("a")
		if got := w.start("a").State().Level(); got != metadata.MaxLevel {
			t.Errorf("without the hold it starts at level %d", got)
		}
	})
}

func TestBinaryThatIsTooOldIsRefused(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.grow("a", "b")
		want := fmt.Sprint("the cluster is at feature level ", metadata.MaxLevel)
		if _, err := w.open("c", firstRelease); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("joining gave %v", err)
		}
		w.stop("b")
		n, err := w.open("b", firstRelease)
		w.must(err)
		if err := n.Start(n.mover); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a member's start gave %v", err)
		}
	})
}
