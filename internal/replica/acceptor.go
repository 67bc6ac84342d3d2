package replica

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/codec"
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

// Prepare promises to accept nothing below ballot, if that is above every earlier promise.
// It returns the round as it was, with the floor counted as a promise.
func (r *Replica) Prepare(ctx context.Context, s *Subject, ballot Ballot) (before Round, promised bool, err error) {
	return r.vote(ctx, s, promiseCell(ballot), func(stored *Round, floor Ballot) bool {
		return ballot > max(stored.Highest(), floor)
	})
}

// Accept accepts a proposal unless a higher ballot has been promised. It returns the
// round as Prepare does.
func (r *Replica) Accept(ctx context.Context, s *Subject, ballot Ballot, proposal []byte) (before Round, accepted bool, err error) {
	return r.vote(ctx, s, acceptedCell(ballot, proposal), func(stored *Round, floor Ballot) bool {
		return ballot >= stored.Highest() && ballot > floor
	})
}

// vote writes a cell of the subject's round, durably, if the stored round allows it.
func (r *Replica) vote(ctx context.Context, s *Subject, cell row.Cell, allows func(*Round, Ballot) bool) (round Round, granted bool, err error) {
	lock := s.Hash()
	var position storage.Position
	err = r.locks.with(ctx, lock, func() (err error) {
		round, err = r.readRound(ctx, s)
		floor := r.floor.of(lock)
		granted = err == nil && allows(&round, floor)
		round.Promised = max(round.Promised, floor)
		if granted {
			position, err = r.store.Apply(ctx, row.Mutation{s.update(row.Header{}, cell)})
		}
		return err
	})
	if granted && err == nil {
		err = r.store.Await(ctx, position)
	}
	return round, granted, err
}

// A Decider looks at the current data and returns what to write, stamped with
// timestamp, or nil to write nothing.
type Decider func(current row.Iterator, timestamp int64) (row.Mutation, error)

// Decide runs every phase of Paxos at once, for a subject that has no other replica. In
// the usual case its only write is the decided mutation: the promise goes to the floor.
// It returns once what it read and wrote is as durable as the sync mode demands.
func (r *Replica) Decide(ctx context.Context, s *Subject, read *row.Query, decide Decider) error {
	lock := s.Hash()
	var position storage.Position
	err := r.locks.with(ctx, lock, func() error {
		err := r.decideLocked(ctx, s, lock, read, decide)
		position = r.store.Tail()
		return err
	})
	if waitErr := r.store.Wait(ctx, position); waitErr != nil {
		return waitErr
	}
	return err
}

func (r *Replica) decideLocked(ctx context.Context, s *Subject, lock uint64, read *row.Query, decide Decider) error {
	round, err := r.readRound(ctx, s)
	if err != nil {
		return err
	}
	if round.Open() {
		// Left from when there were more replicas, or by a proposer on another node.
		m := row.ReadMutation(nil, codec.NewReader(round.Proposal))
		if _, err := r.Apply(ctx, append(r.stillStored(m), s.Settled(round.Proposed))); err != nil {
			return err
		}
	}
	ballot := max(Ballot(r.now().UnixMicro()), round.Highest()+1, r.floor.of(lock)+1)
	current, err := r.Read(ctx, read)
	if err != nil {
		return err
	}
	m, err := decideOn(current, ballot, decide)
	// Even a decision to write nothing must shut out proposals that were prepared before it.
	if err != nil {
		m = nil
	}
	if len(m) == 0 && round.Promised <= round.Proposed {
		return err
	}
	if floorErr := r.logFloor(ctx, ballot); floorErr != nil {
		return floorErr
	}
	raise(&r.floor.stripes[lock%floorStripes], ballot)
	if len(m) > 0 {
		_, err = r.Apply(ctx, m)
	}
	return err
}

// decideOn shows decide the current data, which it then closes.
func decideOn(current row.Iterator, ballot Ballot, decide Decider) (row.Mutation, error) {
	defer current.Close()
	m, err := decide(current, int64(ballot))
	return m, cmp.Or(current.Err(), err)
}

// ReadDecided reads one partition of a table that has no Paxos state, and so no round to finish.
// For any other query ok is false. It returns once what it shows is as durable as the sync mode demands.
func (r *Replica) ReadDecided(ctx context.Context, q *row.Query) (it row.Iterator, ok bool, err error) {
	if q.Key == nil || q.Lookup != nil || !r.store.Empty(RoundsTable(q.Table)) {
		return nil, false, nil
	}
	if it, err = r.Read(ctx, q); err != nil {
		return nil, false, err
	}
	if err := r.store.Wait(ctx, r.store.Tail()); err != nil {
		it.Close()
		return nil, false, err
	}
	return it, true, nil
}

// stillStored removes from m the updates of tables that have been dropped or truncated, and
// the malformed ones that an earlier release may have accepted.
func (r *Replica) stillStored(m row.Mutation) row.Mutation {
	current := r.catalog.Load().schema
	return slices.DeleteFunc(m, func(u row.Update) bool { return current.Stored(u.Table) == nil || u.Validate(false) != nil })
}

// OpenRounds returns up to limit subjects with an open round, among those that q
// selects before the position end, which is zero for no bound.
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
			if round := DecodeRound(e.Body); round.Open() {
				open = append(open, SubjectOf(q.Table, key, e.Clustering))
			}
		}
	}
	return open, it.Err()
}
