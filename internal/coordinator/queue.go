package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// replayInterval is how often hints and logged batches are looked at.
	replayInterval = time.Second
	// A run of entries is replayed together, and ends at either of these sizes.
	maxRunEntries = 512
	maxRunBytes   = 1 << 20
)

// A queue is a local table of mutations that wait to be replayed: a partition for each node,
// and in it a row for each entry, in order of id.
type queue struct {
	replica  *replica.Replica
	table    row.TableID
	lifetime time.Duration // after which entries expire unread; zero for never
	now      func() time.Time
	// rescan, unless it is zero, is how often the table is searched for entries behind the cursors.
	rescan time.Duration

	mu sync.Mutex
	// cursors has, for each node that may have entries, the id before which it has none.
	// Reading from there skips the tombstones of what has been replayed.
	cursors map[ring.NodeID]int64
	// bytes is about how much each node's entries hold. Those that expire count until it has none left.
	bytes map[ring.NodeID]int64
}

// An entry is one or more encoded mutations. Its id is the time when it was made, in microseconds.
type entry struct {
	id        int64
	mutations []byte
}

// A replayer is handed some of a node's entries, and returns those that are done with. After an error none is.
type replayer func(ctx context.Context, node ring.NodeID, run []entry) (done []entry, err error)

const nodeIDBytes = 4

func queueKey(node ring.NodeID) row.Key {
	return row.AppendKey(nil, binary.BigEndian.AppendUint32(nil, uint32(node)))
}

// idMarker begins the one component of an entry's clustering.
const idMarker = 0x40

func queueClustering(id int64, end byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{idMarker}, uint64(id)), end)
}

func (q *queue) put(ctx context.Context, node ring.NodeID, e entry) (storage.Position, error) {
	if err := row.ValidateEncoded(e.mutations); err != nil {
		return 0, err
	}
	var b row.Builder
	b.Row(queueClustering(e.id, row.At))
	b.Cell(row.NewCell(1, e.mutations, e.id, int64(q.lifetime/time.Second), q.now().Unix()))
	position, err := q.replica.Apply(ctx, row.Mutation{{Table: q.table, Key: queueKey(node), Entries: b.Entries()}})
	if err == nil {
		q.rewind(node, e.id)
		q.count(node, len(e.mutations))
	}
	return position, err
}

// freeID returns an odd id near the given one that the node's entries have never had.
func (q *queue) freeID(ctx context.Context, node ring.NodeID, id int64) (int64, error) {
	for id |= 1; ; id -= 2 {
		it, err := q.replica.Read(ctx, &row.Query{Table: q.table, Key: queueKey(node), Slices: []row.Slice{row.RowSlice(queueClustering(id, row.At))}})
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

func (q *queue) count(node ring.NodeID, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.bytes == nil {
		q.bytes = map[ring.NodeID]int64{}
	}
	q.bytes[node] = max(q.bytes[node]+int64(bytes), 0)
}

func (q *queue) bytesFor(node ring.NodeID) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes[node]
}

// remove does not wait for the disk: an entry that comes back is only replayed again.
func (q *queue) remove(ctx context.Context, node ring.NodeID, entries ...entry) error {
	var b row.Builder
	for _, e := range entries {
		b.Row(queueClustering(e.id, row.At))
		b.DeleteRow(row.Deletion{Timestamp: e.id, DeletedAt: q.now().Unix()})
	}
	_, err := q.replica.Apply(ctx, row.Mutation{{Table: q.table, Key: queueKey(node), Entries: b.Entries()}})
	return err
}

func (q *queue) rewind(node ring.NodeID, id int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.cursors == nil {
		q.cursors = map[ring.NodeID]int64{}
	}
	if cursor, ok := q.cursors[node]; !ok || id < cursor {
		q.cursors[node] = id
	}
}

// takeCursors hands over the cursors. The taker rewinds to whatever it leaves in the queue.
func (q *queue) takeCursors() map[ring.NodeID]int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	cursors := q.cursors
	q.cursors = nil
	return cursors
}

// discover finds the nodes that have entries on disk, and how many bytes those hold.
func (q *queue) discover(ctx context.Context) (map[ring.NodeID]int, error) {
	it, err := q.replica.Read(ctx, &row.Query{Table: q.table})
	if err != nil {
		return nil, err
	}
	defer it.Close()
	nodes := map[ring.NodeID]int{}
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		if len(key.Raw()) != nodeIDBytes {
			continue // an earlier release let peers write here
		}
		node := ring.NodeID(binary.BigEndian.Uint32(key.Raw()))
		for e := it.Next(); e != nil && ctx.Err() == nil; e = it.Next() {
			nodes[node] += len(e.Body)
		}
	}
	return nodes, cmp.Or(it.Err(), ctx.Err())
}

// readRun returns the first of a node's entries from an id on.
func (q *queue) readRun(ctx context.Context, node ring.NodeID, from int64) ([]entry, error) {
	rest := row.Slice{Start: queueClustering(from, row.Before), End: row.Whole.End}
	it, err := q.replica.Read(ctx, &row.Query{Table: q.table, Key: queueKey(node), Slices: []row.Slice{rest}})
	if err != nil {
		return nil, err
	}
	it = row.Purge(it, row.PurgeOptions{Now: q.now().Unix(), Before: math.MaxInt64})
	defer it.Close()
	if it.NextPartition() == nil {
		return nil, it.Err()
	}
	var run []entry
	var cell row.Cell
	for e, size := it.Next(), 0; e != nil && len(run) < maxRunEntries && size < maxRunBytes; e = it.Next() {
		if _, cells := row.DecodeBody(e.Body); cells.Next(&cell) {
			run, size = append(run, entry{cell.Timestamp, bytes.Clone(cell.Value)}), size+len(cell.Value)
		}
	}
	return run, it.Err()
}

// drain offers replay a node's entries from an id on, and removes those that it is done with.
func (q *queue) drain(ctx context.Context, node ring.NodeID, from int64, replay replayer) error {
	for held := q.bytesFor(node); ; {
		run, err := q.readRun(ctx, node, from)
		if err == nil && len(run) == 0 {
			q.count(node, -int(held)) // what is left of it has expired
			return nil
		}
		var done []entry
		if err == nil {
			err = panics.Run(func() (err error) {
				done, err = replay(ctx, node, run)
				return err
			})
		}
		if err == nil && len(done) > 0 {
			err = q.remove(ctx, node, done...)
		}
		if err != nil {
			q.rewind(node, from)
			return err
		}
		if len(done) < len(run) {
			q.rewind(node, run[0].id)
		}
		for _, e := range done {
			q.count(node, -len(e.mutations))
			held = max(held-int64(len(e.mutations)), 0)
		}
		from = run[len(run)-1].id + 1
	}
}

// replayForever drains a queue every replayInterval, its nodes side by side.
func (c *Coordinator) replayForever(q *queue, replay replayer) {
	var discovered time.Time
	for wait.Sleep(c.ctx, replayInterval) == nil {
		if !c.cluster.Clock().Checked {
			continue // the entries' age is not known
		}
		if discovered.IsZero() || q.rescan > 0 && time.Since(discovered) >= q.rescan {
			nodes, err := q.discover(c.ctx)
			for node, bytes := range nodes {
				q.rewind(node, 0)
				q.count(node, bytes-int(q.bytesFor(node)))
			}
			if err == nil {
				discovered = time.Now()
			}
		}
		var drains sync.WaitGroup
		for node, cursor := range q.takeCursors() {
			drains.Go(func() {
				if err := q.drain(c.ctx, node, cursor, replay); err != nil && !panics.Log(c.cfg.Logger, err) {
					c.cfg.Logger.Debug("replay interrupted", "node", node, "error", err)
				}
			})
		}
		drains.Wait()
	}
}

// replayable returns what may still be applied of a mutation from the time id. An update older
// than its table's grace period could bring back data whose tombstone has been purged. So could
// one that is within a clock's error of the tombstones that may have been.
func (c *Coordinator) replayable(state *metadata.State, m row.Mutation, id int64) row.Mutation {
	made, now := time.UnixMicro(id), c.Now()
	return slices.DeleteFunc(storedUpdates(state, m), func(u row.Update) bool {
		table := state.Schema.Stored(u.Table)
		if now.Sub(made) > time.Duration(table.Options.GCGraceSeconds)*time.Second {
			return true
		}
		return repair.Replicated(state, table) && made.Add(-clock.MaxGap).Unix() < repair.PurgeBefore(state, table, now.Unix())
	})
}

// storedUpdates removes from m the updates of tables that have been dropped or truncated, and
// the malformed ones that an earlier release may have kept.
func storedUpdates(state *metadata.State, m row.Mutation) row.Mutation {
	return slices.DeleteFunc(m, func(u row.Update) bool { return state.Schema.Stored(u.Table) == nil || u.Validate(false) != nil })
}
