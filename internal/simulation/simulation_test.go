package simulation_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 8, "how many seeds to run")
)

func TestClusterKeepsItsPromises(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulation.Run(t, seed, nil, &registers{}, &registers{items: true}, &rows{}, &counters{}, &batches{})
			if t.Failed() {
				t.Logf("run it again with: go test ./internal/simulation -seed %d -seeds 1 -count 20", seed)
			}
		})
	}
}

const valueColumn row.ColumnID = 1

func keyOf(n int) row.Key { return row.AppendKey(nil, fmt.Append(nil, "key", n)) }

func clusteringOf(n int) []byte { return []byte{0x40, byte(n), row.At} }

// put returns the write of one value.
func put(table row.TableID, key, n int, value, timestamp int64) row.Mutation {
	var b row.Builder
	b.Row(clusteringOf(n))
	b.Cell(row.Cell{Column: valueColumn, Timestamp: timestamp, Value: binary.AppendVarint(nil, value)})
	return row.Mutation{{Table: table, Key: keyOf(key), Entries: b.Entries()}}
}

// A place is a row of some partition.
type place struct {
	key string
	row int
}

func placeOf(key, n int) place { return place{string(keyOf(key).Raw()), n} }

// values returns the live values, or the counters' totals, that an iterator has.
func values(it row.Iterator, reverse bool) (map[place]int64, error) {
	found := map[place]int64{}
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{Reverse: reverse})
	for key := reader.NextPartition(); key != nil; key = reader.NextPartition() {
		for r := reader.Next(); r != nil; r = reader.Next() {
			at, cell := place{string(key.Raw()), int(r.Clustering[1])}, r.Cell(valueColumn)
			if found[at], _ = binary.Varint(cell.Value); cell.Kind == row.Counter {
				found[at] = row.CounterTotal(cell.Value)
			}
		}
	}
	return found, reader.Err()
}

func read(n *simulation.Node, level coordinator.Consistency, q row.Query) (found map[place]int64, err error) {
	err = n.Do(func(ctx context.Context) error {
		it, err := n.Coordinator.Read(ctx, level, &q)
		if err != nil {
			return err
		}
		defer it.Close()
		found, err = values(it, q.Reverse)
		return err
	})
	return found, err
}

// finally makes a request of the healed cluster. The first use of a connection may still find
// that its peer has restarted.
func finally(c *simulation.Cluster, request func(*simulation.Node) error) {
	c.Await("the healed cluster answers", func() bool { return request(c.Nodes()[0]) == nil })
}

func readAll(c *simulation.Cluster, table row.TableID) (found map[place]int64) {
	finally(c, func(n *simulation.Node) (err error) {
		found, err = read(n, coordinator.Quorum, row.Query{Table: table, Limit: 3})
		return err
	})
	return found
}

// refused reports whether err promises that nothing was applied.
func refused(err error) bool {
	_, ok := errors.AsType[*coordinator.Unavailable](err)
	return ok
}
