package repo

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrNotLocked means that a store does not confirm a lock.
var ErrNotLocked = errors.New("not locked")

// confirmLocks asks the store about objects, and returns when the first of them comes unlocked.
func (r *Repository) confirmLocks(ctx context.Context, names ...string) (first time.Time, err error) {
	bucket, ok := r.bucket.(Versioned)
	if !ok {
		return first, fmt.Errorf("%w: %s has no Object Lock", ErrNotLocked, r)
	}
	now := r.now()
	ask := func(ctx context.Context, name string) (time.Time, error) {
		until, err := bucket.LockedUntil(ctx, name)
		if err != nil {
			return until, fmt.Errorf("%w, as far as is known: ask %s for the lock of %s: %w", ErrNotLocked, r, name, err)
		}
		return until, nil
	}
	progress := r.newMeter("Asking for locks", 0)
	err = inOrder(ctx, names, ask, func(name string, until time.Time) error {
		progress.add(0)
		if !until.After(now) {
			return fmt.Errorf("%w: %s has no lock on %s", ErrNotLocked, r, name)
		}
		if first.IsZero() || until.Before(first) {
			first = until
		}
		return nil
	})
	return first, err
}

// confirmRetention checks that the store has not ignored the lock of an object that was just written.
func (r *Repository) confirmRetention(ctx context.Context, name string) error {
	if r.options.Retention == 0 {
		return nil
	}
	_, err := r.confirmLocks(ctx, name)
	return err
}

// immutableUntil asks for the locks of all that a restore of a backup reads: the key, the chain and the log since.
func (r *Repository) immutableUntil(ctx context.Context, all Backups, b *Backup) (time.Time, error) {
	names := []string{r.key.name}
	for _, id := range b.Chain() {
		link := all.Find(id)
		names = append(names, summaryName(id))
		for n := range link.Objects {
			names = append(names, link.objectName(n))
		}
	}
	logs, err := r.Logs(ctx, b.Source, b.Time)
	if err != nil {
		return time.Time{}, err
	}
	for _, l := range logs {
		names = append(names, l.object())
	}
	return r.confirmLocks(ctx, names...)
}
