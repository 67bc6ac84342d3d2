package replica

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// storeProposal makes a proposal the subject's latest in place of the stored one, and logs it in
// one record with some other updates. If next is set, the proposal is that pending commit.
// The caller holds the subject's lock.
func (r *Replica) storeProposal(ctx context.Context, s *Subject, cell row.Cell, next *pendingCommit, with row.Mutation) (_ storage.Position, err error) {
	m := make(row.Mutation, 0, len(with)+3)
	m = append(m, with...)
	m = append(m, s.update(row.Header{}, cell))
	earlier := r.pending.of(s)
	if earlier != nil && earlier.state == accepted {
		m = append(m, r.slotUpdate(earlier, true))
	}
	if next != nil {
		if next.slot, err = r.pending.takeSlot(); err != nil {
			return 0, err
		}
		m = append(m, r.slotUpdate(next, false))
	}
	position, err := r.Apply(ctx, m)
	if err != nil {
		if next != nil {
			r.pending.returnSlot(next.slot)
		}
		return 0, err
	}
	switch {
	case earlier == nil:
	case earlier.state == accepted:
		r.pending.advance(earlier, inDoubt)
	default:
		r.pending.remove(earlier)
	}
	if next != nil {
		r.pending.add(next)
	}
	return position, nil
}

// accept stores a proposal as accepted. One that was pending under an earlier ballot stays so.
func (r *Replica) accept(ctx context.Context, s *Subject, stored *Round, p Proposal) (storage.Position, error) {
	cell := acceptedCell(p.Ballot, p.Value)
	if c := r.pendingOf(s, stored); c != nil && bytes.Equal(stored.Proposal, p.Value) {
		position, err := r.Apply(ctx, row.Mutation{s.update(row.Header{}, cell)})
		if err == nil {
			c.ballot = p.Ballot
		}
		return position, err
	}
	var next *pendingCommit
	if p.Pending && len(p.Value) > 0 {
		next = newPendingCommit(s, p.Ballot, decodeProposal(p.Value), accepted)
	}
	return r.storeProposal(ctx, s, cell, next, nil)
}

// pendingOf returns the pending commit of a subject's stored round, or nil.
func (r *Replica) pendingOf(s *Subject, stored *Round) *pendingCommit {
	if !stored.Open() {
		return nil
	}
	if c := r.pending.of(s); c != nil && c.ballot == stored.Proposed {
		return c
	}
	return nil
}

// Commit applies a chosen proposal, which stays pending until it is settled.
func (r *Replica) Commit(ctx context.Context, s *Subject, ballot Ballot, value []byte) (position storage.Position, err error) {
	err = r.locks.with(ctx, s.Hash(), func() error {
		position, err = r.commitLocked(ctx, s, ballot, value)
		return err
	})
	return position, err
}

func (r *Replica) commitLocked(ctx context.Context, s *Subject, ballot Ballot, value []byte) (storage.Position, error) {
	if c := r.pending.of(s); c != nil && c.ballot == ballot {
		return r.applyPending(ctx, c, value)
	}
	stored, err := r.readRound(ctx, s)
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return 0, err
	}
	m := r.stillStored(decodeProposal(value))
	if err != nil || stored.Proposed > ballot || stored.Proposed == ballot && !stored.Open() {
		return r.applySuperseded(ctx, s, ballot, m)
	}
	// What is chosen may be stored as accepted whatever has been promised since.
	return r.storeProposal(ctx, s, acceptedCell(ballot, value), newPendingCommit(s, ballot, m, applied), m)
}

// applySuperseded applies a commit that a later message has overtaken, which ends any doubt about it.
func (r *Replica) applySuperseded(ctx context.Context, s *Subject, ballot Ballot, m row.Mutation) (storage.Position, error) {
	position, err := r.ApplyShared(ctx, m)
	if err == nil {
		r.pending.dispel(func(c *pendingCommit) bool { return c.ballot == ballot && c.subject.Equal(s) })
	}
	return position, err
}

func (r *Replica) applyPending(ctx context.Context, c *pendingCommit, value []byte) (storage.Position, error) {
	if c.state == applied {
		return r.store.Tail(), nil
	}
	position, err := r.ApplyShared(ctx, r.stillStored(decodeProposal(value)))
	if err == nil {
		r.pending.advance(c, applied)
	}
	return position, err
}

// Settle records that a quorum has applied the proposal of a ballot.
func (r *Replica) Settle(ctx context.Context, s *Subject, ballot Ballot) error {
	return r.locks.with(ctx, s.Hash(), func() error {
		c := r.pending.of(s)
		if c == nil || c.ballot > ballot {
			_, err := r.Apply(ctx, row.Mutation{s.Settled(ballot)})
			return err
		}
		if c.ballot == ballot && c.state == accepted {
			if err := r.applyStored(ctx, c); err != nil {
				return err
			}
		}
		_, err := r.storeProposal(ctx, s, settledCell(ballot), nil, nil)
		return err
	})
}

// applyStored applies a pending commit that is known to be chosen, and whose commit message was lost.
func (r *Replica) applyStored(ctx context.Context, c *pendingCommit) error {
	stored, err := r.readRound(ctx, &c.subject)
	if err == nil && stored.Proposed == c.ballot && stored.Open() {
		_, err = r.applyPending(ctx, c, stored.Proposal)
	}
	return err
}

// AdoptRounds stores as pending the open proposals in an update of a rounds table that is copied
// from another replica, where they may have been. It passes over any other update.
func (r *Replica) AdoptRounds(ctx context.Context, u *row.Update) error {
	table := RoundsTable(u.Table)
	if r.catalog.Load().rounds[table] == nil {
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
		_, err = r.accept(ctx, s, &stored, Proposal{Ballot: copied.Proposed, Value: copied.Proposal, Pending: true})
		return err
	})
}

// OverdueCommits returns the subjects whose commit has been pending for a time. Their rounds must
// be finished: the proposer may have died.
func (r *Replica) OverdueCommits(ctx context.Context, age time.Duration) (overdue []Subject) {
	r.pending.dispel(func(c *pendingCommit) bool { return time.Since(c.since) >= doubtLifetime })
	for _, c := range r.pending.olderThan(age) {
		// After an error it is looked at again.
		_ = r.locks.with(ctx, c.subject.Hash(), func() error {
			open, err := r.reviewCommit(ctx, c)
			if open {
				overdue = append(overdue, c.subject)
			}
			return err
		})
	}
	return overdue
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
	case c.state == applied:
		r.pending.remove(c)
	default:
		r.pending.advance(c, inDoubt)
	}
	return false, nil
}

// stillStored removes from m the updates of tables that have been dropped or truncated, and
// the malformed ones that an earlier release may have accepted.
func (r *Replica) stillStored(m row.Mutation) row.Mutation {
	current := r.catalog.Load().schema
	return slices.DeleteFunc(m, func(u row.Update) bool { return current.Stored(u.Table) == nil || u.Validate(false) != nil })
}
