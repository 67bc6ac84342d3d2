package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// maxSnapshotReads is how often a transactional read looks for a moment at
// which none of its items changes.
const maxSnapshotReads = 5

var errTooSlow = fault.New(fault.Throttling, "The transaction was rolled back: it could not hold its items within %s", transactionLifetime+commitGrace)

// A Transaction is writes, each to another item, that all take effect or none does.
type Transaction struct {
	Writes []*Write
	// Token, if set, makes a repeat succeed without writing. Digest tells a
	// repeat from another request with that token.
	Token  string
	Digest [32]byte
	// Memory, if set, counts what the writes hold. Those that do not fit side by side run in turn.
	Memory *budget.Reservation
}

// ledgerToken keeps a client's token apart from those of other namespaces, and from those that
// were used before a test rewound this one.
func (tx *Transaction) ledgerToken() []byte {
	t := tx.Writes[0].Table
	if t.Namespace == "" && t.Rewinds == 0 {
		return []byte(tx.Token)
	}
	return fmt.Appendf(nil, "%s/%d/%s", t.Keyspace(), t.Rewinds, tx.Token)
}

// Transact runs a transaction whose writes have passed Check. It keeps no
// outcome, since all together may be large: each write's Admit is shown its own.
func (s *Store) Transact(ctx context.Context, tx *Transaction) (repeat bool, err error) {
	keyspace := tx.Writes[0].Table.Keyspace()
	if err := s.controls.BeginWrite(ctx, keyspace); err != nil {
		return false, err
	}
	defer s.controls.EndWrite(keyspace)
	ctx = context.WithoutCancel(ctx) // a client that hangs up must not leave items held
	a := attempt{token: tx.ledgerToken(), id: uuid.New(), deadline: s.now().Add(transactionLifetime)}
	if tx.Token == "" {
		a.token = a.id[:]
	} else {
		found, err := s.lookUp(ctx, a)
		if err != nil {
			return false, err
		}
		if found.digest != nil {
			return true, tx.checkRepeat(found)
		}
	}
	members, errs := s.hold(ctx, a, tx)
	if refusal := cancellation(errs); refusal != nil {
		if tx.Token != "" {
			refusal = s.unlessRepeat(ctx, tx, a, errs)
		}
		s.rollBack(ctx, a, members)
		return refusal == nil, refusal
	}
	decided, finish, err := s.commit(ctx, a, tx.Digest[:], encodeFinish(a, members))
	if err != nil { // the outcome is unknown: force one
		decided, err = s.abort(ctx, a)
	}
	if err != nil {
		// The cause is not wrapped: "unavailable" or "throttled" would promise that nothing was written.
		return false, fault.New(fault.Internal, "The transaction may or may not have committed: %v", err)
	}
	if decided.verdict == committed {
		s.finish(ctx, a, members, tx.Digest[:], finish)
		return false, nil
	}
	s.rollBack(ctx, a, members)
	if decided.digest != nil {
		return true, tx.checkRepeat(decided)
	}
	if decided.verdict == undecided {
		return false, errTooSlow
	}
	return false, cancellation(slices.Repeat([]error{errConflict}, len(members)))
}

// finish applies a committed transaction to its items now, so that its client reads it.
// The message is the one that the commit posted, if that is known.
func (s *Store) finish(ctx context.Context, a attempt, members []member, digest []byte, m *handoff.Message) {
	if err := s.releaseAll(ctx, a, members, committed); err != nil {
		s.logger.Debug("a transaction is left to the outbox", "error", err)
		return
	}
	if m == nil {
		return
	}
	s.send(ctx, m, len(m.Payload), func(ctx context.Context, d *handoff.Delivery) error {
		s.expireCommit(ctx, d, a, digest)
		return nil
	})
}

// rollBack lets go of the items of an attempt that has not committed. Only its own
// call of Transact could commit it, so that needs no verdict.
func (s *Store) rollBack(ctx context.Context, a attempt, members []member) {
	if err := s.releaseAll(ctx, a, members, aborted); err != nil {
		s.logger.Debug("intents are left to whoever meets them", "error", err)
	}
}

// unlessRepeat returns the error of an attempt that could not hold its items.
// If what stopped it was another attempt with its token, which a client's retry
// may overtake, it must not report the transaction as cancelled.
func (s *Store) unlessRepeat(ctx context.Context, tx *Transaction, a attempt, errs []error) error {
	found, err := s.lookUp(ctx, a)
	if err != nil {
		return err
	}
	if found.digest != nil {
		return tx.checkRepeat(found)
	}
	for _, err := range errs {
		if c, ok := errors.AsType[conflict](err); ok && bytes.Equal(c.token, a.token) {
			return fault.New(fault.TransactionInProgress, "The transaction with the given request token is already in progress")
		}
	}
	return cancellation(errs)
}

func (tx *Transaction) checkRepeat(r status) error {
	if !bytes.Equal(r.digest, tx.Digest[:]) {
		return fault.New(fault.IdempotentMismatch, "Specified idempotent token was used with different request parameters within the idempotency window")
	}
	return nil
}

// hold puts an intent on each item whose condition holds.
func (s *Store) hold(ctx context.Context, a attempt, tx *Transaction) ([]member, []error) {
	members, sizes := make([]member, len(tx.Writes)), make([]int, len(tx.Writes))
	for i, w := range tx.Writes {
		members[i] = member{table: w.Table.Name, place: placeOf(w.Table, nil, w.Key)}
	}
	errs := tx.Memory.All(ctx, s.members.Go, len(members), func(i int) error {
		w := tx.Writes[i]
		err := s.editFree(ctx, w.Table, members[i].place, untilApplied, tx.Memory, func(e *edit) error {
			o, err := w.apply(e)
			sizes[i] = e.claim.Bytes() + 2*(len(o.Old)+len(o.New)) // its release reads both, and copies them
			if err == nil {
				e.cells = append(e.cells, s.cell(intentColumn, intent{attempt: a, next: o.New}.encode(), e.timestamp))
			}
			return err
		})
		if failure, ok := errors.AsType[*fault.Error](err); ok {
			return cmp.Or(tx.Memory.Take(ReplyCopies*len(failure.Item)), err)
		}
		return err
	})
	planWaves(members, sizes, tx.Memory.Spare())
	return members, errs
}

// minWaveBytes is what a wave may always hold, so that small members are released all at once.
const minWaveBytes = 1 << 20

// planWaves keeps the release of the members, which must not fail for want of memory, within what the request has.
func planWaves(members []member, sizes []int, spare int) {
	var wave, size int
	for i := range members {
		if size > 0 && size+sizes[i] > max(spare, minWaveBytes) {
			wave++
			size = 0
		}
		size += sizes[i]
		members[i].wave = wave
	}
}

// cancellation turns the errors of a transaction's actions into its own, or nil if they have none.
func cancellation(errs []error) error {
	if errors.Join(errs...) == nil {
		return nil
	}
	reasons := make([]*fault.Error, len(errs))
	for i, err := range errs {
		reason, ok := errors.AsType[*fault.Error](err)
		if err != nil && (!ok || reason.Type == fault.ResourceNotFound) {
			return err
		}
		reasons[i] = reason
	}
	return Cancel(reasons)
}

// Cancel returns the error of a transaction that is cancelled for these reasons.
func Cancel(reasons []*fault.Error) error {
	codes := make([]string, len(reasons))
	for i, reason := range reasons {
		codes[i] = reason.Code()
	}
	cancelled := fault.New(fault.TransactionCanceled,
		"Transaction cancelled, please refer cancellation reasons for specific reasons [%s]", strings.Join(codes, ", "))
	cancelled.Reasons = reasons
	return cancelled
}

// A Lookup names an item to read.
type Lookup struct {
	Table *catalog.Table
	Key   item.Item
}

// Snapshot returns items as they all stood at one moment. It reads them until
// two passes agree and meet no intent: a transaction that committed before the
// second pass would have left it an intent or a new version on every item.
func (s *Store) Snapshot(ctx context.Context, lookups []Lookup, memory *budget.Reservation) ([]item.Stored, error) {
	items, versions := make([]item.Stored, len(lookups)), slices.Repeat([]int64{-1}, len(lookups))
	claims := slices.Repeat([]budget.Claim{memory.Claim()}, len(lookups))
	var err error
	for range maxSnapshotReads {
		err = cancellation(memory.All(ctx, s.members.Go, len(lookups), func(i int) error {
			p := placeOf(lookups[i].Table, nil, lookups[i].Key)
			current, err := s.stateAt(ctx, p, true, memory)
			if err == nil {
				err = claims[i].Cover(ReplyCopies * len(current.item))
			}
			if err != nil {
				return err
			}
			previous := versions[i]
			items[i], versions[i] = current.item, current.version
			switch {
			case current.intent != nil:
				versions[i] = -1
				return cmp.Or[error](s.clear(ctx, lookups[i].Table, p, current.intent), errConflict)
			case current.version != previous:
				return errConflict
			}
			return nil
		}))
		if !fault.Is(err, fault.TransactionCanceled) {
			break
		}
	}
	return items, err
}
