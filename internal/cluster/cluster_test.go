package cluster_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/simnet"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/vfs"
)

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got error %v, want one that says %q", err, words)
	}
}

func wantRecord(t *testing.T, n *node, name, want string) {
	t.Helper()
	if got := string(n.State().Record("test", name)); got != want {
		t.Errorf("%s has %s = %q, want %q", n.Node(), name, got, want)
	}
}

func TestLoneNodeKeepsItsMetadataThroughPowerCuts(t *testing.T) {
	simulate(t, 1, func(w *world) {
		first := w.start("a").Node()
		for i := range 1300 { // past several checkpoints
			w.must(w.put("a", "k", strconv.Itoa(i)))
			if i%299 == 0 {
				w.cutPower("a")
				wantRecord(w.t, w.start("a"), "k", strconv.Itoa(i))
			}
		}
		if me := w.nodes["a"].Node(); me.HostID != first.HostID || len(me.Tokens) != 16 {
			w.t.Errorf("the node came back as %+v, having been %+v", me, first)
		}
	})
}

func TestWatchersSeeAStateBeforeItIsPublished(t *testing.T) {
	simulate(t, 1, func(w *world) {
		a := w.start("a")
		var seen []string
		a.Watch(func(old, next *metadata.State) {
			seen = append(seen, fmt.Sprint(old.Epoch, next.Epoch, a.State().Epoch))
		})
		w.must(w.put("a", "k", "1"))
		w.must(w.put("a", "k", "2"))
		if got, want := strings.Join(seen, ", "), "1 2 1, 2 3 2"; got != want {
			w.t.Errorf("saw %s, want %s", got, want)
		}
	})
}

func TestConcurrentUpdatesApplyExactlyOnce(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.grow("a", "b", "c")
		w.network.SetFaults(simnet.Faults{Drop: 0.05, Duplicate: 0.2, MaxDelay: 20 * time.Millisecond})
		var writers sync.WaitGroup
		for _, n := range w.nodes {
			writers.Go(func() {
				for range 10 {
					if err := n.Update(w.t.Context(), func(s *metadata.State) (metadata.Change, error) {
						more := string(s.Record("test", "tally")) + "|"
						return metadata.Change{Records: []metadata.Record{{Kind: "test", Name: "tally", Value: []byte(more)}}}, nil
					}); err != nil {
						w.t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		w.settle()
		wantRecord(w.t, w.nodes["b"], "tally", strings.Repeat("|", 30))
	})
}

func TestVotersAreOddAndSpreadOverRacks(t *testing.T) {
	simulate(t, 3, func(w *world) {
		for i, voters := range []int{1, 1, 3, 3, 5, 5} {
			w.grow(string(rune('a' + i)))
			time.Sleep(time.Second)
			w.awaitVoters("a", voters)
		}
		lonely := w.start("g", func(cfg *cluster.Config) { cfg.Rack = "another" })
		w.await("the only node of a rack votes", func() bool {
			voters := w.nodes["a"].Roles().Voters
			return len(voters) == 5 && voters[4] == lonely.Self()
		})
	})
}

func TestOneFailureAsVotersAreAddedStopsNoUpdate(t *testing.T) {
	for delay := time.Duration(0); delay < 400*time.Millisecond; delay += 50 * time.Millisecond {
		for _, victim := range []string{"b", "c"} {
			simulate(t, 3, func(w *world) {
				for _, name := range []string{"a", "b", "c"} {
					w.start(name)
				}
				w.settle()
				time.Sleep(delay)
				w.cutPower(victim)
				time.Sleep(5 * time.Second)
				if err := w.put("a", "k", "v"); err != nil {
					w.t.Errorf("%s failed %v after it had joined: %v; the roles are %+v", victim, delay, err, w.nodes["a"].Roles())
				}
			})
		}
	}
}

func TestWithoutAMajorityOnlyUpdatesWait(t *testing.T) {
	simulate(t, 4, func(w *world) {
		w.grow("a", "b", "c")
		w.awaitVoters("a", 3)
		w.must(w.put("a", "k", "saved"))
		for _, name := range []string{"a", "b", "c"} {
			w.cutPower(name)
		}
		c := w.start("c")
		w.must(c.Ready(w.context()))
		wantRecord(w.t, c, "k", "saved")
		if err := w.put("c", "other", "x"); !errors.Is(err, cluster.ErrNoMajority) {
			w.t.Errorf("got %v, want ErrNoMajority", err)
		}
		w.start("b")
		w.must(w.put("c", "other", "x"))
	})
}

func TestNodeCutOffFromTheLeaderLearnsFromAPeer(t *testing.T) {
	for _, changes := range []int{3, 700} { // by proposals, and by the whole state
		simulate(t, 5, func(w *world) {
			w.grow("a", "b", "c", "d")
			w.network.Partition([]string{"d"}, []string{"a", "b", "c"})
			w.awaitDown("a", w.nodes["d"])
			for i := range changes {
				w.must(w.put("a", "k", strconv.Itoa(i+1)))
			}
			w.network.Heal()
			w.network.Partition([]string{"d"}, []string{"a"})
			w.settle()
			w.cutPower("d")
			w.network.Partition([]string{"d"}, []string{"b", "c"})
			wantRecord(w.t, w.start("d"), "k", strconv.Itoa(changes))

			w.network.Heal()
			w.must(w.put("d", "k", "through Raft again"))
		})
	}
}

func TestAllNodesComeBackAtNewAddresses(t *testing.T) {
	simulate(t, 6, func(w *world) {
		w.grow("a", "b", "c")
		for _, name := range []string{"a", "b", "c"} {
			w.stop(name)
		}
		for _, name := range []string{"a", "b", "c"} {
			w.start(name, func(cfg *cluster.Config) { cfg.Address, cfg.Join = "new-"+name, []string{"new-a", "new-b", "new-c"} })
		}
		w.await("the addresses are recorded", func() bool { return strings.Count(fmt.Sprint(members(w.nodes["b"].State())), "new-") == 3 })
	})
}

func TestRecoveryFromTheLossOfMostVoters(t *testing.T) {
	simulate(t, 7, func(w *world) {
		w.grow("a", "b", "c")
		w.awaitVoters("a", 3)
		w.grow("d")
		w.must(w.replicate("a", 3))
		wantError(w.t, w.nodes["d"].Recover(w.context()), "nothing to recover from")

		w.network.Partition([]string{"d"}, []string{"a", "b", "c"})
		w.must(w.put("a", "k", "c has it and d has not"))
		a, b := w.nodes["a"], w.nodes["b"]
		w.cutPower("a")
		w.cutPower("b")
		w.network.Heal()
		w.await("d sees only c", func() bool {
			return w.nodes["d"].Alive(w.nodes["c"].Self()) && !w.nodes["d"].Alive(a.Self()) && !w.nodes["d"].Alive(b.Self())
		})
		w.must(w.nodes["d"].Recover(w.context()))
		wantRecord(w.t, w.nodes["d"], "k", "c has it and d has not")
		w.must(w.nodes["d"].Remove(w.context(), a.Self()))
		w.must(w.put("c", "k", "after"))

		// One of the lost was not lost after all.
		w.start("b")
		if got, want := fmt.Sprint(members(w.settle())), "[b normal c normal d normal]"; got != want {
			w.t.Errorf("members are %s, want %s", got, want)
		}
		w.awaitVoters("b", 3)
		w.cutPower("d")
		w.must(w.put("b", "k", "without the node that recovered"))
	})
}

func TestNodeStartedFromAnOldCopySaysSo(t *testing.T) {
	simulate(t, 9, func(w *world) {
		w.grow("a", "b", "c")
		old := w.disks["c"].Crash(nil)
		w.must(w.put("a", "k", "newer than the copy"))
		time.Sleep(time.Second)
		w.stop("c")
		w.disks["c"] = old
		c, err := w.open("c")
		w.must(err)
		wantError(w.t, c.Start(c.mover), "is an old copy")
		w.must(w.put("a", "k", "the others go on"))
	})
}

func TestStartsThatAreRefused(t *testing.T) {
	simulate(t, 8, func(w *world) {
		w.grow("a", "b")
		_, err := w.open("x", func(cfg *cluster.Config) { cfg.Join, cfg.Secret = nil, "0123456789abcdef" })
		wantError(w.t, err, "--found")
		_, err = w.open("x", func(cfg *cluster.Config) { cfg.Replace = "b" })
		wantError(w.t, err, "is still up")
		time.Sleep(time.Second) // or its request to the other seed could arrive once b has stopped

		w.stop("b")
		_, err = w.open("b", func(cfg *cluster.Config) { cfg.DC = "elsewhere" })
		wantError(w.t, err, "--dc datacenter1 --rack rack1")
		w.disks["b"] = vfs.NewMem()
		_, err = w.open("b")
		wantError(w.t, err, "start with --replace")

		w.start("y", func(cfg *cluster.Config) { cfg.Found, cfg.Join = true, nil })
		w.stop("y")
		y, err := w.open("y")
		w.must(err)
		wantError(w.t, y.Start(y.mover), "belongs to cluster")
	})
}

func BenchmarkOpenInMemory(b *testing.B) {
	for b.Loop() {
		c, err := cluster.Open(b.Context(), cluster.Config{FS: vfs.NewMem(), Dir: "metadata"})
		if err != nil {
			b.Fatal(err)
		}
		_ = c.Close()
	}
}

func BenchmarkSchemaChangeInMemory(b *testing.B) {
	c, err := cluster.Open(b.Context(), cluster.Config{FS: vfs.NewMem(), Dir: "metadata"})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	change := schema.Change{DropKeyspaces: []string{"ks"}, Keyspaces: []*schema.Keyspace{{Name: "ks", Replication: schema.Replication{Factor: 1}}}}
	for b.Loop() {
		if err := c.Update(b.Context(), func(s *metadata.State) (metadata.Change, error) {
			if s.Schema.Keyspace("ks") == nil {
				return metadata.Change{Schema: []schema.Change{{Keyspaces: change.Keyspaces}}}, nil
			}
			return metadata.Change{Schema: []schema.Change{change}}, nil
		}); err != nil {
			b.Fatal(err)
		}
	}
}
