package store

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica/index"
	"github.com/anillodb/anillo/internal/row"
)

// An expiryQueue is a table's items on this node, in the order in which they expire.
type expiryQueue struct {
	*index.Queue
	id    row.TableID // of the index
	table *catalog.Table
	held  []index.Entry // what the backstop has taken, and will come back to
}

// expiryQueues has a queue for each table with an expiry index.
type expiryQueues []*expiryQueue

// refresh follows the schema.
func (queues *expiryQueues) refresh(s *Store) {
	old := make(map[row.TableID]*expiryQueue, len(*queues))
	for _, q := range *queues {
		old[q.id] = q
	}
	*queues = nil
	for _, t := range s.expiring.Members() {
		id, _ := s.Catalog.ExpiryIndex(t)
		q := old[id]
		delete(old, id)
		if q == nil {
			opened, err := s.coordinator.Indexes().OpenQueue(id)
			if err != nil {
				continue // there is no index, or the replica has yet to hear of it
			}
			q = &expiryQueue{Queue: opened, id: id, table: t}
		}
		*queues = append(*queues, q)
	}
	for _, q := range old {
		q.Close()
	}
}

func (queues *expiryQueues) close() {
	for _, q := range *queues {
		q.Close()
	}
	*queues = nil
}

// expireAll expires items side by side, and returns those on which it could not decide.
func (s *Store) expireAll(ctx context.Context, t *catalog.Table, entries []index.Entry, due expired) (undecided []index.Entry, err error) {
	errs := make([]error, len(entries))
	var writers errgroup.Group
	writers.SetLimit(maxExpiryWrites)
	for i, e := range entries {
		writers.Go(func() error {
			errs[i] = panics.Run(func() error { return s.expire(ctx, t, place{t.ID, e.Key, e.Clustering}, due) })
			return nil
		})
	}
	_ = writers.Wait() // each error is in errs
	for i, e := range entries {
		if errs[i] != nil {
			undecided = append(undecided, e)
			err = cmp.Or(err, expiryTrouble(errs[i]))
		}
	}
	return undecided, err
}

// duty returns what has expired in a table, and the ranges that this node leads. It leads none if its
// clock cannot be trusted, which is why the time is read first.
func (s *Store) duty(t *catalog.Table) (expired, keyRanges) {
	due := expiredAt(s.nowIn(t.Keyspace()))
	return due, s.led()
}

func (s *Store) led() keyRanges { return s.coordinator.Led(catalog.Keyspace) }

type keyRanges []row.KeyRange

func (ranges keyRanges) contains(key row.Key) bool {
	return slices.ContainsFunc(ranges, func(r row.KeyRange) bool { return r.Contains(key) })
}

func (ranges keyRanges) equal(others keyRanges) bool {
	return slices.EqualFunc(ranges, others, func(a, b row.KeyRange) bool {
		return slices.Equal(a.Start, b.Start) && slices.Equal(a.End, b.End)
	})
}
