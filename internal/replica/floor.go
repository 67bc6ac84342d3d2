package replica

import (
	"context"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/storage"
)

const (
	floorName = "ballot_floor"
	// floorStripes is how finely the ballots of sole decisions are remembered. Keys that
	// share a stripe share a promise, which costs a proposer a retry at worst.
	floorStripes = 1024
	// floorLeaseMicros is how far ahead of its ballots the logged floor runs, so that it is
	// logged once in this time and not with every decision.
	floorLeaseMicros = 10_000
	// promiseLeaseMicros is the like for the promises of chained rounds. It is renewed when half
	// is left, which gives the log time to sync it. After a restart ballots may be so far ahead.
	promiseLeaseMicros = 100_000
)

// A floor is the promises that are made for many keys at once, with no Paxos row to
// hold them: no ballot at or below it is promised or accepted.
//
// Sole decisions raise it, which spares them writing a row. Repair raises it before it
// deletes rows. The logged floor runs ahead of a chained round's promise, which therefore
// needs no fsync of its own. A node that takes over a range adopts the floor of those it copies from.
type floor struct {
	all     atomic.Int64
	stripes [floorStripes]atomic.Int64
	logged  atomic.Int64 // bounds the others, and is what a restart sets all to
	lease   atomic.Pointer[floorLease]
}

// A floorLease is a floor in the log, and the one before it, which is likelier to be synced.
type floorLease struct{ latest, previous loggedFloor }

type loggedFloor struct {
	ballot Ballot
	end    storage.Position
}

func (f *floor) of(lock uint64) Ballot {
	return Ballot(max(f.all.Load(), f.stripes[lock%floorStripes].Load()))
}

func raise[T Ballot | storage.Position](v *atomic.Int64, to T) {
	for old := v.Load(); old < int64(to) && !v.CompareAndSwap(old, int64(to)); old = v.Load() {
	}
}

func (r *Replica) loadFloor(ctx context.Context) error {
	cell, err := r.readState(ctx, floorName)
	r.floor.all.Store(cell.Timestamp)
	r.floor.logged.Store(cell.Timestamp)
	r.floor.lease.Store(new(floorLease))
	return err
}

// logFloor puts a floor of at least ballot in the log, ahead of whatever the caller writes next.
func (r *Replica) logFloor(ctx context.Context, ballot Ballot) error {
	if int64(ballot) <= r.floor.logged.Load() {
		return nil
	}
	ballot += floorLeaseMicros
	if _, err := r.store.Apply(ctx, r.stateMutation(floorName, nil, int64(ballot))); err != nil {
		return err
	}
	raise(&r.floor.logged, ballot)
	return nil
}

// coverByFloor returns how far the log must be synced for a restart to refuse every ballot up to the given one.
func (r *Replica) coverByFloor(ctx context.Context, ballot Ballot) (storage.Position, error) {
	lease := r.floor.lease.Load()
	if ballot+promiseLeaseMicros/2 > lease.latest.ballot {
		ahead := ballot + promiseLeaseMicros
		end, err := r.store.Apply(ctx, r.stateMutation(floorName, nil, int64(ahead)))
		if err != nil {
			return 0, err
		}
		raise(&r.floor.logged, ahead)
		lease = &floorLease{latest: loggedFloor{ahead, end}, previous: lease.latest}
		r.floor.lease.Store(lease) // any lease is true, so a race does no harm
	}
	if ballot <= lease.previous.ballot {
		return lease.previous.end, nil
	}
	return lease.latest.end, nil
}

// RaiseFloor makes the acceptor refuse every ballot up to the given one, for every key,
// durably. It returns a ballot that is no lower than any floor on this node.
func (r *Replica) RaiseFloor(ctx context.Context, ballot Ballot) (highest Ballot, err error) {
	if err := r.logFloor(ctx, ballot); err != nil {
		return 0, err
	}
	raise(&r.floor.all, ballot)
	// An acceptor that read the old floor may not have written yet.
	if err := r.Drain(ctx); err != nil {
		return 0, err
	}
	highest = Ballot(r.floor.all.Load())
	for i := range r.floor.stripes {
		highest = max(highest, Ballot(r.floor.stripes[i].Load()))
	}
	return highest, r.store.Sync(ctx, r.store.Tail())
}
