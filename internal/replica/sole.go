package replica

import (
	"cmp"
	"context"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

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
		if _, err := r.commitAndSettle(ctx, s, Proposal{Ballot: round.Proposed, Value: round.Proposal}); err != nil {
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
