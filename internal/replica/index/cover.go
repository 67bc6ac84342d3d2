package index

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

// coverBackoff spaces the attempts at postings that a busy store turns away.
var coverBackoff = wait.Backoff{Attempts: 30, Delay: 100 * time.Millisecond, MaxDelay: time.Second}

// Cover posts the rows in some ranges of a table, which have come to the store as files and not through Apply.
func (s *Set) Cover(ctx context.Context, table row.TableID, ranges []row.KeyRange) error {
	covered := map[*state]bool{}
	for {
		// An index that appears meanwhile builds itself, but one that wakes may take itself for built.
		x := s.uncovered(table, covered)
		if x == nil {
			return nil
		}
		if err := s.cover(ctx, x, ranges); err != nil && !errors.Is(err, storage.ErrNoTable) {
			return err
		}
		covered[x.state] = true
	}
}

func (s *Set) uncovered(table row.TableID, covered map[*state]bool) *index {
	for _, x := range s.catalog.Load().of(table) {
		if !covered[x.state] {
			return x
		}
	}
	return nil
}

func (s *Set) cover(ctx context.Context, x *index, ranges []row.KeyRange) error {
	if x.dormant() {
		return s.markUnbuilt(ctx, x)
	}
	for _, keys := range ranges {
		b := builder{set: s, index: x, key: bytes.Clone(keys.Start), end: keys.End}
		for done := false; !done; {
			var err error
			done, err = b.stepPatiently(ctx)
			if err != nil {
				return err
			}
		}
		// They all count as live, so that a range that arrives does not start sweep after sweep.
		x.sweepAt.Add(2 * b.postings)
	}
	return nil
}

// stepPatiently repeats a step that the store has refused.
func (b *builder) stepPatiently(ctx context.Context) (done bool, err error) {
	key, clustering := bytes.Clone(b.key), bytes.Clone(b.clustering)
	attempt := func() (err error) {
		b.key = append(b.key[:0], key...)
		b.clustering = append(b.clustering[:0], clustering...)
		done, err = b.step(ctx)
		return errors.Join(err, ctx.Err())
	}
	err = coverBackoff.Retry(ctx, attempt, func(err error) bool { return errors.Is(err, storage.ErrOverloaded) })
	return done, err
}

// Indexed reports whether a table has an index.
func (s *Set) Indexed(table row.TableID) bool { return len(s.catalog.Load().of(table)) > 0 }
