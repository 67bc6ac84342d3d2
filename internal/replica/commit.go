package replica

import (
	"bytes"
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A roundChange makes a proposal its subject's latest.
type roundChange struct {
	cell row.Cell
	// pending, if set, is the proposal as a pending commit, and slot the kind of its slot.
	pending *pendingCommit
	slot    slotKind
	// applies, if set, is chosen, and is applied in the same record.
	applies Proposal
}

// changeRound ends the commit that was pending before the change. The caller holds the subject's lock.
func (r *Replica) changeRound(ctx context.Context, s *Subject, change roundChange) (_ storage.Position, err error) {
	rec := r.chosenRecord(change.applies.Value)
	rec.addToRound(s, change.cell)
	earlier := r.pending.of(s)
	abandoned := earlier != nil && earlier.state == accepted && earlier.ballot != change.applies.Ballot
	if abandoned {
		r.addSlot(rec, earlier, slotInDoubt)
	}
	next := change.pending
	if next != nil {
		next.slot, err = r.pending.takeSlot(s.Key)
		if err != nil {
			return 0, err
		}
		r.addSlot(rec, next, change.slot)
	}
	position, err := r.applyRecord(ctx, rec)
	if err != nil {
		if next != nil {
			r.pending.returnSlot(s.Key, next.slot)
		}
		return 0, err
	}
	switch {
	case abandoned:
		r.pending.advance(earlier, inDoubt)
	case earlier != nil:
		r.pending.remove(earlier)
	}
	if next != nil {
		r.pending.add(next)
	}
	return position, nil
}

// accept stores a proposal as accepted. One that was pending under an earlier ballot stays so.
func (r *Replica) accept(ctx context.Context, s *Subject, stored *Round, p Proposal, slot slotKind) (storage.Position, error) {
	change := roundChange{cell: acceptedCell(p.Ballot, p.Value), slot: slot}
	if c := r.pendingOf(s, stored); c != nil && bytes.Equal(stored.Proposal, p.Value) {
		c.ballot = p.Ballot
		rec := newRecord()
		rec.addToRound(s, change.cell)
		r.addSlot(rec, c, slot)
		position, err := r.applyRecord(ctx, rec)
		if err != nil {
			c.ballot = stored.Proposed
		}
		return position, err
	}
	if p.Pending && len(p.Value) > 0 {
		change.pending = newPendingCommit(s, p.Ballot, p.Value, accepted)
	}
	return r.changeRound(ctx, s, change)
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

// ApplyChosen follows a granted Choose, once that is synced. It reports whether the value is now
// as good as durably applied, which it is not if another proposal has come in between.
func (r *Replica) ApplyChosen(ctx context.Context, s *Subject, p Proposal) (done bool) {
	err := r.locks.with(ctx, s.Hash(), func() (err error) {
		c := r.pending.of(s)
		done = c != nil && c.ballot == p.Ballot
		if done {
			_, err = r.applyPending(ctx, c, p.Value)
		}
		return err
	})
	return done && err == nil
}

// Commit applies a chosen proposal. If that makes a quorum it is settled, and otherwise it stays pending.
func (r *Replica) Commit(ctx context.Context, s *Subject, p Proposal, makesQuorum bool) (position storage.Position, err error) {
	err = r.locks.with(ctx, s.Hash(), func() error {
		if makesQuorum {
			position, err = r.commitAndSettle(ctx, s, p)
		} else {
			position, err = r.commitAsPending(ctx, s, p)
		}
		return err
	})
	return position, err
}

func (r *Replica) commitAndSettle(ctx context.Context, s *Subject, p Proposal) (storage.Position, error) {
	if c := r.pending.of(s); c != nil && c.ballot > p.Ballot {
		return r.applySuperseded(ctx, s, p)
	}
	position, err := r.changeRound(ctx, s, roundChange{cell: settledCell(p.Ballot), applies: p})
	if err == nil {
		r.settled.note(s, position)
		r.pending.endDoubt(s, p.Ballot)
	}
	return position, err
}

func (r *Replica) commitAsPending(ctx context.Context, s *Subject, p Proposal) (storage.Position, error) {
	if c := r.pending.of(s); c != nil && c.ballot == p.Ballot {
		return r.applyPending(ctx, c, p.Value)
	}
	stored, err := r.readRound(ctx, s)
	if err != nil && !errors.Is(err, ErrIncomplete) {
		return 0, err
	}
	if err != nil || stored.Proposed > p.Ballot || stored.Proposed == p.Ballot && !stored.Open() {
		return r.applySuperseded(ctx, s, p)
	}
	// What is chosen may be stored as accepted whatever has been promised since.
	change := roundChange{cell: acceptedCell(p.Ballot, p.Value), applies: p}
	change.pending = newPendingCommit(s, p.Ballot, p.Value, applied)
	return r.changeRound(ctx, s, change)
}

// applySuperseded applies a commit that a later message has overtaken, which ends any doubt about it.
func (r *Replica) applySuperseded(ctx context.Context, s *Subject, p Proposal) (storage.Position, error) {
	position, err := r.applyChosen(ctx, p.Value)
	if err == nil {
		r.pending.endDoubt(s, p.Ballot)
	}
	return position, err
}

func (r *Replica) applyPending(ctx context.Context, c *pendingCommit, value []byte) (storage.Position, error) {
	if c.state == applied {
		return r.store.Tail(), nil
	}
	position, err := r.applyChosen(ctx, value)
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
			_, err := r.writeRound(ctx, s, settledCell(ballot))
			return err
		}
		if c.ballot == ballot && c.state == accepted {
			if err := r.applyStored(ctx, c); err != nil {
				return err
			}
		}
		_, err := r.changeRound(ctx, s, roundChange{cell: settledCell(ballot)})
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
