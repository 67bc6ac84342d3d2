package testcontrol

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A stale read and a lagging index hold back no write. Their tables are copied when the fault is
// injected, and the reads that it strikes are answered from the copy. So nothing has to catch up.

const (
	// maxCopiedBytes bounds the copies of all waiting faults together.
	maxCopiedBytes = 256 << 20
	// partitionBytes is about what a copy spends on a partition, beside its key and entries.
	partitionBytes = 80
)

var errTooMuchToCopy = Refusef("%s and %s keep copies of their tables, of at most %d MiB in all: name a smaller table",
	StaleRead, IndexLag, maxCopiedBytes>>20)

// A Source is a node, as one from which tables are copied.
type Source struct {
	Cluster     *cluster.Cluster
	Coordinator *coordinator.Coordinator
	// ItemStorage returns what a table of the DynamoDB API is stored in: the table with its local
	// indexes, and its global indexes. It returns nothing for the API's other tables in the schema.
	ItemStorage func(*schema.Snapshot, *schema.Table) (local, global []row.TableID)
	// Deliver returns once global indexes have all the writes that have been acknowledged.
	Deliver func(context.Context) error
}

// A Copy is some tables as they once were. It never changes.
type Copy struct {
	tables map[row.TableID][]row.Update // in key order
	bytes  int
}

func (c *Copy) size() int {
	if c == nil {
		return 0
	}
	return c.bytes
}

// Has reports whether the copy, which may be nil, has a table.
func (c *Copy) Has(table row.TableID) bool {
	if c == nil {
		return false
	}
	_, ok := c.tables[table]
	return ok
}

// Read answers a query as a coordinator would have.
func (c *Copy) Read(q *row.Query) row.Iterator {
	partitions, keys := c.tables[q.Table], q.Range
	if q.Key != nil {
		keys = row.KeyRange{Start: q.Key, End: q.Key.Next()}
	}
	if len(keys.End) > 0 {
		partitions = partitions[:position(partitions, keys.End)]
	}
	return row.Scan(row.Partitions(partitions[position(partitions, keys.Start):]), q)
}

func position(partitions []row.Update, key row.Key) int {
	i, _ := slices.BinarySearchFunc(partitions, key, func(u row.Update, key row.Key) int { return bytes.Compare(u.Key, key) })
	return i
}

// copyFor copies what a fault is to show.
func (s Source) copyFor(ctx context.Context, f *Fault) (*Copy, error) {
	ids, items := s.storageFor(f)
	switch {
	case len(ids) == 0 && f.Failure == IndexLag:
		return nil, Refusef("%s needs a DynamoDB table with a global index, and none matches: create it first", f.Failure)
	case len(ids) == 0:
		return nil, Refusef("%s shows a table as it is now, and none matches: create it first", f.Failure)
	}
	if items {
		if err := s.Deliver(ctx); err != nil {
			return nil, fmt.Errorf("%s must wait for earlier writes to reach their indexes: %w", f.Failure, err)
		}
	}
	c := &Copy{tables: map[row.TableID][]row.Update{}}
	for _, id := range ids {
		if err := s.copyTable(ctx, c, id); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// storageFor returns what must be copied for a fault, and whether any of it is the DynamoDB API's.
func (s Source) storageFor(f *Fault) (ids []row.TableID, items bool) {
	tables := s.Cluster.State().Schema
	for _, t := range f.tables(tables) {
		local, global := []row.TableID{t.Storage}, []row.TableID(nil)
		if isDynamo(t.Keyspace) {
			local, global = s.ItemStorage(tables, t)
			items = true
		} else if tables.Keyspace(t.Keyspace).Internal {
			continue
		}
		ids = append(ids, global...)
		if f.Failure == StaleRead {
			ids = append(ids, local...)
		}
	}
	return ids, items
}

// copyTable asks as many replicas as it can, so that the copy has every acknowledged write.
func (s Source) copyTable(ctx context.Context, c *Copy, id row.TableID) (err error) {
	before := c.bytes
	for _, level := range []coordinator.Consistency{coordinator.All, coordinator.Quorum, coordinator.One} {
		c.bytes = before
		c.tables[id], err = s.readWhole(ctx, level, id, &c.bytes)
		if _, unavailable := errors.AsType[*coordinator.Unavailable](err); !unavailable {
			break
		}
	}
	return err
}

// readWhole adds the size of what it returns to total.
func (s Source) readWhole(ctx context.Context, level coordinator.Consistency, id row.TableID, total *int) (partitions []row.Update, err error) {
	it, err := s.Coordinator.Read(ctx, level, &row.Query{Table: id, Now: s.Cluster.Now().Unix()})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		u := row.Update{Table: id, Key: bytes.Clone(key)}
		for e := it.Next(); e != nil; e = it.Next() {
			u.Entries = row.AppendEntry(u.Entries, e)
			if *total+len(u.Entries) > maxCopiedBytes {
				return nil, errTooMuchToCopy
			}
		}
		*total += partitionBytes + len(u.Key) + len(u.Entries)
		partitions = append(partitions, u)
	}
	return partitions, it.Err()
}
