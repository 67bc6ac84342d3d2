package storage

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/invariants"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/vfs"
)

// shortUnderRace scales a workload to the race detector's speed.
func shortUnderRace(steps int) int {
	if invariants.Race {
		return steps / 3
	}
	return steps
}

// A wreck is a disk after a power cut, and what must be found on it.
type wreck struct {
	when             string
	mem              *vfs.Mem
	cfg              Config
	now              int64
	history, cleaned history
	durable          int
}

// wreck cuts the power on a copy of the disk. A nil rng loses all that is unsynced.
func (w *workload) wreck(when string, rng *rand.Rand) wreck {
	w.mu.Lock()
	defer w.mu.Unlock()
	mem := w.mem.Crash(rng)
	cfg := Config{Memory: w.cfg.Memory, MinFileBytes: w.cfg.MinFileBytes, Epoch: w.cfg.Epoch, Tables: w.cfg.Tables}
	return wreck{when, mem, cfg, w.now(), slices.Clone(w.history), w.cleaned, w.durable}
}

// check starts a node on the wreck. It must hold some prefix of the history that has
// every acknowledged mutation, and must keep a new write through another power cut.
func (c wreck) check(t *testing.T) error {
	n := newNode(t, c.cfg.Tables...)
	defer n.stop()
	n.mem, n.cfg.Memory, n.cfg.Epoch = c.mem, c.cfg.Memory, c.cfg.Epoch
	n.cfg.MinFileBytes = c.cfg.MinFileBytes
	n.clock.Store(c.now)
	if err := n.open(); err != nil {
		return err
	}
	err := n.holdsPrefix(c.history, c.durable)
	if err != nil && c.cleaned != nil {
		err = n.holdsPrefix(c.cleaned, c.durable)
	}
	if err != nil {
		return err
	}
	const unused = 1000
	for _, n.def = range c.cfg.Tables {
		n.put(unused, 0, "after", c.now*1e6)
	}
	n.cutPower()
	for _, n.def = range c.cfg.Tables {
		if got, err := n.values(row.Query{Key: key(unused)}); len(got) != 1 {
			return errors.Join(errors.New("a write after the recovery was lost"), err)
		}
	}
	return nil
}

func (n *node) holdsPrefix(h history, durable int) error {
	var got, want []string
	for _, def := range n.cfg.Tables {
		lines, err := n.readPages(row.Query{Table: def.Storage}, 0)
		if err != nil {
			return err
		}
		got = append(got, lines...)
	}
	for length := len(h); length >= durable; length-- {
		want = nil
		for _, def := range n.cfg.Tables {
			want = append(want, h[:length].answer(row.Query{Table: def.Storage}, n.now())...)
		}
		if slices.Equal(got, want) {
			return nil
		}
	}
	return fmt.Errorf("with %d of %d mutations acknowledged:\n got %v\nwant %v", durable, len(h), got, want)
}

// TestPowerCutAtEveryCall checks what a power cut would leave before each file-system call of
// a workload: once with all unsynced data lost, and once with it torn.
func TestPowerCutAtEveryCall(t *testing.T) {
	steps := shortUnderRace(300)
	seed := firstSeed(t)
	synctest.Test(t, func(t *testing.T) {
		w := newWorkload(t, seed)
		var calls atomic.Uint64
		wrecks := make(chan wreck, 1<<16)
		w.intercept(func(op vfs.Op, name string) error {
			if op != vfs.OpRead && op != vfs.OpSize && op != vfs.OpFree { // these leave the disk as it was
				call := calls.Add(1)
				when := fmt.Sprintf("call %d (%s %s)", call, op, name)
				wrecks <- w.wreck(when, nil)
				wrecks <- w.wreck(when+", torn", rand.New(rand.NewPCG(seed, call)))
			}
			return nil
		})
		must(t, w.open())
		for range steps {
			must(t, w.step())
			for synctest.Wait(); len(wrecks) > 0; {
				c := <-wrecks
				if err := c.check(t); err != nil {
					t.Fatalf("seed %d, power cut before %s: %v", seed, c.when, err)
				}
			}
		}
		t.Logf("cut the power at %d calls", calls.Load())
	})
}

// TestEveryCallFailsInTurn repeats a workload, failing one more of its file-system calls each time.
func TestEveryCallFailsInTurn(t *testing.T) {
	seed := firstSeed(t)
	for failing, reached := int64(1), true; reached && !t.Failed(); failing++ {
		synctest.Test(t, func(t *testing.T) {
			if reached = runWithFault(t, seed, failing); !reached {
				t.Logf("failed each of %d calls", failing-1)
			}
		})
	}
}

// runWithFault reports whether the workload got as far as the failing call.
func runWithFault(t *testing.T, seed uint64, failing int64) (reached bool) {
	steps := shortUnderRace(75)
	w := newWorkload(t, seed)
	var calls atomic.Int64
	fault := []error{syscall.EIO, syscall.ENOSPC}[failing%2]
	w.intercept(func(vfs.Op, string) error {
		if calls.Add(1) == failing {
			return fault
		}
		return nil
	})
	check := func(err error) {
		if err != nil {
			t.Fatalf("seed %d, with call %d failing: %v", seed, failing, err)
		}
	}
	for step := -1; step < steps; step++ {
		var err error
		if step < 0 {
			err = w.open()
		} else {
			err = w.step()
		}
		if !errors.Is(err, fault) {
			check(err)
		}
		if w.Store == nil {
			check(w.open())
		}
		synctest.Wait()
	}
	w.intercept(nil)
	check(w.holdsPrefix(w.history, w.durable))
	check(w.wreck("", nil).check(t))
	check(w.wreck("", w.rng).check(t))
	return calls.Load() >= failing
}
