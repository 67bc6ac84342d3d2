package store

import (
	"cmp"
	"context"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

const (
	expiryInterval = time.Second
	// Expiry scans this node's own replica, which may have missed an item. So one pass in this many asks a quorum.
	consistentExpiryEvery = 20
	// maxExpiryAge is AWS's guard against a TTL attribute that is not a time at all.
	maxExpiryAge = 5 * 365 * 24 * time.Hour
)

// expiry is the state of the goroutine that expires items.
type expiry struct {
	expiryPasses int
}

// startExpiry deletes expired items until ctx ends.
func (s *Store) startExpiry(ctx context.Context) {
	s.upkeep.Go(func() { s.repeat(ctx, "expire items", expiryInterval, nil, s.expire) })
}

func (s *Store) expire(ctx context.Context) (rows int, err error) {
	s.expiryPasses++
	consistent := s.expiryPasses%consistentExpiryEvery == 0
	for _, t := range s.tables(func(t *catalog.Table) bool { return t.TTL != "" }) {
		for _, keys := range s.coordinator.Led(catalog.Keyspace) {
			passed, expiryErr := s.expireRange(ctx, t, keys, consistent)
			rows += passed
			err = cmp.Or(err, unlessDropped(expiryErr))
		}
	}
	return rows, err
}

// expireRange deletes each item on the condition that it is still expired.
func (s *Store) expireRange(ctx context.Context, t *catalog.Table, keys row.KeyRange, consistent bool) (rows int, err error) {
	now := s.now()
	seconds := func(t time.Time) expr.Operand { return expr.Literal(item.Int(int(t.Unix()))) }
	expired := expr.Test(expr.Between, expr.Attribute(t.TTL), seconds(now.Add(-maxExpiryAge)), seconds(now))
	err = s.eachState(ctx, &row.Query{Table: t.ID, Range: keys}, consistent, func(_ place, current state) (bool, error) {
		rows++
		it, err := current.item.Item()
		if err != nil || !expired.Holds(it) {
			return true, err
		}
		if latest := s.Catalog.Table(t.Name); latest == nil || latest.TTL != t.TTL {
			return false, nil
		}
		_, err = s.Write(ctx, &Write{Table: t, Key: it, Condition: expired, Delete: true, expiry: true})
		if fault.Is(err, fault.ConditionFailed) || fault.Is(err, fault.TransactionConflict) {
			err = nil
		}
		return true, err
	})
	return rows, err
}
