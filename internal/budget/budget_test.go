package budget

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// withBudget gives f 64 MiB for large requests and 16 for small ones, and checks that all comes back.
func withBudget(t *testing.T, f func(*testing.T, *Budget)) {
	synctest.Test(t, func(t *testing.T) {
		b := New(Divide(256 * mib))
		f(t, b)
		for _, p := range b.Stats() {
			if p.Used != 0 || p.Waiting != 0 {
				t.Errorf("in the end: %+v", p)
			}
		}
	})
}

func begin(share *Share) *Reservation {
	r := new(Reservation)
	r.Begin(share, time.Minute)
	return r
}

func holding(t *testing.T, share *Share, bytes int) *Reservation {
	t.Helper()
	r := begin(share)
	if err := r.Take(bytes); err != nil {
		t.Fatal(err)
	}
	r.Keep(bytes)
	return r
}

func wantRefusal(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		t.Errorf("got %v; want %v with %q", err, kind, words)
	}
}

func TestASmallRequestTouchesNoPool(t *testing.T) {
	b := New(Limits{Allowance: Allowance})
	b.Clients.small.mu.Lock()
	b.Clients.large.mu.Lock()
	var r Reservation
	allocations := testing.AllocsPerRun(10, func() {
		r.Begin(&b.Clients, 0)
		claim := r.Claim()
		if err := claim.Cover(Allowance); err != nil {
			t.Error(err)
		}
		claim.Release()
		r.End()
	})
	if allocations != 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

func TestARefusalNamesTheNeedTheLimitAndTheFlag(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		defer holding(t, &b.Clients, 40*mib).End()
		r := begin(&b.Clients)
		wantRefusal(t, r.Reserve(t.Context(), 100*mib), ErrTooLarge, "100 MiB", "64 MiB", "--memory")
		r.End()
		began := time.Now()
		wantRefusal(t, r.Reserve(t.Context(), 30*mib), ErrOverloaded, "30 MiB", "64 MiB", "--memory")
		r.End()
		s := b.Stats()[1]
		if time.Since(began) != time.Minute || s.TooLarge != 1 || s.Refusals != 1 || s.Waits != 1 || s.Waited != time.Minute {
			t.Errorf("after %v: %+v", time.Since(began), s)
		}
	})
}

func TestALargeRequestIsNotPassedAndHoldsUpNoSmallOne(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		first := holding(t, &b.Clients, 10*mib)
		served := make(chan int, 2)
		for _, size := range []int{60, 10} {
			go func() {
				r := begin(&b.Clients)
				defer r.End()
				if err := r.Reserve(t.Context(), size*mib); err == nil {
					served <- size
				}
			}()
			synctest.Wait()
		}
		holding(t, &b.Clients, mib).End()
		if len(served) > 0 {
			t.Fatal("a request has passed an older one")
		}
		first.End()
		if got := []int{<-served, <-served}; got[0] != 60 {
			t.Errorf("they were served in the order %v", got)
		}
		synctest.Wait()
	})
}

func TestWaitersThatBlockEachOtherLoseTheYoungest(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		requests := []*Reservation{holding(t, &b.Clients, 30*mib), holding(t, &b.Clients, 30*mib)}
		errs, began := make([]error, 2), time.Now()
		for i, r := range requests {
			go func() {
				defer r.End()
				errs[i] = r.Reserve(t.Context(), 20*mib)
			}()
			synctest.Wait()
		}
		if errs[0] != nil || time.Since(began) > 0 {
			t.Errorf("the older ends with %v after %v", errs[0], time.Since(began))
		}
		wantRefusal(t, errs[1], ErrOverloaded)
	})
}

func TestWorkForAPeerRunsAloneIfItIsTooLarge(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		defer holding(t, &b.Clients, 64*mib).End()
		time.AfterFunc(time.Second, holding(t, &b.Peers, mib).End)
		r, began := begin(&b.Peers), time.Now()
		defer r.End()
		if err := r.Reserve(t.Context(), 100*mib); err != nil || time.Since(began) != time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestAHoldMayOverdrawAndThenPacesItsRequest(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		hold, began := b.Clients.Hold(65*mib), time.Now()
		time.AfterFunc(time.Second, hold.Release)
		if err := b.Clients.AwaitSolvent(t.Context()); err != nil || time.Since(began) != time.Second {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

func TestManySmallHoldsKeepOutRequests(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		for range 16 + 64 + 1 {
			hold := b.Clients.Hold(mib)
			defer hold.Release()
		}
		for _, bytes := range []int{mib, 10 * mib} {
			r := begin(&b.Clients)
			wantRefusal(t, r.Reserve(t.Context(), bytes), ErrOverloaded)
			r.End()
		}
	})
}

func TestPartsThatDoNotFitTogetherRunInTurn(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		r := begin(&b.Clients)
		defer r.End()
		var done atomic.Int32
		errs := r.All(t.Context(), func(f func()) { go f() }, 20, func(int) error {
			claim := r.Claim()
			defer claim.Release()
			if err := claim.Cover(25 * mib); err != nil {
				return err
			}
			time.Sleep(time.Second)
			done.Add(1)
			return nil
		})
		if err := errors.Join(errs...); err != nil || done.Load() != 20 {
			t.Errorf("%d were done: %v", done.Load(), err)
		}
	})
}

func TestAStallIsEndedOnlyWhileOthersWait(t *testing.T) {
	withBudget(t, func(t *testing.T, b *Budget) {
		stalled := holding(t, &b.Clients, 60*mib)
		var aborted atomic.Bool
		watch := b.Clients.WatchStall(func() {
			aborted.Store(true)
			stalled.End()
		})
		defer watch.Stop()
		time.Sleep(10 * MaxStall)
		if aborted.Load() {
			t.Fatal("a stall that harmed nobody was ended")
		}
		watch.Progress()
		r, began := begin(&b.Clients), time.Now()
		defer r.End()
		if err := r.Reserve(t.Context(), 10*mib); err != nil || time.Since(began) != MaxStall {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}

// Each request learns its size only as it grows. All must end, with no more in use than the limits.
func TestRequestsThatGrowNeitherDeadlockNorOverdraw(t *testing.T) {
	for seed := range uint64(20) {
		withBudget(t, func(t *testing.T, b *Budget) {
			rng := rand.New(rand.NewPCG(seed, 0))
			var running sync.WaitGroup
			for range 100 {
				steps := 1 + rng.IntN(8)
				step, start := rng.IntN(64*mib>>rng.IntN(10))/steps, time.Duration(rng.IntN(100))*time.Millisecond
				running.Go(func() {
					time.Sleep(start)
					r := begin(&b.Clients)
					defer r.End()
					if err := r.Retry(t.Context(), func() error { return grow(t, b, r, steps, step) }); err != nil {
						t.Errorf("seed %d: %d steps of %d: %v", seed, steps, step, err)
					}
				})
			}
			running.Wait()
		})
	}
}

func grow(t *testing.T, b *Budget, r *Reservation, steps, step int) error {
	for range steps {
		if err := r.Take(step); err != nil {
			return err
		}
		if i := slices.IndexFunc(b.Stats(), func(p Stats) bool { return p.Used > p.Limit }); i >= 0 {
			t.Errorf("pool %d is overdrawn", i)
		}
		time.Sleep(time.Millisecond)
	}
	return nil
}
