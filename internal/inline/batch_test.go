package inline

import (
	"testing"
	"testing/synctest"
	"time"
)

type counter struct{ wakes int }

func (c *counter) Wake() { c.wakes++ }

func TestABatchWakesOnceAtItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Batch
		var first, second counter
		expect := func(when string, want int) {
			t.Helper()
			synctest.Wait()
			if first.wakes != want || second.wakes != want {
				t.Errorf("%s: %d and %d wakes, want %d", when, first.wakes, second.wakes, want)
			}
		}
		BatchOf(t.Context()).Wake(&first)
		b.Wake(&second)
		expect("outside a batch", 1)

		ctx := WithBatch(t.Context(), func() *Batch { return &b })
		b.Begin()
		for range 3 {
			BatchOf(ctx).Wake(&first)
			BatchOf(ctx).Wake(&second)
		}
		expect("during the batch", 1)
		during := b.Serial(-1)
		b.End()
		if after := b.Serial(-1); during != 1 || after != -1 {
			t.Errorf("the serial was %d during the first batch and %d after it", during, after)
		}
		expect("at its end", 2)
		time.Sleep(2 * maxBatchDelay)
		expect("later", 2)
	})
}

func TestABlockedReaderHoldsNothingUpForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Batch
		signal := NewSignal()
		b.Begin()
		defer b.End()
		for range 2 {
			began := time.Now()
			b.Wake(signal)
			<-signal
			if waited := time.Since(began); waited != maxBatchDelay {
				t.Errorf("woken after %v, want %v", waited, maxBatchDelay)
			}
		}
	})
}
