package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
)

const (
	completionInterval = 2 * time.Second
	// A job rests this many times as long as it ran, up to maxRest, so that scans
	// of large tables take a small share of the node.
	restFactor = 20
	maxRest    = time.Hour
	// No more than this counts for each row that it passed: the rest was spent waiting for a sick peer.
	maxRowTime = 20 * time.Microsecond
	// backfillBatch is how many index entries are written at once.
	backfillBatch = 64
)

// A job returns how many rows it has passed.
type job func(context.Context) (rows int, err error)

// repeat runs a job until ctx ends: after each rest, and whenever it is woken.
func (s *Store) repeat(ctx context.Context, what string, interval time.Duration, wake <-chan struct{}, run job) {
	rest := time.NewTimer(interval)
	defer rest.Stop()
	complaints := rate.Sometimes{Interval: time.Minute}
	for woken := wake; ; {
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-rest.C:
		}
		started, next := time.Now(), interval
		var rows int
		err := panics.Run(func() (err error) {
			rows, err = run(ctx)
			return err
		})
		if err == nil {
			worked := min(time.Since(started), time.Duration(rows)*maxRowTime)
			next = min(max(interval, restFactor*worked), maxRest)
		} else if !panics.Log(s.logger, err) && ctx.Err() == nil {
			complaints.Do(func() { s.logger.Warn("could not "+what+"; will retry", "error", err) })
		}
		// A backfill that fails has woken itself with its fence, and another at once would starve requests.
		woken = wake
		if err != nil {
			woken = nil
		}
		rest.Reset(next)
	}
}

func isBackfilling(t *catalog.Table) bool {
	return slices.ContainsFunc(t.Indexes, func(x *catalog.Index) bool { return x.Backfilling })
}

func isDisabled(s *catalog.Stream) bool { return !s.Disabled.IsZero() }

// completeChanges does what new indexes and disabled streams still need, on one node of the cluster.
func (s *Store) completeChanges(ctx context.Context) (_ int, err error) {
	if led := s.led(); len(led) == 0 || !led[0].Contains(row.TokenKey(math.MinInt64+1)) {
		return 0, nil
	}
	for _, t := range s.backfilling.Members() {
		for _, x := range t.Indexes {
			if x.Backfilling {
				err = cmp.Or(err, unlessDropped(s.backfill(ctx, t, x)))
			}
		}
	}
	return 0, cmp.Or(err, s.endStreams(ctx))
}

// backfill indexes the items that are older than an index. Entries carry their
// item's version, so they lose to those of any write that runs alongside.
func (s *Store) backfill(ctx context.Context, t *catalog.Table, x *catalog.Index) error {
	if err := s.coordinator.FinishProposals(ctx, t.ID); err != nil {
		return err
	}
	var batch []row.Update
	flush := func() error {
		defer func() { batch = batch[:0] }()
		return s.coordinator.Handoff().Write(ctx, batch)
	}
	err := s.eachState(ctx, &row.Query{Table: t.ID}, true, func(_ place, current state) (bool, error) {
		c, err := NewChange(t, Outcome{New: current.item})
		if err != nil {
			return false, err
		}
		batch = append(batch, s.indexUpdates(c, x, current.version)...)
		if len(batch) >= backfillBatch || row.Mutation(batch).Size() >= handoff.MaxBatchBytes {
			err = flush()
		}
		return true, err
	})
	if err = cmp.Or(err, flush()); err != nil {
		return err
	}
	_, err = s.Catalog.In(t.Namespace).Change(ctx, t.Name, func(latest *catalog.Table) (*catalog.Table, error) {
		if latest == nil || latest.Index(x.Name) == nil || latest.Index(x.Name).ID != x.ID {
			return nil, catalog.ErrNoTable
		}
		latest.Index(x.Name).Backfilling = false
		return latest, nil
	})
	return err
}

// endStreams closes each disabled stream once no record can be on its way to
// it, and drops it once its records have expired.
func (s *Store) endStreams(ctx context.Context) (err error) {
	for _, stream := range s.disabled.Members() {
		switch {
		case s.Catalog.In(stream.Namespace).Now().Sub(stream.Disabled) > catalog.StreamRetention:
			err = cmp.Or(err, s.Catalog.DropStream(ctx, stream))
		case !stream.Closed:
			err = cmp.Or(err, s.closeStream(ctx, stream))
		}
	}
	return err
}

func (s *Store) closeStream(ctx context.Context, stream *catalog.Stream) error {
	if t := s.Catalog.In(stream.Namespace).Table(stream.Table); t != nil {
		if err := s.coordinator.FinishProposals(ctx, t.ID); unlessDropped(err) != nil {
			return err
		}
	}
	// A transaction that is finished from now on finds the stream disabled, so its message does not count.
	hasRecord := func(m *handoff.Message) bool {
		e, err := decodeEffects(m.Payload)
		return err == nil && e.stream == stream.ID
	}
	if err := s.outbox.Flush(ctx, hasRecord); err != nil {
		return err
	}
	return s.Catalog.CloseStream(ctx, stream)
}
