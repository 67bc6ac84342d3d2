package cluster_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/vfs"
)

var seeds = flag.Int("seeds", 10, "how many seeds the random test runs")

func (w *world) wantMembers(want string) {
	w.t.Helper()
	if got := fmt.Sprint(members(w.settle())); got != want {
		w.t.Errorf("members are %s, want %s", got, want)
	}
}

// startStalled starts a joining node whose streaming never ends.
func (w *world) startStalled(name string) *node {
	n, err := w.open(name)
	w.must(err)
	n.mover.stall = true
	w.must(n.Start(n.mover))
	w.await("it is streaming", func() bool { return n.State().Move != nil && n.State().Move.Phase == metadata.Stream })
	return n
}

func TestJoiningNodeStreamsWhatItComesToOwn(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 2))
		before := len(w.nodes["a"].mover.cleanups)
		d := w.start("d")
		w.must(d.Ready(w.context()))
		if owned := w.settle().Placement("ks").Ownership()[d.Self()]; math.Abs(d.mover.streamed-owned) > 1e-9 || math.Abs(owned-0.5) > 0.05 {
			w.t.Errorf("it streamed %v of the ring and owns %v, want half", d.mover.streamed, owned)
		}
		if cleanups := len(w.nodes["a"].mover.cleanups) - before; cleanups != 1 {
			w.t.Errorf("an old node cleaned up %d times", cleanups)
		}
	})
}

func TestShrinkingToOneNode(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		wantError(w.t, w.nodes["a"].Decommission(w.context()), "lower its replication first")
		w.must(w.replicate("a", 1))
		for range 2 {
			leader := w.settle().Node(w.nodes["c"].Roles().Leader).Address
			if leader == "c" {
				leader = "b"
			}
			n := w.nodes[leader]
			w.must(n.Decommission(w.context()))
			<-n.Removed()
			if n.mover.handovers != 1 {
				w.t.Errorf("it handed over %d times", n.mover.handovers)
			}
			w.cutPower(leader)
			w.awaitDown("c", n) // or calls to it would wait out their timeouts
			if _, err := w.open(leader); !errors.Is(err, metalog.ErrRemoved) {
				w.t.Errorf("starting it again gave %v", err)
			}
		}
		w.wantMembers("[c normal]")
		wantError(w.t, w.nodes["c"].Decommission(w.context()), "last node")
		w.must(w.put("c", "k", "alone"))
	})
}

func TestRemovedNodeFindsOutWhenItReturns(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.grow("a", "b", "c", "d")
		w.must(w.replicate("a", 3))
		b := w.nodes["b"]
		wantError(w.t, w.nodes["a"].Remove(w.context(), b.Self()), "is up")
		w.cutPower("b")
		w.awaitDown("a", b)
		w.must(w.nodes["a"].Remove(w.context(), b.Self()))
		w.wantMembers("[a normal c normal d normal]")
		<-w.start("b").Removed()
	})
}

func TestReplacementTakesTheTokensAndTheAddress(t *testing.T) {
	simulate(t, 4, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		old := w.nodes["b"]
		w.cutPower("b")
		w.disks["b"] = vfs.NewMem() // It applies at once, while its seeds still take the old node to be up.
		b := w.start("b", func(cfg *cluster.Config) { cfg.Replace = "b" })
		w.wantMembers("[a normal c normal b normal]")
		if !slices.Equal(b.Node().Tokens, old.Node().Tokens) || math.Abs(b.mover.streamed-1) > 1e-9 {
			w.t.Errorf("it has tokens %v and streamed %v, want %v and everything", b.Node().Tokens, b.mover.streamed, old.Node().Tokens)
		}
	})
}

func TestMoveResumesAfterAPowerCutEverywhere(t *testing.T) {
	simulate(t, 5, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		w.startStalled("d")
		for _, name := range []string{"a", "b", "c", "d"} {
			w.cutPower(name)
		}
		w.grow("d", "c", "b", "a")
		w.wantMembers("[a normal b normal c normal d normal]")
	})
}

func TestJoinOfADeadNodeRollsBack(t *testing.T) {
	simulate(t, 6, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		d := w.startStalled("d")
		w.cutPower("d")
		e := w.start("e")
		w.must(e.Ready(w.context()))
		if n := e.State().Node(d.Self()); n.Status != metadata.Joining || len(n.Tokens) > 0 {
			w.t.Errorf("the dead node is %+v", n)
		}
		w.must(e.Remove(w.context(), d.Self()))
		w.wantMembers("[a normal b normal c normal e normal]")
	})
}

// What it copied the first time may have been deleted since, and its tombstones purged.
func TestJoinThatStartsOverKeepsNothingOfTheFirstAttempt(t *testing.T) {
	simulate(t, 8, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		w.startStalled("d")
		w.cutPower("d")
		w.await("the join is rolled back", func() bool { return w.nodes["a"].State().Move == nil })
		d := w.start("d")
		w.wantMembers("[a normal b normal c normal d normal]")
		if kept := d.mover.cleanups[0].Placement("ks").Held(d.Self()); len(kept) > 0 {
			w.t.Errorf("it kept %v", kept)
		}
	})
}

func TestNodeThatMissedAMoveCleansUpOnReturn(t *testing.T) {
	simulate(t, 7, func(w *world) {
		w.grow("a", "b", "c")
		w.must(w.replicate("a", 3))
		w.cutPower("b")
		w.grow("d")
		b := w.start("b")
		w.settle()
		time.Sleep(time.Second)
		w.stop("b")
		again := w.start("b")
		time.Sleep(time.Second)
		w.stop("b")
		if len(b.mover.cleanups) != 1 || len(again.mover.cleanups) != 0 {
			w.t.Errorf("it cleaned up %d and then %d times, want once", len(b.mover.cleanups), len(again.mover.cleanups))
		}
	})
}

// Whatever happens on the way, a healed cluster finishes its moves and agrees on the result.
func TestRandomFaultsNeverWedgeTheCluster(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			simulate(t, seed, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 1))
				w.grow("a", "b", "c")
				w.network.SetFaults(simnet.Faults{Drop: 0.03, Duplicate: 0.03, MaxDelay: 30 * time.Millisecond, Misjudge: 0.02})
				for range 25 {
					w.misbehave(random)
					time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
				}
				w.network.Heal()
				w.network.SetFaults(simnet.Faults{})
				s := w.settle()
				want, _ := s.Encode()
				for name, n := range w.nodes {
					if got, _ := n.State().Encode(); s.Node(n.Self()) != nil && string(got) != string(want) {
						w.t.Errorf("%s has\n%s\nwant\n%s", name, got, want)
					}
				}
			})
		})
	}
}

// misbehave does one thing to one node. An operation may fail, since the network is bad.
func (w *world) misbehave(random *rand.Rand) {
	names := slices.Sorted(maps.Keys(w.nodes))
	name := names[random.IntN(len(names))]
	switch random.IntN(7) {
	case 0:
		w.network.Heal()
		w.start(fmt.Sprint("n", len(w.disks)))
	case 1:
		_ = w.nodes[name].Decommission(w.context())
	case 2:
		_ = w.replicate(name, 1+random.IntN(3))
	case 3:
		w.network.Cut(name, names[random.IntN(len(names))])
	case 4:
		w.network.Heal()
	default:
		w.cutPower(name)
		if n, err := w.open(name); !errors.Is(err, metalog.ErrRemoved) {
			w.must(err)
			w.must(n.Start(n.mover))
		}
	}
}
