package handoff

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// replayInterval is how often hints and logged batches are looked at, while there are any.
const replayInterval = time.Second

const (
	nodeIDBytes = 4
	// idMarker begins the one component of an entry's clustering.
	idMarker                = 0x40
	dataColumn row.ColumnID = 1
)

// A table keeps a queue's entries on this node's disk: a partition for each lane, and in it
// a row for each entry. An entry's data is one or more encoded mutations.
type table struct {
	queue    *queue
	replica  *replica.Replica
	id       row.TableID
	lifetime time.Duration // after which entries expire unread; zero for never
	now      func() time.Time
}

func (s *Service) newTable(name string, id row.TableID, lifetime time.Duration, deliver deliverer) *table {
	t := &table{queue: s.newQueue(name, s.tasks, replayInterval), replica: s.replica, id: id, lifetime: lifetime, now: s.cluster.Now}
	t.queue.scan = t.scan
	t.queue.read = t.read
	t.queue.deliver = func(ctx context.Context, node ring.NodeID, run []entry) error {
		err := deliver(ctx, node, run)
		return cmp.Or(err, t.removeDone(ctx, node, run))
	}
	return t
}

func laneKey(node ring.NodeID) row.Key {
	return row.AppendKey(nil, binary.BigEndian.AppendUint32(nil, uint32(node)))
}

func entryClustering(id int64, end byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{idMarker}, uint64(id)), end)
}

func (t *table) put(ctx context.Context, node ring.NodeID, e entry) (storage.Position, error) {
	if err := row.ValidateEncoded(e.data); err != nil {
		return 0, err
	}
	var b row.Builder
	b.Row(entryClustering(e.id, row.At))
	b.Cell(row.NewCell(dataColumn, e.data, e.id, int64(t.lifetime/time.Second), t.now().Unix()))
	position, err := t.replica.Apply(ctx, row.Mutation{{Table: t.id, Key: laneKey(node), Entries: b.Entries()}})
	if err == nil {
		t.queue.added(node, e)
	}
	return position, err
}

// remove does not wait for the disk: an entry that comes back is only delivered again.
func (t *table) remove(ctx context.Context, node ring.NodeID, entries ...entry) error {
	var b row.Builder
	for _, e := range entries {
		b.Row(entryClustering(e.id, row.At))
		b.DeleteRow(row.Deletion{Timestamp: e.id, DeletedAt: t.now().Unix()})
	}
	_, err := t.replica.Apply(ctx, row.Mutation{{Table: t.id, Key: laneKey(node), Entries: b.Entries()}})
	return err
}

// removeDone removes the entries of a run that are marked done. If it cannot, it takes the marks off.
func (t *table) removeDone(ctx context.Context, node ring.NodeID, run []entry) error {
	done := slices.DeleteFunc(slices.Clone(run), func(e entry) bool { return !e.done })
	if len(done) == 0 {
		return nil
	}
	err := t.remove(ctx, node, done...)
	if err != nil {
		for i := range run {
			run[i].done = false
		}
	}
	return err
}

// freeID returns an odd id near the given one that the node's entries have never had.
func (t *table) freeID(ctx context.Context, node ring.NodeID, near int64) (int64, error) {
	for id := near | 1; ; id -= 2 {
		only := row.RowSlice(entryClustering(id, row.At))
		it, err := t.replica.Read(ctx, &row.Query{Table: t.id, Key: laneKey(node), Slices: []row.Slice{only}})
		if err != nil {
			return 0, err
		}
		taken := it.NextPartition() != nil && it.Next() != nil
		err = it.Err()
		it.Close()
		if !taken || err != nil {
			return id, err
		}
	}
}

// liveCell returns the cell of a stored row, unless that has been deleted. It aliases the row.
func liveCell(e *row.Entry) (c row.Cell, live bool) {
	if e.Kind() != row.RowEntry {
		return c, false
	}
	header, cells := row.DecodeBody(e.Body)
	if !cells.Next(&c) {
		return c, false
	}
	return c, c.Kind != row.Tombstone && !header.Deletion.Covers(c.Timestamp)
}

// lanes returns what each node has on disk. It needs no clock, and so counts what has expired.
func (t *table) lanes(ctx context.Context) (map[ring.NodeID]span, error) {
	it, err := t.replica.Read(ctx, &row.Query{Table: t.id})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	lanes := map[ring.NodeID]span{}
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		if len(key.Raw()) != nodeIDBytes {
			continue // an earlier release let peers write here
		}
		all := emptySpan
		for e := it.Next(); e != nil && ctx.Err() == nil; e = it.Next() {
			if c, live := liveCell(e); live {
				all = all.plus(spanOf(entry{id: c.Timestamp, data: c.Value}))
			}
		}
		if all.entries > 0 {
			lanes[ring.NodeID(binary.BigEndian.Uint32(key.Raw()))] = all
		}
	}
	return lanes, cmp.Or(it.Err(), ctx.Err())
}

func (t *table) scan(ctx context.Context) error {
	lanes, err := t.lanes(ctx)
	for node, all := range lanes {
		t.queue.found(node, all)
	}
	return err
}

func (t *table) read(ctx context.Context, node ring.NodeID, from int64) ([]entry, error) {
	rest := row.Slice{Start: entryClustering(from, row.Before), End: row.Whole.End}
	it, err := t.replica.Read(ctx, &row.Query{Table: t.id, Key: laneKey(node), Slices: []row.Slice{rest}})
	if err != nil {
		return nil, err
	}
	it = row.Purge(it, row.PurgeOptions{Now: t.now().Unix(), Before: math.MaxInt64})
	defer it.Close()
	if it.NextPartition() == nil {
		return nil, it.Err()
	}
	var run []entry
	size := 0
	for e := it.Next(); e != nil && len(run) < maxRunEntries && size < maxRunBytes; e = it.Next() {
		if c, live := liveCell(e); live {
			run = append(run, entry{id: c.Timestamp, data: bytes.Clone(c.Value)})
			size += len(c.Value)
		}
	}
	return run, it.Err()
}
