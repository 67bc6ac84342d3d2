package store

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/replica/index"
)

// Each replica indexes its items by their time of expiry, and reads what is due twice over. The
// leader of a range deletes at once (expiry_lead.go). Every replica comes back a little later for
// what is still there (expiry_backstop.go), which covers an item that the leader never got, a
// deletion that failed, and a leader that died. Whoever deletes decides on the item as it then is,
// so none of them needs to be alone or up to date. Below feature level 4, leaders scan (expiry_scan.go).

const (
	expiryInterval = time.Second
	// maxExpiryAge is AWS's guard against a TTL attribute that is not a time at all.
	maxExpiryAge = 5 * 365 * 24 * time.Hour
	// maxExpiryWrites is how many deletions the leader, and the backstop, of a node have under way.
	maxExpiryWrites = 32
)

// startExpiry deletes expired items until ctx ends.
func (s *Store) startExpiry(ctx context.Context) {
	s.coordinator.Indexes().Register(catalog.ExpiryClass, func(options map[string]string) index.Deriver {
		return expiryTime(options[catalog.ExpiryAttribute])
	})
	lead := expiryLead{store: s}
	backstop := expiryBackstop{store: s}
	scan := expiryScan{store: s}
	s.upkeep.Go(func() { s.repeat(ctx, "expire items", expiryInterval, nil, lead.run) })
	s.upkeep.Go(func() { s.repeat(ctx, "expire items that their leader has left", expiryPatience, nil, backstop.run) })
	s.upkeep.Go(func() { s.repeat(ctx, "scan for expired items", expiryInterval, nil, scan.run) })
	s.upkeep.Go(func() { s.repeat(ctx, "index a table by expiry", expiryInterval, nil, s.addExpiryIndexes) })
}

// expiryTime returns the function that finds the first whole second at which an item has expired.
func expiryTime(attribute string) index.Deriver {
	find := item.NumberFinder(attribute)
	return func(stored []byte) (int64, bool) {
		const maxDigits = 11 // more are surely milliseconds
		whole, _, hasFraction := bytes.Cut(find(stored), []byte("."))
		if len(whole) == 0 || len(whole) > maxDigits || whole[0] == '-' {
			return 0, false
		}
		seconds, err := strconv.ParseInt(string(whole), 10, 64)
		if hasFraction {
			seconds++
		}
		return seconds, err == nil && seconds > 0
	}
}

// expired is the times of expiry, in seconds, at which items are to be deleted. Both ends are included.
type expired struct{ first, last int64 }

func expiredAt(now time.Time) expired { return expired{now.Add(-maxExpiryAge).Unix(), now.Unix()} }

func (x expired) holds(seconds int64, ok bool) bool {
	return ok && x.first <= seconds && seconds <= x.last
}

// expire deletes an item if the table's TTL attribute, as both now are, says that it has expired.
func (s *Store) expire(ctx context.Context, t *catalog.Table, p place, due expired) error {
	keyspace := t.Keyspace()
	if err := s.controls.BeginWrite(ctx, keyspace); err != nil {
		return err
	}
	defer s.controls.EndWrite(keyspace)
	return s.editFree(ctx, t, p, untilChosen, nil, func(e *edit) error {
		due.last = min(due.last, s.nowIn(keyspace).Unix()) // a test may have set the clock back
		if e.table.TTL == "" || !due.holds(expiryTime(e.table.TTL)(e.item)) {
			return nil
		}
		return e.replace(nil, true)
	})
}

// expiryTrouble leaves out the errors of expire that are nobody's fault.
func expiryTrouble(err error) error {
	if fault.Is(err, fault.TransactionConflict) {
		return nil
	}
	return unlessDropped(err)
}

func hasTTL(t *catalog.Table) bool { return t.TTL != "" }
