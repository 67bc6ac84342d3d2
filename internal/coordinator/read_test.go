package coordinator_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

// long is a value that replicas send a digest of.
var long = strings.Repeat("v", 1000)

func TestAQuorumReadOfReplicasThatAgreeIsOneMessage(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.Must(w.write("a", All, w.put("k", long)))
		before := w.requestsSent()
		w.expect("a", Quorum, "k", long)
		equal(w.T, "messages", w.requestsSent()-before, 1)
		w.expect("a", One, "k", long)
		equal(w.T, "messages after a read at ONE", w.requestsSent()-before, 1)
	})
}

func TestARangeAtASerialLevelIsAQuorumRead(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		scan := func() (string, error) {
			return closingValueOf(w.via("c").Read(w.ctx(), Serial, &row.Query{Table: w.table.Storage}))
		}
		w.plant(w.put("k", "v"), "a")
		w.stop("b")
		got, err := scan()
		w.Must(err)
		equal(w.T, "the value", got, "v")
		w.expectHeld("k", "v", "c")
		w.stop("a")
		_, err = scan()
		equal(w.T, "the level", as[*Unavailable](w.T, err).Consistency, Serial)
	})
}

func TestAReadRepairsBeforeItReturns(t *testing.T) {
	for _, value := range []string{"short", long} {
		simulate(t, 3, 3, func(w *world) {
			w.Must(w.write("a", All, w.put("k", value+" and old")))
			w.plant(w.put("k", value), "a")
			w.expect("a", Quorum, "k", value)
			w.CutPower("a")
			w.expect("b", Quorum, "k", value)
		})
	}
}

func TestASlowReplicaIsNotWaitedFor(t *testing.T) {
	simulate(t, 4, 3, func(w *world) {
		replicas, others := w.replicasOf("k")
		w.Must(w.write(others[0], All, w.put("k", long)))
		for _, slow := range replicas {
			w.Network.Cut(slow, others[0])
			began := time.Now()
			w.expect(others[0], Quorum, "k", long)
			if took := time.Since(began); took > 20*time.Millisecond {
				w.T.Errorf("with %s silent a read took %v", slow, took)
			}
			w.Network.Heal()
		}
		equal(w.T, "speculative reads", w.via(others[0]).Stats().SpeculativeReads, 2)
	})
}

func TestReadTimeoutTellsWhatArrived(t *testing.T) {
	simulate(t, 3, 3, func(w *world) {
		w.isolate("a")
		_, err := w.read("a", Quorum, "k")
		equal(w.T, "error", *as[*Timeout](w.T, err), Timeout{Consistency: Quorum, Received: 1, Required: 2, DataPresent: true})
	})
}

const (
	scatteredKeys = 12
	scatteredRows = 24
)

// scatter gives each of many random writes to some of its replicas, and returns the merged partitions.
func (w *world) scatter(rng *rand.Rand) (merged []row.Update) {
	for k := range scatteredKeys {
		key := fmt.Sprint("key", k)
		replicas, _ := w.replicasOf(key)
		whole := row.Update{Table: w.table.Storage, Key: keyOf(key)}
		for range rng.IntN(60) {
			m := w.mutation(key, func(b *row.Builder) { randomWrite(b, rng) })
			whole.Entries = row.MergeEntries(nil, whole.Entries, m[0].Entries)
			rng.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
			w.plant(m, replicas[:1+rng.IntN(len(replicas))]...)
		}
		merged = append(merged, whole)
	}
	slices.SortFunc(merged, func(a, b row.Update) int { return bytes.Compare(a.Key, b.Key) })
	return merged
}

func randomWrite(b *row.Builder, rng *rand.Rand) {
	timestamp := rng.Int64N(1000)
	deletion := row.Deletion{Timestamp: timestamp, DeletedAt: time.Now().Unix()}
	cell := row.Cell{Column: valueColumn, Timestamp: timestamp, Value: fmt.Appendf(nil, "%020d", timestamp)}
	b.Row(clusteringOf(rng.IntN(scatteredRows)))
	switch choice := rng.IntN(40); {
	case choice == 0:
		deletion.Timestamp /= 4
		b.DeletePartition(deletion)
	case choice < 3:
		b.Row(row.Static)
		b.Cell(cell)
	case choice < 8:
		b.DeleteRange(randomSlice(rng), deletion)
	case choice < 14:
		b.DeleteRow(deletion)
	case choice < 22:
		cell.Column++
		if choice < 16 {
			b.Row(row.Static)
		}
		for range 1 + rng.IntN(3) {
			b.Element([]byte{byte(rng.IntN(6))}, cell)
		}
	case choice < 24:
		b.Cell(row.NewTombstone(valueColumn+1, deletion))
	default:
		b.Cell(cell)
	}
}

func randomSlice(rng *rand.Rand) row.Slice {
	bound := func(n int) []byte {
		return row.AppendBound(nil, clusteringOf(n), []byte{row.Before, row.After}[rng.IntN(2)])
	}
	first := rng.IntN(scatteredRows)
	return row.Slice{Start: bound(first), End: bound(first + 1 + rng.IntN(8))}
}

// describe lists what is alive in an iterator, and at most rowsEach rows of each partition.
func describe(it row.Iterator, reverse bool, rowsEach int) (string, error) {
	defer it.Close()
	var out strings.Builder
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{Reverse: reverse})
	for key := reader.NextPartition(); key != nil; key = reader.NextPartition() {
		if static := reader.Static(); static != nil {
			fmt.Fprintf(&out, "%s static %v %v\n", key.Raw(), static.Cells, static.Elements)
		}
		for range rowsEach {
			if r := reader.Next(); r != nil {
				fmt.Fprintf(&out, "%s %x %v %v\n", key.Raw(), r.Clustering, r.Cells, r.Elements)
			}
		}
	}
	return out.String(), reader.Err()
}

// Pages are a few rows long and hold two elements of a row, so that they end inside range tombstones
// and rows, and at other places on each replica.
func TestReadsOfReplicasThatDifferMatchTheirMerge(t *testing.T) {
	simulate(t, 5, 3, func(w *world) {
		w.awaitLevel2()
		for seed := range uint64(100) {
			rng := rand.New(rand.NewPCG(seed, 0))
			w.table = w.CreateTable(fmt.Sprint("seed", seed), grace)
			merged := w.scatter(rng)
			for range 3 {
				first := rng.IntN(len(merged))
				last := first + rng.IntN(len(merged)-first)
				q := &row.Query{Table: w.table.Storage, Reverse: rng.IntN(2) == 0, Limit: 1 + rng.IntN(3)}
				if q.Range = (row.KeyRange{Start: merged[first].Key, End: merged[last].Key.Next()}); first == last {
					q.Key = merged[first].Key
				}
				if rng.IntN(2) == 0 {
					q.Slices = row.Coalesce([]row.Slice{randomSlice(rng), randomSlice(rng), randomSlice(rng)})
				}
				if rng.IntN(4) == 0 {
					q.Resume = clusteringOf(rng.IntN(scatteredRows))
				}
				rowsEach := []int{2, scatteredRows}[rng.IntN(2)]
				want, err := describe(row.Scan(row.Partitions(merged[first:last+1]), q), q.Reverse, rowsEach)
				w.Must(err)
				it, err := w.Nodes()[rng.IntN(5)].Coordinator.Read(w.ctx(), All, q)
				w.Must(err)
				if got, err := describe(it, q.Reverse, rowsEach); err != nil || got != want {
					w.T.Fatalf("seed %d, query %+v: error %v, and rows\n%s\nwant\n%s", seed, q, err, got, want)
				}
			}
			w.healAndCompare(seed, merged)
		}
	}, func(c *Config) { c.PageRowBytes = 60 })
}

// healAndCompare heals by a reverse read or by a repair, and then requires every replica to have the merge.
func (w *world) healAndCompare(seed uint64, merged []row.Update) {
	if seed%4 == 0 {
		w.repair("a")
	} else {
		it, err := w.via("a").Read(w.ctx(), All, &row.Query{Table: w.table.Storage, Reverse: true, Limit: 1})
		w.Must(err)
		_, err = describe(it, true, scatteredRows)
		w.Must(err)
	}
	for _, u := range merged {
		want, _ := describe(row.NewCursor(u.Key, u.Entries), false, scatteredRows)
		replicas, _ := w.replicasOf(string(u.Key.Raw()))
		for _, name := range replicas {
			it, err := w.Node(name).Replica.Read(w.ctx(), &row.Query{Table: u.Table, Key: u.Key})
			w.Must(err)
			if got, err := describe(it, false, scatteredRows); err != nil || got != want {
				w.T.Fatalf("seed %d: after healing %s has error %v, and rows\n%s\nwant\n%s", seed, name, err, got, want)
			}
		}
	}
}
