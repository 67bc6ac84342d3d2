package replica

import (
	"cmp"
	"context"
	"math"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxSweptPageBytes is how much is read for one page of a repair, however little of that is wanted.
const maxSweptPageBytes = 2 * MaxPageBytes

// A sweep is the canonical form of the writes to a range from some timestamp on. Replicas that
// mean the same yield the same bytes, whichever of their files each could pass over.
type sweep struct {
	row.Iterator
	source  *storage.Sweep
	replica *Replica
}

func (r *Replica) sweep(ctx context.Context, request *PageRequest, since, limit int64) (*sweep, error) {
	q := &request.Query
	if err := r.checkReadable(ctx, q.Table, nil, q.Range); err != nil {
		return nil, err
	}
	source, err := r.store.Sweep(q, since, limit)
	if err != nil {
		return nil, err
	}
	options := r.canonicalOptions(request)
	options.Floor = row.Below(since)
	return &sweep{Iterator: row.Purge(source, options), source: source, replica: r}, nil
}

func (s *sweep) Close() {
	s.replica.sweptBytes.Add(s.source.BytesRead())
	s.Iterator.Close()
}

// SweptBytes returns how much this replica has read to compare it with others, since it was opened.
func (r *Replica) SweptBytes() int64 { return r.sweptBytes.Load() }

// AppendPageSince is [Replica.AppendPage] for repair: the query is of a range, forwards, and the
// page has only the writes from a timestamp on. It also returns how many bytes were read.
func (r *Replica) AppendPageSince(ctx context.Context, dst []byte, request *PageRequest, since int64) (page []byte, read int64, err error) {
	it, err := r.sweep(ctx, request, since, maxSweptPageBytes)
	if err != nil {
		return dst, 0, err
	}
	defer it.Close()
	page, next, err := appendPartitions(ctx, dst, request, it)
	if next.End() {
		next.Key = it.source.Rest()
	}
	return appendPageEnd(page, next), it.source.BytesRead(), cmp.Or(err, it.Err())
}

// Changes bounds the timestamps of what a repair must compare of a table, as one replica sees it.
type Changes struct {
	// Oldest is at or below that of every write which has come since the last repair.
	Oldest int64
	// Newest is at or above all that are in the range, unless that is Empty.
	Newest int64
	Empty  bool
}

// Merge returns the bounds that hold for two replicas.
func (c Changes) Merge(other Changes) Changes {
	return Changes{Oldest: min(c.Oldest, other.Oldest), Newest: max(c.Newest, other.Newest), Empty: c.Empty && other.Empty}
}

// ChangesSince says what has changed in a span of a table since a repair that covered it began.
// If the replica has no checkpoint of that repair, everything may have.
func (r *Replica) ChangesSince(ctx context.Context, table row.TableID, span Span, repair RepairID) Changes {
	keys := span.Keys()
	if r.checkReadable(ctx, table, nil, keys) != nil {
		return Changes{Oldest: math.MinInt64, Newest: math.MaxInt64}
	}
	newest, found := r.store.Newest(table, keys)
	changes := Changes{Oldest: math.MinInt64, Newest: newest, Empty: !found}
	if at, ok := r.checkpoints.find(repair); ok {
		changes.Oldest = r.store.OldestSince(table, at)
	}
	return changes
}
