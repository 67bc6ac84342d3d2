package index

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

var derivedID = row.TableID{3}

// register has the derived index go by the column v.
func (n *node) register() {
	n.Register("v", func(map[string]string) Deriver {
		return func(cell []byte) (int64, bool) { return int64(binary.BigEndian.Uint32(cell)), true }
	})
}

func (n *node) derive() {
	n.table = n.table.Clone()
	n.table.Derived = &schema.Index{Name: "derived", Storage: derivedID, Column: n.table.Column("v").ID, Class: "v"}
	n.setIndexes(nil)
}

func (n *node) setV(p, v int, timestamp int64) {
	n.write(p, func(b *row.Builder) {
		b.Row(n.clustering(0, row.At))
		b.Cell(row.Cell{Column: n.table.Column("v").ID, Timestamp: timestamp, Value: number(v)})
	})
}

func anyKey(row.Key) bool { return true }

// drain returns the keys that a queue yields, with how often each came.
func (n *node) drain(q *Queue, first, last int) map[string]int {
	keys := map[string]int{}
	for {
		entries := must(q.Take(n.t.Context(), int64(first), int64(last), 5*buckets, anyKey))
		if len(entries) == 0 {
			return keys
		}
		for _, e := range entries {
			keys[string(e.Key)]++
		}
	}
}

func TestAQueueYieldsEachRowThatFallsDueAndNoOther(t *testing.T) {
	const partitions, span = 6000, 50
	for seed := range uint64(2) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			n := newNode(t)
			n.register()
			values, unseen := map[string]int{}, map[string]bool{}
			now, timestamp := 1000, int64(0)
			write := func(count int) {
				for range count {
					p, v := r.IntN(partitions), now-span+r.IntN(2*span)
					timestamp++
					n.setV(p, v, timestamp)
					values[string(n.key(p))] = v
					unseen[string(n.key(p))] = true
				}
			}
			write(500)
			n.derive()
			q := must(n.OpenQueue(derivedID))
			n.drain(q, 0, 0) // so that the build writes beside an open queue
			n.settle()
			for round := range 30 {
				count := r.IntN(100)
				if round%15 == 7 {
					count = 3 * buckets * maxLate // more than a lane keeps
				}
				write(count)
				now += r.IntN(12) - 4
				for key := range n.drain(q, now-span/2, now) {
					if v := values[key]; v < now-span/2 || v > now {
						t.Fatalf("seed %d: a row of %d came at %d", seed, v, now)
					}
					delete(unseen, key)
				}
				for key := range unseen {
					if v := values[key]; now-span/2 <= v && v <= now {
						t.Fatalf("seed %d: a row of %d has not come at %d", seed, v, now)
					}
				}
			}
		})
	}
}

func TestALatePostingDoesNotSendTheCursorBack(t *testing.T) {
	n := newNode(t)
	n.register()
	n.derive()
	n.settle()
	q := must(n.OpenQueue(derivedID))
	for p := range 200 {
		n.setV(p, 10+p, 1)
	}
	if got := len(n.drain(q, 0, 1000)); got != 200 {
		t.Fatalf("%d rows came, want 200", got)
	}
	n.setV(200, 1, 1)
	if got, want := n.drain(q, 0, 1001), (map[string]int{string(n.key(200)): 1}); !maps.Equal(got, want) {
		t.Errorf("%d rows came, want the late one alone", len(got))
	}
}

func TestADerivedIndexIsBuiltAgainOnlyIfItMissedAWrite(t *testing.T) {
	n := newNode(t)
	n.register()
	n.derive()
	n.setV(1, 1, 1)
	n.settle()
	for rows := 1; rows <= 2; rows++ {
		n.close()
		n.open()
		missed := rows == 2
		if missed {
			n.setV(2, 2, 1)
		}
		n.register()
		n.settle()
		if built := must(n.store.Stats(n.table.Storage)).Scans > 0; built != missed {
			t.Errorf("a write was missed: %t; the index was built again: %t", missed, built)
		}
		if got := len(n.drain(must(n.OpenQueue(derivedID)), 0, math.MaxInt32)); got != rows {
			t.Errorf("%d rows came, want %d", got, rows)
		}
	}
}

func TestRowsThatComeAsFilesAreCovered(t *testing.T) {
	for _, dormant := range []bool{false, true} {
		n := newNode(t)
		n.register()
		n.derive()
		n.settle()
		n.close()
		n.open()
		if !dormant {
			n.register()
		}
		const rows = 2 * stepEntries
		for p := range rows {
			var b row.Builder
			b.Row(n.clustering(0, row.At))
			b.Cell(row.Cell{Column: n.table.Column("v").ID, Timestamp: 1, Value: number(p)})
			must(n.store.Apply(t.Context(), row.Mutation{{Table: n.table.Storage, Key: n.key(p), Entries: b.Entries()}}))
		}
		middle := row.TokenKey(0)
		check(n.Cover(t.Context(), n.table.Storage, []row.KeyRange{{End: middle}, {Start: middle}}))
		n.register()
		n.settle()
		if got := len(n.drain(must(n.OpenQueue(derivedID)), 0, math.MaxInt32)); got != rows {
			t.Errorf("dormant %t: %d rows came, want %d", dormant, got, rows)
		}
	}
}
