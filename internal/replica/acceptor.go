package replica

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A roundQuery is the memory of one read of a rounds table.
type roundQuery struct {
	row.Query
	slice  [1]row.Slice
	bounds []byte
}

var roundQueries = sync.Pool{New: func() any { return new(roundQuery) }}

// readRound returns the stored round of a subject, which is zero if there is none.
func (r *Replica) readRound(ctx context.Context, s *Subject) (round Round, err error) {
	if err := r.checkReadable(ctx, s.Table, s.Key, row.KeyRange{}); err != nil {
		return round, err
	}
	if r.store.Empty(RoundsTable(s.Table)) { // as it stays on a sole replica
		return round, nil
	}
	q := roundQueries.Get().(*roundQuery)
	defer roundQueries.Put(q)
	q.Query = row.Query{Table: RoundsTable(s.Table), Key: s.Key, Slices: q.slice[:0]}
	if n := len(s.Item); n > 0 {
		q.bounds = row.AppendBound(row.AppendBound(q.bounds[:0], s.Item, row.Before), s.Item, row.After)
		q.Slices = append(q.Slices, row.Slice{Start: q.bounds[:n], End: q.bounds[n:]})
	}
	err = r.readRow(ctx, &q.Query, s.clustering(), func(body []byte) {
		round = DecodeRound(body)
		round.Proposal = bytes.Clone(round.Proposal)
	})
	return round, err
}

// A Vote is an acceptor's answer.
type Vote struct {
	Granted bool
	// Round is as it was before, with the floor counted as a promise.
	Round
	// Applied means that the round's proposal is chosen, and applied here.
	Applied bool
	// Ballot is the one that Promise has picked.
	Ballot Ballot
	// After is how far the log must be synced before the vote is cast.
	After storage.Position
}

// A Proposal is a value under a ballot.
type Proposal struct {
	Ballot Ballot
	// Value is an encoded mutation, or empty to write nothing.
	Value []byte
	// Pending means that its client may be answered before a quorum has applied it. It belongs to feature level 4.
	Pending bool
}

// vote fills in a vote with the subject's round, and has cast complete it under the subject's lock.
func (r *Replica) vote(ctx context.Context, s *Subject, cast func(v *Vote, floor Ballot) error) (v Vote, err error) {
	lock := s.Hash()
	err = r.locks.with(ctx, lock, func() error {
		v.Round, err = r.readRound(ctx, s)
		if err != nil {
			return err
		}
		floor := r.floor.of(lock)
		v.Promised = max(v.Promised, floor)
		return cast(&v, floor)
	})
	return v, err
}

// Prepare promises to accept nothing below ballot, if that is above every earlier promise.
func (r *Replica) Prepare(ctx context.Context, s *Subject, ballot Ballot) (Vote, error) {
	return r.vote(ctx, s, func(v *Vote, _ Ballot) (err error) {
		v.Granted = ballot > v.Highest()
		if v.Granted {
			v.After, err = r.writeRound(ctx, s, promiseCell(ballot))
		}
		return err
	})
}

// Accept accepts a proposal unless a higher ballot has been promised.
func (r *Replica) Accept(ctx context.Context, s *Subject, p Proposal) (Vote, error) {
	return r.vote(ctx, s, func(v *Vote, floor Ballot) (err error) {
		v.Granted = v.allows(p.Ballot, floor)
		if v.Granted {
			v.After, err = r.accept(ctx, s, &v.Round, p, slotAccepted)
		}
		return err
	})
}

// Choose is Accept at the head of a chained round, after a witness. Once a granted vote is synced
// the value is chosen, provided that admit, which runs under the subject's lock, has passed.
func (r *Replica) Choose(ctx context.Context, s *Subject, p Proposal, admit func() error) (Vote, error) {
	return r.vote(ctx, s, func(v *Vote, floor Ballot) (err error) {
		if err := admit(); err != nil {
			return err
		}
		v.Granted = v.allows(p.Ballot, floor)
		if v.Granted {
			v.After, err = r.accept(ctx, s, &v.Round, p, slotChosen)
		}
		return err
	})
}

func (v *Vote) allows(ballot, floor Ballot) bool { return ballot >= v.Highest() && ballot > floor }

// A Bid asks the head of a chained round to pick a ballot.
type Bid struct {
	// The ballot is no lower than Least, and so many Steps above any earlier one.
	Least Ballot
	Steps int
	// YieldAbove, if set, has the head refuse while it has promised a higher ballot than this and
	// not seen its proposal. A proposer that lacks the turn must not outbid one that has it.
	YieldAbove Ballot
}

// Promise is Prepare at the head of a chained round. It refuses if the latest proposal has yet to be decided.
func (r *Replica) Promise(ctx context.Context, s *Subject, bid Bid) (Vote, error) {
	return r.vote(ctx, s, func(v *Vote, floor Ballot) error {
		c := r.pendingOf(s, &v.Round)
		v.Applied = c != nil && c.state == applied
		undecided := v.Open() && !v.Applied
		if undecided || v.yields(bid.YieldAbove, floor) {
			return nil
		}
		v.Granted = true
		v.Ballot = max(bid.Least, v.Highest()+Ballot(bid.Steps))
		covered, err := r.coverByFloor(ctx, v.Ballot)
		if err != nil {
			return err
		}
		v.After, err = r.writeRound(ctx, s, promiseCell(v.Ballot))
		// A restart keeps the promise by the floor. But the vote also vouches for what is applied here.
		if !v.Applied {
			v.After = max(covered, r.settled.of(s))
		}
		return err
	})
}

func (v *Vote) yields(above, floor Ballot) bool {
	return above != 0 && v.Promised > max(v.Proposed, floor, above)
}

// settledPositions has, for each stripe of subjects, the end in the log of the latest commit
// that was settled on the strength of this replica's own copy. Until that is synced it is on no quorum.
type settledPositions [floorStripes]atomic.Int64

func (p *settledPositions) of(s *Subject) storage.Position {
	return storage.Position(p[s.Hash()%floorStripes].Load())
}

func (p *settledPositions) note(s *Subject, end storage.Position) {
	raise(&p[s.Hash()%floorStripes], end)
}

// A ChainedProposal is one that was decided on a single acceptor's promise, the head's.
type ChainedProposal struct {
	Proposal
	// Earliest is the lowest timestamp in it.
	Earliest Ballot
	// Base is the latest proposal that the head had. Its value is set unless it was settled.
	Base Proposal
	// YieldAbove is as in a Bid.
	YieldAbove Ballot
}

// Witness prepares and accepts a chained proposal in one step, if this acceptor's promise would
// have led to the same decision: it knows of nothing later than the head, and sameData holds.
// The head and it are then a quorum that has applied the base and promised the ballot.
// SameData runs under the subject's lock.
func (r *Replica) Witness(ctx context.Context, s *Subject, p *ChainedProposal, sameData func() (bool, error)) (Vote, error) {
	return r.vote(ctx, s, func(v *Vote, floor Ballot) (err error) {
		if v.Proposed > p.Base.Ballot || v.Highest() >= p.Earliest || v.yields(p.YieldAbove, floor) {
			return nil
		}
		if err := r.catchUp(ctx, s, &v.Round, p.Base); err != nil {
			return err
		}
		v.Granted, err = sameData()
		if !v.Granted || err != nil {
			return err
		}
		v.After, err = r.accept(ctx, s, &v.Round, p.Proposal, slotAccepted)
		return err
	})
}

// catchUp applies the base of a chained proposal, if this replica may lack it and has its value.
func (r *Replica) catchUp(ctx context.Context, s *Subject, stored *Round, base Proposal) (err error) {
	c := r.pendingOf(s, stored)
	switch {
	case c != nil && c.ballot == base.Ballot:
		_, err = r.applyPending(ctx, c, stored.Proposal)
	case len(base.Value) > 0:
		_, err = r.applyChosen(ctx, base.Value)
	}
	return err
}

// OpenRounds returns up to limit subjects with an open round, among those that q
// selects before the position end, which is zero for no bound. It leaves pending commits to AwaitCommits.
func (r *Replica) OpenRounds(ctx context.Context, q *row.Query, end Position, limit int) ([]Subject, error) {
	rounds := &row.Query{Table: RoundsTable(q.Table), Key: q.Key, Range: q.Range, Slices: q.Slices, Reverse: q.Reverse, Resume: q.Resume}
	it, err := r.store.Read(ctx, rounds)
	if err != nil {
		return nil, err
	}
	defer it.Close()
	var open []Subject
	for key := it.NextPartition(); key != nil; key = it.NextPartition() {
		for e := it.Next(); e != nil; e = it.Next() {
			if len(open) == limit || !end.Beyond(PositionOf(key, e), q.Reverse) {
				return open, nil
			}
			if e.Kind() != row.RowEntry {
				continue
			}
			if round := DecodeRound(e.Body); !round.Open() {
				continue
			}
			subject := SubjectOf(q.Table, key, e.Clustering)
			unwatched, err := r.openAndNotPending(ctx, &subject)
			if err != nil {
				return nil, err
			}
			if unwatched {
				open = append(open, subject)
			}
		}
	}
	return open, it.Err()
}

// openAndNotPending reads a round again, since its commit may have been settled during a scan.
func (r *Replica) openAndNotPending(ctx context.Context, s *Subject) (open bool, err error) {
	err = r.locks.with(ctx, s.Hash(), func() error {
		stored, err := r.readRound(ctx, s)
		open = stored.Open() && r.pendingOf(s, &stored) == nil
		return err
	})
	return open, err
}
