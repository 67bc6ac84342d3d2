package storage

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

var (
	seedFlag  = flag.Uint64("seed", 0, "first seed of the model, crash and fault tests; 0 picks one")
	modelTime = flag.Duration("model-time", time.Second, "how long the model test runs")
)

func firstSeed(t *testing.T) uint64 {
	seed := cmp.Or(*seedFlag, rand.Uint64N(1e9))
	t.Logf("first seed %d; rerun a seed with -seed", seed)
	return seed
}

// TestModel does all that can be done to a store, at random, and compares each read with the model.
func TestModel(t *testing.T) {
	const steps = 600
	deadline := time.Now().Add(*modelTime)
	for seed := firstSeed(t); time.Now().Before(deadline) && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			w := newWorkload(t, seed)
			must(t, w.open())
			for step := range steps {
				err := w.step()
				if err == nil {
					err = w.checkRandomRead()
				}
				if err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			}
		})
	}
}

// A fact is a cell or a deletion that was written. The model is the list of them all:
// it forgets nothing, and shares no code with the merge that it checks.
type fact struct {
	table     row.TableID
	partition int
	timestamp int64

	// A deletion of the clusterings in a slice, or else a cell.
	deletes    *row.Slice
	clustering []byte
	column     row.ColumnID
	element    string
	value      string
	deadAt     int64 // zero if it lives for ever
}

// A history is the facts of each mutation, in log order.
type history [][]fact

func between(s row.Slice, clustering []byte) bool {
	return bytes.Compare(s.Start, clustering) <= 0 && bytes.Compare(clustering, s.End) <= 0
}

// hides reports whether f makes a cell of its partition invisible.
func (f *fact) hides(cell *fact) bool {
	switch {
	case f.deletes != nil:
		return f.timestamp >= cell.timestamp && between(*f.deletes, cell.clustering)
	case f.column != cell.column || !bytes.Equal(f.clustering, cell.clustering):
		return false
	}
	return f.timestamp > cell.timestamp && (f.element == cell.element || f.element == "")
}

// A modelRow is a live row as text.
type modelRow struct {
	key        row.Key
	clustering []byte
	cells      []string
}

func (r modelRow) String() string {
	return fmt.Sprintf("%s/%x%v", r.key.Raw(), r.clustering, slices.Sorted(slices.Values(r.cells)))
}

func cellText(column row.ColumnID, element, value string) string {
	return fmt.Sprintf("%d(%s)=%s", column, element, strings.TrimRight(value, "."))
}

// answer returns the rows that a query should yield.
func (h history) answer(q row.Query, now int64) (lines []string) {
	partitions := map[int][]*fact{}
	for _, facts := range h {
		for i := range facts {
			if facts[i].table == q.Table {
				partitions[facts[i].partition] = append(partitions[facts[i].partition], &facts[i])
			}
		}
	}
	for _, p := range slices.SortedFunc(maps.Keys(partitions), func(a, b int) int { return bytes.Compare(key(a), key(b)) }) {
		if k := key(p); bytes.Equal(k, q.Key) || q.Key == nil && q.Range.Contains(k) {
			for _, r := range liveRows(k, partitions[p], q, now) {
				lines = append(lines, r.String())
			}
		}
	}
	return lines
}

func liveRows(k row.Key, facts []*fact, q row.Query, now int64) []modelRow {
	byClustering := map[string]modelRow{}
	for _, cell := range facts {
		if cell.deletes != nil || cell.deadAt != 0 && cell.deadAt <= now {
			continue
		}
		selected := q.Slices == nil || row.IsHead(cell.clustering) ||
			slices.ContainsFunc(q.Slices, func(s row.Slice) bool { return between(s, cell.clustering) })
		if selected && !slices.ContainsFunc(facts, func(f *fact) bool { return f.hides(cell) }) {
			cells := append(byClustering[string(cell.clustering)].cells, cellText(cell.column, cell.element, cell.value))
			byClustering[string(cell.clustering)] = modelRow{k, cell.clustering, cells}
		}
	}
	return slices.SortedFunc(maps.Values(byClustering), func(a, b modelRow) int {
		if q.Reverse && !row.IsHead(a.clustering) && !row.IsHead(b.clustering) {
			a, b = b, a
		}
		return bytes.Compare(a.clustering, b.clustering)
	})
}

// readPages returns the rows of a query, read a page at a time.
func (n *node) readPages(q row.Query, pageSize int) (lines []string, err error) {
	for more := true; more && err == nil; {
		page, next := 0, q
		more = false
		err = n.visit(q, func(k row.Key, r *row.Row) bool {
			text := modelRow{key: k, clustering: r.Clustering}
			for _, c := range slices.Concat(r.Cells, r.Elements) {
				text.cells = append(text.cells, cellText(c.Column, string(c.Key), string(c.Value)))
			}
			lines, page = append(lines, text.String()), page+1
			next.Range.Start, next.Resume, more = slices.Clone(k), slices.Clone(r.Clustering), page == pageSize
			return !more
		})
		q = next
	}
	return lines, err
}

func (w *workload) checkRandomRead() error {
	q := row.Query{Table: w.cfg.Tables[w.rng.IntN(2)].Storage, Reverse: w.rng.IntN(2) == 0}
	switch w.rng.IntN(10) {
	case 0:
	case 1:
		q.Range = row.KeyRange{Start: key(w.rng.IntN(w.partitions)), End: key(w.rng.IntN(w.partitions))}
	default:
		q.Key = key(w.rng.IntN(w.partitions))
	}
	for range w.rng.IntN(3) {
		q.Slices = append(q.Slices, w.randomSlice())
	}
	q.Slices = row.Coalesce(q.Slices)
	got, err := w.readPages(q, 1+w.rng.IntN(10))
	if want := w.history.answer(q, w.now()); err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("query %+v:\n got %v\nwant %v", q, got, want)
	}
	return err
}

// randomOptions returns a table with new options, scaled so that tiny files make levels and windows.
func randomOptions(def *schema.Table, rng *rand.Rand) *schema.Table {
	def = def.Clone()
	def.Options.BloomFPChance = []float64{0.01, 0.5, 1}[rng.IntN(3)]
	def.Options.Compression = schema.Compression{Codec: schema.Codec(rng.IntN(3)), BlockBytes: 64 << rng.IntN(6)}
	c := &def.Options.Compaction
	c.Strategy, c.MinThreshold, c.MinSSTableBytes = schema.Strategy(rng.IntN(3)), 2+rng.IntN(3), 0
	c.SSTableBytes, c.Fanout, c.Window = 600, 2, grace*time.Second
	c.TombstoneInterval, c.UncheckedTombstones = time.Second, rng.IntN(2) == 0
	return def
}
