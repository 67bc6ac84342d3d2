package store

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// An intent holds an item for an attempt, and says what the item becomes if that commits.
type intent struct {
	attempt
	next item.Stored
}

func (i intent) encode() []byte { return append(i.attempt.append(nil), i.next...) }

func decodeIntent(b []byte) (intent, error) {
	r := codec.NewReader(b)
	return intent{attempt: readAttempt(r), next: r.Rest()}, r.Err()
}

// resolve returns an encoded intent and the ledger's verdict on it.
func (s *Store) resolve(ctx context.Context, encoded []byte) (intent, verdict, error) {
	i, err := decodeIntent(encoded)
	if err != nil {
		return i, undecided, err
	}
	v, err := s.verdictOf(ctx, i.attempt)
	return i, v, err
}

// committedItem returns the last committed version of a held item, without waiting.
func (s *Store) committedItem(ctx context.Context, t *catalog.Table, p place, held state) (item.Stored, error) {
	i, v, err := s.resolve(ctx, held.intent)
	switch {
	case err != nil:
		return nil, err
	case v == committed:
		return i.next, nil
	case v == aborted:
		err = s.release(ctx, t, p, i.attempt, aborted, nil)
	}
	return held.item, err
}

// A conflict is errConflict, with the token of the transaction that is in the way.
type conflict struct{ token []byte }

func (conflict) Error() string { return errConflict.Error() }
func (conflict) Unwrap() error { return errConflict }

// clear takes an intent off an item if its transaction has ended, and reports a conflict if not.
func (s *Store) clear(ctx context.Context, t *catalog.Table, p place, encoded []byte) error {
	i, v, err := s.resolve(ctx, encoded)
	switch {
	case err != nil:
		return err
	case v == undecided:
		return conflict{i.token}
	}
	return s.release(ctx, t, p, i.attempt, v, nil)
}

// release carries out a verdict on an item, if the attempt still holds it.
func (s *Store) release(ctx context.Context, t *catalog.Table, p place, a attempt, v verdict, memory *budget.Reservation) error {
	until := untilChosen
	if v == committed {
		// The verdict may expire afterwards, so no backup must find the intent without the item.
		until = untilApplied
		s.gate.Enter()
		defer s.gate.Exit()
	}
	return s.edit(ctx, t, p, until, memory, func(e *edit) error {
		if e.intent == nil {
			return nil
		}
		i, err := decodeIntent(e.intent)
		if err != nil || i.id != a.id {
			return err
		}
		if v == committed {
			if err := e.claim.Cover(replaceBytes(e, i.next)); err != nil {
				return err
			}
			err = e.replace(i.next, false)
		}
		e.cells = append(e.cells, s.cell(intentColumn, nil, e.timestamp))
		return err
	})
}

// replaceBytes is what an edit holds that makes next the item.
func replaceBytes(e *edit, next item.Stored) int {
	var decoded int
	if derives(e.table) {
		decoded = item.DecodedBytes(e.item.JSON()) + item.DecodedBytes(next.JSON())
	}
	return editBytes(len(next), decoded)
}

// A member is an item of a transaction.
type member struct {
	table string // nodes below feature level 7 need the name; others find the table by its id
	place place
	// wave numbers the runs of members that are released side by side, so that they fit in memory.
	wave int
}

// finishPatience is how long the outbox's finish of a transaction waits for memory, before it is tried again later.
const finishPatience = 2 * time.Second

func encodeFinish(a attempt, members []member) []byte {
	b := binary.AppendUvarint(a.append([]byte{finishMessage}), uint64(len(members)))
	for _, m := range members {
		b = append(codec.AppendString(b, m.table), m.place.table[:]...)
		b = codec.AppendBytes(codec.AppendBytes(b, m.place.key), m.place.clustering)
	}
	return b
}

// deliverFinish is Store.finish for a transaction whose coordinator has not got that far.
func (s *Store) deliverFinish(ctx context.Context, d *handoff.Delivery) error {
	r := codec.NewReader(d.Payload[1:])
	a := readAttempt(r)
	members := make([]member, r.Count())
	for i := range members {
		members[i] = member{table: r.String(), place: place{table: r.ID(), key: row.Key(r.Bytes()), clustering: r.Bytes()}}
	}
	if r.Err() != nil {
		return r.Err()
	}
	var memory budget.Reservation
	memory.Begin(&s.Budget().Clients, finishPatience)
	defer memory.End()
	if s.mayBeFinishing(ctx, a, members, &memory) {
		return errFinishing
	}
	if err := s.releaseWave(ctx, a, members, committed, &memory); err != nil {
		return err
	}
	found, err := s.lookUp(ctx, a)
	if err == nil && found.verdict == committed {
		s.expireCommit(ctx, d, a, found.digest)
	}
	return err
}

// A transaction whose items come to largeFinishBytes is left to its own request until largeFinishTime after its deadline.
const (
	largeFinishBytes = 16 << 20
	largeFinishTime  = 30 * time.Second
)

var errFinishing = errors.New("a large transaction may still be finishing")

// mayBeFinishing reports whether an attempt is so large that its own request may still be at work, which
// others would only repeat and slow down. It judges by the first item.
func (s *Store) mayBeFinishing(ctx context.Context, a attempt, members []member, memory *budget.Reservation) bool {
	if len(members) == 0 || s.now().Sub(a.deadline).Abs() > largeFinishTime {
		return false
	}
	var first state
	err := memory.Retry(ctx, func() (err error) {
		first, err = s.stateAt(ctx, members[0].place, false, memory)
		return err
	})
	return err == nil && max(len(first.item), len(first.intent))*len(members) >= largeFinishBytes
}

// releaseAll is for the attempt's own request, and never waits for memory.
func (s *Store) releaseAll(ctx context.Context, a attempt, members []member, v verdict) (err error) {
	for len(members) > 0 {
		n := 1
		for n < len(members) && members[n].wave == members[0].wave {
			n++
		}
		err = errors.Join(err, s.releaseWave(ctx, a, members[:n], v, nil))
		members = members[n:]
	}
	return err
}

func (s *Store) releaseWave(ctx context.Context, a attempt, members []member, v verdict, memory *budget.Reservation) error {
	return errors.Join(memory.All(ctx, s.members.Go, len(members), func(i int) error {
		t, err := s.Catalog.Current(members[i].place.table)
		if err == nil {
			err = s.release(ctx, t, members[i].place, a, v, memory)
		}
		return unlessDropped(err)
	})...)
}
