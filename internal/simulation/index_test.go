package simulation_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// indexed is a table with an index on a regular and on a static column, and all that was written to it.
type indexed struct {
	*simulation.Cluster
	rng     *rand.Rand
	table   *schema.Table
	written map[string][]byte // each partition's merged entries
	version int64
}

const indexedValues = 4

func newIndexed(c *simulation.Cluster) *indexed {
	t := schema.NewTable(row.TableID{1}, simulation.Keyspace, "indexed",
		schema.Column{Name: "p", Type: schema.Blob, Kind: schema.PartitionKeyColumn},
		schema.Column{Name: "c", Type: schema.Blob, Kind: schema.ClusteringColumn},
		schema.Column{Name: "s", Type: schema.Blob, Kind: schema.StaticColumn},
		schema.Column{Name: "v", Type: schema.Blob, Kind: schema.RegularColumn})
	t.Indexes = []*schema.Index{
		{Name: "by_s", Storage: row.TableID{2}, Column: t.Column("s").ID},
		{Name: "by_v", Storage: row.TableID{3}, Column: t.Column("v").ID},
	}
	c.Must(c.Alter(schema.Change{Tables: []*schema.Table{t}}))
	c.Settle()
	return &indexed{Cluster: c, rng: c.NewRand(), table: t, written: map[string][]byte{}}
}

func (x *indexed) byteBelow(n int) []byte { return []byte{byte(x.rng.IntN(n))} }

// write changes a row on all of three replicas but one, as a quorum write may.
func (x *indexed) write() {
	x.version++
	var b row.Builder
	b.Row(append(x.table.AppendClustering(nil, [][]byte{x.byteBelow(20)}), row.At))
	cell := row.Cell{Column: x.table.Column("v").ID, Timestamp: x.version, Value: x.byteBelow(indexedValues)}
	switch deletion := (row.Deletion{Timestamp: x.version, DeletedAt: x.Nodes()[0].Now().Unix()}); x.rng.IntN(40) {
	case 0:
		b.DeletePartition(deletion)
	case 1, 2, 3, 4:
		b.DeleteRow(deletion)
	case 5, 6, 7, 8, 9:
		cell.Column = x.table.Column("s").ID
		b.Row(row.Static)
		fallthrough
	default:
		b.Cell(cell)
	}
	u := row.Update{Table: x.table.Storage, Key: row.AppendKey(nil, x.byteBelow(12)), Entries: b.Entries()}
	x.written[string(u.Key)] = row.MergeEntries(nil, x.written[string(u.Key)], u.Entries)
	missed := x.rng.IntN(3)
	for _, n := range slices.Delete(x.Nodes(), missed, missed+1) {
		x.Must(n.Replica.Write(x.T.Context(), row.Mutation{u}))
	}
}

// matches describes the rows that have a value in the indexed column, as a filter would find them.
func matches(it row.Iterator, index *schema.Index, value []byte) (found []string, err error) {
	defer it.Close()
	has := func(r *row.Row) bool {
		return r != nil && r.Cell(index.Column) != nil && bytes.Equal(r.Cell(index.Column).Value, value)
	}
	var reader row.Reader
	reader.Reset(it, row.ReadOptions{})
	for key := reader.NextPartition(); key != nil; key = reader.NextPartition() {
		for r := reader.Next(); r != nil; r = reader.Next() {
			if has(r) || has(reader.Static()) {
				found = append(found, fmt.Sprintf("%x/%x@%d", key.Raw(), r.Clustering, r.Cells[0].Timestamp))
			}
		}
	}
	return found, reader.Err()
}

func (x *indexed) check(n *simulation.Node, level coordinator.Consistency) {
	index, value := x.table.Indexes[x.rng.IntN(2)], x.byteBelow(indexedValues)
	var all []row.Update
	for _, key := range slices.Sorted(maps.Keys(x.written)) {
		all = append(all, row.Update{Key: row.Key(key), Entries: x.written[key]})
	}
	want, _ := matches(row.Partitions(all), index, value)

	term := index.AppendTerm(nil, schema.Blob, nil, value)
	terms := row.Slice{Start: schema.TermBound(term, true, true), End: schema.TermBound(term, false, true)}
	q := &row.Query{Table: x.table.Storage, Limit: x.rng.IntN(4), Now: n.Now().Unix(), Lookup: &row.Lookup{Index: index.Storage, Terms: terms}}
	x.Must(n.Do(func(ctx context.Context) error {
		it, err := n.Coordinator.Read(ctx, level, q)
		if err != nil {
			return err
		}
		got, err := matches(it, index, value)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s = %x at %s through %s:\n got %v\nwant %v", index.Name, value, level, n.Name, got, want)
		}
		return err
	}))
}

func TestIndexesFollowQuorumsRepairAndMoves(t *testing.T) {
	simulation.Test(t, rand.Uint64(), func(c *simulation.Cluster) {
		c.Grow("dc1", "a", "b", "c")
		c.Must(c.Replicate(schema.Replication{Factor: 3}))
		x := newIndexed(c)
		for range 100 {
			for range 1 << x.rng.IntN(6) {
				x.write()
			}
			x.check(c.Nodes()[x.rng.IntN(3)], coordinator.Quorum)
		}

		checkEach := func() {
			for _, n := range c.Nodes() {
				for range 10 {
					x.check(n, coordinator.One)
				}
			}
		}
		for range 100 {
			x.write()
		}
		_, err := c.Node("a").Repair(x.table)
		c.Must(err)
		checkEach()
		c.Grow("dc1", "d")
		c.Settle()
		checkEach()
	})
}
