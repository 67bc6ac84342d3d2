// Package replica is this node's share of a request: it applies writes, answers
// reads a page at a time, hashes ranges for repair, leads counter increments and
// is the Paxos acceptor. It knows nothing of other nodes.
//
// Pages and hashes are made from the canonical form of the data, so replicas that
// mean the same answer with the same bytes. Whatever reads and then writes (a
// counter, a Paxos phase) holds its key's lock for both, releases it, and only then
// waits for the disk. A conditional write that was acknowledged before a quorum had
// applied it is a pending commit on its acceptors, whose readers wait for it.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/replica/index"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// Names of the node-local tables.
const (
	stateTableName = "replica_state"
	hintsTableName = "hints"
	batchTableName = "batches"
	slotsTableName = "pending_commits" // empty below feature level 4
)

// Replica serves the data that this node holds.
type Replica struct {
	// Replicated reports whether other nodes have copies of a table. It is set before the replica is used.
	Replicated func(*schema.Table) bool

	store   *storage.Store
	indexes *index.Set
	now     func() time.Time

	state, hints, batches, slots *schema.Table
	catalog                      atomic.Pointer[catalog]
	observer                     atomic.Pointer[observer]

	locks   Locks
	floor   floor
	pending pendingCommits
	settled settledPositions
	shard   counterShard
	closed  sync.Once

	checkpoints checkpoints
	sweptBytes  atomic.Int64

	gaps        atomic.Pointer[[]Gap]
	gapsVersion int64 // the timestamp of the saved gaps; guarded by gapsLock
}

// A catalog is the tables of one schema version. Each replicated table has another for its Paxos state.
type catalog struct{ schema *schema.Snapshot }

func (c *catalog) hasRounds(table row.TableID) bool {
	t := c.schema.Stored(table)
	return t != nil && !t.Local
}

// Open opens the store that config describes, with the tables of snapshot in
// place of config.Tables.
func Open(ctx context.Context, config storage.Config, snapshot *schema.Snapshot) (*Replica, error) {
	r := &Replica{
		now:        config.Now,
		Replicated: func(*schema.Table) bool { return false },
		state:      schema.LocalTable(stateTableName),
		hints:      schema.LocalTable(hintsTableName),
		batches:    schema.LocalTable(batchTableName),
		slots:      schema.LocalTable(slotsTableName),
	}
	if r.now == nil {
		r.now = time.Now
	}
	r.catalog.Store(&catalog{snapshot})
	_, tables := storedChanges(new(schema.Snapshot), snapshot)
	config.Tables = append(tables, r.state, r.hints, r.batches, r.slots)
	var err error
	if r.store, err = storage.Open(config); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.loadFloor(ctx), r.loadShard(ctx), r.loadGaps(ctx), r.loadCheckpoints(ctx)); err != nil {
		err = fmt.Errorf("reading the node's own state: %w; rebuild the node from its peers with --replace, or restore it from a backup", err)
		return nil, errors.Join(err, r.store.Close())
	}
	r.indexes = index.New(r.store, r.now, cmp.Or(config.Logger, slog.New(slog.DiscardHandler)))
	r.indexes.SetSchema(snapshot)
	r.recoverCommits(ctx)
	return r, nil
}

// SetSchema creates, alters and drops tables to match the schema of an epoch.
// Calls must not overlap.
func (r *Replica) SetSchema(epoch uint64, snapshot *schema.Snapshot) {
	remove, put := storedChanges(r.catalog.Load().schema, snapshot)
	r.store.ChangeTables(epoch, remove, put)
	r.indexes.SetSchema(snapshot)
	r.catalog.Store(&catalog{snapshot})
}

// storedChanges returns the tables that the store must lose and gain from one schema to another.
func storedChanges(old, next *schema.Snapshot) (remove []row.TableID, put []*schema.Table) {
	for was, is := range next.StoredSince(old) {
		if is == nil {
			remove = append(remove, was.Storage, RoundsTable(was.Storage))
			continue
		}
		put = append(put, is)
		if was == nil && !is.Local {
			rounds := schema.LocalTable("paxos_" + is.Keyspace + "_" + is.Name)
			rounds.ID = RoundsTable(is.Storage)
			rounds.Storage = rounds.ID
			put = append(put, rounds)
		}
	}
	return remove, put
}

// Store returns the store, for flushes, compactions, snapshots and statistics.
func (r *Replica) Store() *storage.Store { return r.store }

// Indexes returns the secondary indexes, for their state and to have one rebuilt.
func (r *Replica) Indexes() *index.Set { return r.indexes }

// HintsTable returns the id of the local table in which the coordinator keeps hints.
func (r *Replica) HintsTable() row.TableID { return r.hints.Storage }

// BatchesTable returns the id of the local table in which the coordinator keeps the batch log.
func (r *Replica) BatchesTable() row.TableID { return r.batches.Storage }

var errPrivateTable = fmt.Errorf("%w: it is for a table that each node keeps for itself", row.ErrMalformed)

// ApplyShared is [Replica.Apply] for what a coordinator sends. It refuses the tables from which
// this node reads its own state when it starts.
func (r *Replica) ApplyShared(ctx context.Context, m row.Mutation) (storage.Position, error) {
	for i := range m {
		if table := m[i].Table; table == r.state.Storage || table == r.hints.Storage || table == r.batches.Storage || table == r.slots.Storage {
			return 0, errPrivateTable
		}
	}
	return r.Apply(ctx, m)
}

// Apply logs a mutation and makes it visible, without waiting for the disk.
// Every write to the store goes through it.
func (r *Replica) Apply(ctx context.Context, m row.Mutation) (storage.Position, error) {
	if err := r.checkWritable(m); err != nil {
		return 0, err
	}
	position, err := r.indexes.Apply(ctx, m)
	if err == nil {
		r.notifyObserver(m)
	}
	return position, err
}

// Write applies a mutation and waits as the store's sync mode demands.
func (r *Replica) Write(ctx context.Context, m row.Mutation) error {
	position, err := r.Apply(ctx, m)
	if err != nil {
		return err
	}
	return r.store.Wait(ctx, position)
}

// WriteSynced applies a mutation and waits for its fsync, whatever the sync mode.
func (r *Replica) WriteSynced(ctx context.Context, m row.Mutation) error {
	position, err := r.Apply(ctx, m)
	if err != nil {
		return err
	}
	return r.store.Await(ctx, position)
}

// Read returns what this node has of a query, tombstones included.
func (r *Replica) Read(ctx context.Context, q *row.Query) (row.Iterator, error) {
	if err := r.checkReadable(ctx, q.Table, q.Key, q.Range); err != nil {
		return nil, err
	}
	return r.indexes.Read(ctx, q)
}

// Drain waits for the requests that now hold a key's lock.
func (r *Replica) Drain(ctx context.Context) error { return r.locks.drain(ctx) }

// Cleanup deletes the data and the Paxos state of some tables outside the tokens that each is to keep.
func (r *Replica) Cleanup(ctx context.Context, keep ...Extent) error {
	ranges := map[row.TableID][]row.KeyRange{}
	var stale []row.TableID // whose indexes will have postings of rows that are gone
	for _, extent := range keep {
		keys := extent.Spans.Keys()
		for _, table := range extent.Tables {
			ranges[table] = keys
			ranges[RoundsTable(table)] = keys
			if r.indexes.Indexed(table) && r.mayHold(ctx, table, extent.Spans.Complement()) {
				stale = append(stale, table)
			}
		}
	}
	if err := r.store.Cleanup(ctx, ranges); err != nil {
		return err
	}
	for _, table := range stale {
		r.indexes.Sweep(table)
	}
	return nil
}

// mayHold reports false only if a table is found to have nothing with some tokens.
func (r *Replica) mayHold(ctx context.Context, table row.TableID, tokens Spans) bool {
	return slices.ContainsFunc(tokens, func(span Span) bool {
		it, err := r.store.Read(ctx, &row.Query{Table: table, Range: span.Keys()})
		if err != nil {
			return true
		}
		defer it.Close()
		return it.NextPartition() != nil || it.Err() != nil
	})
}

// Close closes the store. No request may be running.
func (r *Replica) Close() (err error) {
	r.closed.Do(func() {
		r.indexes.Close()
		r.releaseShard()
		err = r.store.Close()
	})
	return err
}

// readState returns a cell of the node's own state, which is zero if it was never written.
func (r *Replica) readState(ctx context.Context, name string) (row.Cell, error) {
	var cell row.Cell
	q := &row.Query{Table: r.state.Storage, Key: row.AppendKey(nil, []byte(name))}
	err := r.readRow(ctx, q, row.Static, func(body []byte) {
		_, cells := row.DecodeBody(body)
		cells.Next(&cell)
		cell.Value = append([]byte(nil), cell.Value...)
	})
	return cell, err
}

// stateMutation returns the write of a cell of the node's own state.
func (r *Replica) stateMutation(name string, value []byte, timestamp int64) row.Mutation {
	var b row.Builder
	b.Row(row.Static)
	b.Cell(row.Cell{Column: 1, Timestamp: timestamp, Value: value})
	return row.Mutation{{Table: r.state.Storage, Key: row.AppendKey(nil, []byte(name)), Entries: b.Entries()}}
}

// readRow calls found with the body of one row of a one-partition query, if there is such a row.
func (r *Replica) readRow(ctx context.Context, q *row.Query, clustering []byte, found func(body []byte)) error {
	it, err := r.store.Read(ctx, q)
	if err != nil {
		return err
	}
	defer it.Close()
	if it.NextPartition() != nil {
		for e := it.Next(); e != nil; e = it.Next() {
			if string(e.Clustering) == string(clustering) {
				found(e.Body)
				break
			}
		}
	}
	return it.Err()
}
