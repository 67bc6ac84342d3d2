package replica

import (
	"context"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	shardName = "counter_shard"
	// shardLock is the key that is locked while the shard id changes.
	shardLock = 0
)

// A counterShard is the id under which this node keeps its totals.
//
// An id is good only while the node has every total that it ever wrote under it: otherwise it
// would add to an older total and overwrite the newer one. A crash can take a total that a read
// has already spread. So the saved id is erased while it is in use, and a node that finds none
// takes a new one.
type counterShard struct {
	id atomic.Pointer[[16]byte]
	// These two are guarded by shardLock.
	saved   []byte // the id that a clean stop left, until it is taken or retired
	version int64  // the timestamp of the saved state
}

func (r *Replica) loadShard(ctx context.Context) error {
	cell, err := r.readState(ctx, shardName)
	r.shard.saved = cell.Value
	r.shard.version = cell.Timestamp
	return err
}

func (r *Replica) shardID(ctx context.Context) (*[16]byte, error) {
	if id := r.shard.id.Load(); id != nil {
		return id, nil
	}
	if err := r.locks.Lock(ctx, shardLock, lockPatience); err != nil {
		return nil, err
	}
	defer r.locks.Unlock(shardLock)
	if id := r.shard.id.Load(); id != nil {
		return id, nil
	}
	id := [16]byte(uuid.New())
	if len(r.shard.saved) > 0 {
		copy(id[:], r.shard.saved)
		if err := r.saveShard(ctx, nil); err != nil {
			return nil, err
		}
	}
	r.shard.id.Store(&id)
	return &id, nil
}

// saveShard durably saves an id, or erases the saved one.
func (r *Replica) saveShard(ctx context.Context, id []byte) error {
	r.shard.version++
	if err := r.WriteSynced(ctx, r.stateMutation(shardName, id, r.shard.version)); err != nil {
		return err
	}
	r.shard.saved = id
	return nil
}

// RetireShard makes the node count under a new id from now on. It must come between losing
// totals and leading increments of their keys again.
func (r *Replica) RetireShard(ctx context.Context) error {
	if err := r.locks.Lock(ctx, shardLock, lockPatience); err != nil {
		return err
	}
	defer r.locks.Unlock(shardLock)
	r.shard.id.Store(nil)
	return r.saveShard(ctx, nil)
}

// releaseShard saves the shard id behind every total that was written under it. If that fails, the next start takes a new one.
func (r *Replica) releaseShard() {
	if id := r.shard.id.Load(); id != nil {
		_ = r.saveShard(context.Background(), id[:])
	}
}

// Increment adds the changes in u's counter cells to this node's shards, and returns the
// update that it logged: the new totals, which may be applied anywhere any number of
// times. Entries other than counter cells pass through.
func (r *Replica) Increment(ctx context.Context, u row.Update) (row.Update, error) {
	id, err := r.shardID(ctx)
	if err != nil {
		return u, err
	}
	lock := (&Subject{Table: u.Table, Key: u.Key}).Hash()
	var position storage.Position
	err = r.locks.with(ctx, lock, func() (err error) {
		u.Entries, err = r.totals(ctx, u, id)
		if err != nil {
			return err
		}
		if r.shard.id.Load() != id {
			return ErrBusy // the id was retired meanwhile, so its totals may be gone
		}
		position, err = r.Apply(ctx, row.Mutation{u})
		return err
	})
	if err != nil {
		return u, err
	}
	return u, r.store.Wait(ctx, position)
}

// totals returns u's entries with each change replaced by the shard's new total.
func (r *Replica) totals(ctx context.Context, u row.Update, id *[16]byte) ([]byte, error) {
	entries := make([]byte, 0, len(u.Entries))
	var e row.Entry
	for rest := u.Entries; len(rest) > 0; {
		rest = e.Decode(rest)
		if e.Kind() == row.RowEntry {
			current, err := r.liveRow(ctx, u, e.Clustering)
			if err != nil {
				return nil, err
			}
			e.Body = addToShards(e.Body, current, id)
		}
		entries = row.AppendEntry(entries, &e)
	}
	return entries, nil
}

// liveRow returns the body of a stored row without the shards that deletions cover, or nil.
func (r *Replica) liveRow(ctx context.Context, u row.Update, clustering []byte) ([]byte, error) {
	q := &row.Query{Table: u.Table, Key: u.Key, Slices: []row.Slice{}}
	if !row.IsHead(clustering) {
		q.Slices = []row.Slice{row.RowSlice(clustering)}
	}
	it, err := r.store.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	it = row.Purge(it, row.PurgeOptions{})
	defer it.Close()
	if it.NextPartition() != nil {
		for e := it.Next(); e != nil; e = it.Next() {
			if string(e.Clustering) == string(clustering) {
				return append([]byte(nil), e.Body...), nil
			}
		}
	}
	return nil, it.Err()
}

func addToShards(changes, current []byte, id *[16]byte) []byte {
	header, cells := row.DecodeBody(changes)
	body := row.NewBody(make([]byte, 0, len(changes)), header)
	for c := (row.Cell{}); cells.Next(&c); {
		if c.Kind == row.Counter {
			shard := ownShard(current, c.Column, id)
			shard.Clock = max(shard.Clock+1, c.Timestamp)
			shard.Total += row.CounterTotal(c.Value)
			c = row.NewCounter(c.Column, row.AppendShard(nil, shard))
		}
		body.Add(&c)
	}
	return body.Body
}

func ownShard(body []byte, column row.ColumnID, id *[16]byte) row.Shard {
	if body == nil {
		return row.Shard{ID: *id}
	}
	_, cells := row.DecodeBody(body)
	for c := (row.Cell{}); cells.Next(&c); {
		if c.Column != column || c.Kind != row.Counter {
			continue
		}
		for shard := range row.Shards(c.Value) {
			if shard.ID == *id {
				return shard
			}
		}
	}
	return row.Shard{ID: *id}
}
