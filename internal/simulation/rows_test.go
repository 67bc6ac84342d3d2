package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	rowOwners        = 4
	partitionsEach   = 6
	rowsPerPartition = 6
)

// rows checks that no acknowledged quorum write is lost and that no deleted row returns. The
// grace period is so short that hints expire and only repair holds tombstones back.
type rows struct {
	table  row.TableID
	owners []*owner
}

// An owner is the only writer of some partitions.
type owner struct {
	c        *simulation.Cluster
	table    row.TableID
	firstKey int
	version  int64 // the timestamp, and the value, of its latest write
	// possible has, for each row, the value of the last acknowledged write and those of the
	// later ones whose outcome is unknown. Zero is a deletion.
	possible map[place][]int64
	stories  map[place][]string
}

func (w *rows) Setup(c *simulation.Cluster) (clients []simulation.Client) {
	w.table = c.CreateTable("rows", 3*time.Second).Storage
	for i := range rowOwners {
		o := &owner{c: c, table: w.table, firstKey: i * partitionsEach, possible: map[place][]int64{}, stories: map[place][]string{}}
		w.owners, clients = append(w.owners, o), append(clients, o.step)
	}
	return clients
}

func (o *owner) step(n *simulation.Node, rng *rand.Rand) {
	key, first := o.firstKey+rng.IntN(partitionsEach), rng.IntN(rowsPerPartition)
	o.version++
	var b row.Builder
	deletion, last := row.Deletion{Timestamp: o.version, DeletedAt: n.Now().Unix()}, first
	switch choice := rng.IntN(20); {
	case choice < 5:
		q := row.Query{Table: o.table, Key: keyOf(key), Reverse: rng.IntN(2) == 0, Limit: rng.IntN(3)}
		if found, err := read(n, coordinator.Quorum, q); err == nil {
			o.check(found, key)
		}
		return
	case choice < 15:
		o.write(n, put(o.table, key, first, o.version, o.version), key, first, last, o.version)
		return
	case choice < 18:
		b.Row(clusteringOf(first))
		b.DeleteRow(deletion)
	default:
		last += rng.IntN(rowsPerPartition - first)
		b.DeleteRange(row.Slice{Start: row.RowSlice(clusteringOf(first)).Start, End: row.RowSlice(clusteringOf(last)).End}, deletion)
	}
	o.write(n, row.Mutation{{Table: o.table, Key: keyOf(key), Entries: b.Entries()}}, key, first, last, 0)
}

func (o *owner) write(n *simulation.Node, m row.Mutation, key, first, last int, value int64) {
	err := n.Do(func(ctx context.Context) error { return n.Coordinator.Write(ctx, coordinator.Quorum, m) })
	for r := first; r <= last; r++ {
		at := placeOf(key, r)
		o.stories[at] = append(o.stories[at], fmt.Sprintf("\n%9.3fs  %s wrote %d: %v", o.c.Elapsed().Seconds(), n.Name, value, err))
		switch {
		case err == nil:
			o.possible[at] = []int64{value}
		case !refused(err):
			o.possible[at] = append(o.allowed(at), value)
		}
	}
}

func (o *owner) allowed(at place) []int64 {
	if o.possible[at] == nil {
		return []int64{0}
	}
	return o.possible[at]
}

func (o *owner) check(found map[place]int64, key int) {
	for r := range rowsPerPartition {
		if at := placeOf(key, r); !slices.Contains(o.allowed(at), found[at]) {
			o.c.T.Errorf("at %v row %v (token %d) is %d, and can only be one of %v: %s",
				o.c.Elapsed(), at, keyOf(key).Token(), found[at], o.allowed(at), o.stories[at])
		}
	}
}

func (w *rows) Check(c *simulation.Cluster) {
	found := readAll(c, w.table)
	for _, o := range w.owners {
		for i := range partitionsEach {
			o.check(found, o.firstKey+i)
		}
	}
}
