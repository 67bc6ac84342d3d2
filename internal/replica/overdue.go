package replica

import (
	"context"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// AdoptRounds stores as pending the open proposals in an update of a rounds table that is copied
// from another replica, where they may have been. It passes over any other update.
func (r *Replica) AdoptRounds(ctx context.Context, u *row.Update) error {
	table := RoundsTable(u.Table)
	if !r.catalog.Load().hasRounds(table) {
		return nil
	}
	if err := u.Validate(false); err != nil {
		return err
	}
	var e row.Entry
	for rest := u.Entries; len(rest) > 0; {
		rest = e.Decode(rest)
		if e.Kind() != row.RowEntry {
			continue
		}
		if copied := DecodeRound(e.Body); copied.Open() {
			subject := SubjectOf(table, u.Key, e.Clustering)
			if err := r.adoptRound(ctx, &subject, &copied); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Replica) adoptRound(ctx context.Context, s *Subject, copied *Round) error {
	return r.locks.with(ctx, s.Hash(), func() error {
		stored, err := r.readRound(Mending(ctx), s)
		if err != nil || stored.Proposed >= copied.Proposed {
			return err
		}
		_, err = r.accept(ctx, s, &stored, Proposal{Ballot: copied.Proposed, Value: copied.Proposal, Pending: true}, slotAccepted)
		return err
	})
}

// An Overdue is a commit that has been pending for too long: its proposer may have died.
type Overdue struct{ commit *pendingCommit }

// Subject returns the subject whose round must be finished.
func (o Overdue) Subject() *Subject { return &o.commit.subject }

// OverdueCommits returns the commits that have been pending for a time. It also forgets old doubts.
func (r *Replica) OverdueCommits(ctx context.Context, age time.Duration) (overdue []Overdue) {
	for _, c := range r.pending.oldDoubts() {
		r.forgetDoubt(ctx, c)
	}
	for _, c := range r.pending.olderThan(age) {
		// After an error it is looked at again.
		_ = r.locks.with(ctx, c.subject.Hash(), func() error {
			pending, err := r.reviewCommit(ctx, c)
			if pending {
				overdue = append(overdue, Overdue{c})
			}
			return err
		})
	}
	return overdue
}

// Finished is told that an overdue commit's round has been finished. Usually that has ended the
// commit, but this replica may have had no part in it, as when its disk is full.
func (r *Replica) Finished(ctx context.Context, o Overdue) error {
	c := o.commit
	return r.locks.with(ctx, c.subject.Hash(), func() error {
		if r.pending.of(&c.subject) == c {
			r.pending.supersede(c)
		}
		return nil
	})
}

// forgetDoubt rewrites the slot if it can, or a restart would bring the doubt back.
func (r *Replica) forgetDoubt(ctx context.Context, c *pendingCommit) {
	_ = r.locks.with(ctx, c.subject.Hash(), func() error {
		if c.state != inDoubt {
			return nil
		}
		rec := newRecord()
		r.addSlot(rec, c, slotAccepted)
		_, err := r.applyRecord(ctx, rec)
		r.pending.remove(c)
		return err
	})
}

// reviewCommit reports whether a commit is still pending. Repair, a move or a dropped table may have ended it unannounced.
func (r *Replica) reviewCommit(ctx context.Context, c *pendingCommit) (pending bool, err error) {
	if r.pending.of(&c.subject) != c {
		return false, nil
	}
	stored, err := r.readRound(Mending(ctx), &c.subject)
	switch {
	case errors.Is(err, storage.ErrNoTable):
		r.pending.remove(c)
	case err != nil:
		return false, err
	case stored.Open():
		return true, nil
	default:
		r.pending.supersede(c)
	}
	return false, nil
}
