package paxos

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestALeaderFinishesSomeAndTheNextLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queues Queues[int]
		outcomes := make([]string, 4)
		for i := range outcomes {
			go func() {
				leads, err := queues.Join(t.Context(), 7, i)
				outcomes[i] = map[bool]string{true: "leads", false: "finished"}[leads]
				if err != nil {
					t.Error(err)
				}
			}()
			synctest.Wait()
		}
		if got := queues.AppendFirst(nil, 7, 3); !slices.Equal(got, []int{0, 1, 2}) {
			t.Errorf("the first three are %v", got)
		}
		queues.Finish(7, 2)
		synctest.Wait()
		if want := []string{"leads", "finished", "leads", ""}; !slices.Equal(outcomes, want) {
			t.Errorf("got %q, want %q", outcomes, want)
		}
		queues.Finish(7, 2)
	})
}

func TestAFullQueueRefusesOnlyItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queues Queues[int]
		for i := range MaxWaiting {
			go func() { _, _ = queues.Join(t.Context(), 7, i) }()
		}
		synctest.Wait()
		if _, err := queues.Join(t.Context(), 7, 0); !errors.Is(err, ErrQueueFull) {
			t.Errorf("one more got %v", err)
		}
		if leads, err := queues.Join(t.Context(), 7+queueShards, 0); !leads || err != nil {
			t.Errorf("another key got %t, %v", leads, err)
		}
		queues.Finish(7, MaxWaiting)
	})
}
