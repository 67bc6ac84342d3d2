package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
)

// A scan reads this node's own replica, which may have missed an item. So one pass in this many asks a quorum.
const consistentExpiryEvery = 20

// expiryScan expires items below feature level 4, where no table has an expiry index.
type expiryScan struct {
	store  *Store
	passes int
}

func (x *expiryScan) run(ctx context.Context) (rows int, err error) {
	s := x.store
	if s.Catalog.Speaks(metadata.Level4) {
		return 0, nil
	}
	x.passes++
	for _, t := range s.expiring.Members() {
		due, led := s.duty(t)
		for _, keys := range led {
			passed, scanErr := x.scan(ctx, t, keys, due)
			rows += passed
			err = cmp.Or(err, unlessDropped(scanErr))
		}
	}
	return rows, err
}

func (x *expiryScan) scan(ctx context.Context, t *catalog.Table, keys row.KeyRange, due expired) (rows int, err error) {
	timeOf := expiryTime(t.TTL)
	consistent := x.passes%consistentExpiryEvery == 0
	err = x.store.eachState(ctx, &row.Query{Table: t.ID, Range: keys}, consistent, func(p place, current state) (bool, error) {
		rows++
		if !due.holds(timeOf(current.item)) {
			return true, nil
		}
		// A write may keep its keys after it has returned.
		p.key, p.clustering = slices.Clone(p.key), slices.Clone(p.clustering)
		return true, expiryTrouble(x.store.expire(ctx, t, p, due))
	})
	return rows, err
}

// addExpiryIndexes indexes the tables that an upgrade or a restore has left without. It is a job
// of its own, because the last scan of a large table is followed by a rest of minutes.
func (s *Store) addExpiryIndexes(ctx context.Context) (_ int, err error) {
	if !s.Catalog.Speaks(metadata.Level4) {
		return 0, nil
	}
	for _, t := range s.expiring.Members() {
		if _, indexed := s.Catalog.ExpiryIndex(t); !indexed && !t.Restoring() {
			err = cmp.Or(err, unlessDropped(s.addExpiryIndex(ctx, t)))
		}
	}
	return 0, err
}

// addExpiryIndex stores a table's definition again, which gives it the index.
func (s *Store) addExpiryIndex(ctx context.Context, t *catalog.Table) error {
	_, err := s.Catalog.In(t.Namespace).Change(ctx, t.Name, func(latest *catalog.Table) (*catalog.Table, error) {
		if latest == nil {
			return nil, catalog.ErrNoTable
		}
		return latest, nil
	})
	return err
}
