package storage

import (
	"math"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

// sweep returns how many partitions a sweep of the table finds, and in how many parts.
func (n *node) sweep(since, limit int64) (partitions, parts int) {
	n.t.Helper()
	q := row.Query{Table: n.def.Storage}
	for {
		w, err := n.Sweep(&q, since, limit)
		must(n.t, err)
		for w.NextPartition() != nil {
			partitions++
			row.AppendEntries(nil, w)
		}
		must(n.t, w.Err())
		w.Close()
		parts++
		if w.Rest() == nil {
			return partitions, parts
		}
		q.Range.Start = w.Rest()
	}
}

func TestASweepPassesOverOlderFilesAndStopsAtItsLimit(t *testing.T) {
	withNode(t, manual("t"), func(t *testing.T, n *node) {
		for i := range 30 {
			n.put(i, 0, "value", int64(i))
			if i == 9 || i == 19 {
				n.flush()
			}
		}
		for since, want := range map[int64]int{math.MinInt64: 30, 9: 30, 10: 20, 20: 10, math.MaxInt64: 10} {
			if got, parts := n.sweep(since, math.MaxInt64); got != want || parts != 1 {
				t.Errorf("since %d: %d partitions in %d parts, want %d in one", since, got, parts, want)
			}
		}
		if got, parts := n.sweep(0, 1); got != 30 || parts != 30 {
			t.Errorf("%d partitions in %d parts, want each of 30 in its own", got, parts)
		}
	})
}

// A deletion that repair passed over would be purged before it had reached every replica.
func TestEveryKindOfWriteAfterACheckpointIsSwept(t *testing.T) {
	const backdated = 5
	d := row.Deletion{Timestamp: backdated, DeletedAt: startTime}
	for name, write := range map[string]func(*row.Builder){
		"a cell":                 func(b *row.Builder) { b.Cell(row.NewCell(firstColumn, []byte("v"), backdated, 0, 0)) },
		"a cell's deletion":      func(b *row.Builder) { b.Cell(row.NewTombstone(firstColumn, d)) },
		"a row's deletion":       func(b *row.Builder) { b.DeleteRow(d) },
		"a range's deletion":     func(b *row.Builder) { b.DeleteRange(rows(1, 2), d) },
		"a partition's deletion": func(b *row.Builder) { b.DeletePartition(d) },
	} {
		withNode(t, manual("t"), func(t *testing.T, n *node) {
			at := n.Checkpoint(t.Context(), []row.TableID{n.def.Storage})
			n.put(1, 0, "later", 100)
			n.write(2, func(b *row.Builder) {
				b.Row(clustering(0))
				write(b)
			})
			for step, next := range []func(){n.cutPower, n.flush, n.compact, n.restart, func() {}} {
				if got := n.OldestSince(n.def.Storage, at); got > backdated {
					t.Errorf("%s, step %d: the oldest write since the checkpoint is given as %d", name, step, got)
				}
				next()
			}
		})
	}
}
