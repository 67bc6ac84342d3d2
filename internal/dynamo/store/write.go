package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// maxIntentsMet is how many ended transactions one request clears off an item
// before it calls the item contended.
const maxIntentsMet = 4

// A Write changes one item, if its condition holds. With none of Put, Update and
// Delete it only checks the condition.
type Write struct {
	Table     *catalog.Table
	Key       item.Item // may have other attributes too
	Condition *expr.Condition
	Put       item.Item
	Update    *expr.Update
	Delete    bool
	// Admit, if set, may refuse the write once its outcome is known. It may be called more than once.
	Admit func(*catalog.Table, Outcome) error
	// WithholdsItem leaves the item out of the error of a failed condition.
	WithholdsItem bool
	// Memory, if set, counts what the write holds. It may then fail with budget.ErrShort, and has changed nothing.
	Memory *budget.Reservation
}

// Check refuses a write that no state of the item would allow.
func (w *Write) Check() error {
	if w.Put != nil {
		return w.Table.CheckItem(w.Put)
	}
	if err := w.Table.Keys.CheckKey(w.Key); err != nil || w.Update == nil {
		return err
	}
	for _, path := range w.Update.Paths {
		if w.Table.Keys.Has(path[0].Name) {
			return fault.Parameter("Cannot update attribute %s. This attribute is part of the key", path[0].Name)
		}
	}
	return nil
}

// Identity is equal for two keys, or items, that name one item.
func Identity(t *catalog.Table, key item.Item) string {
	p := placeOf(t, nil, key)
	return string(p.table[:]) + string(p.clustering) + string(p.key)
}

// apply works out what the write makes of an item. A failed condition's error
// carries the item that failed it.
func (w *Write) apply(e *edit) (Outcome, error) {
	t, stored := e.table, e.item
	o := Outcome{Old: stored}
	err := w.evaluate(t, &o, &e.claim)
	if err == nil && w.Admit != nil {
		err = w.Admit(t, o)
	}
	if err != nil {
		return Outcome{Old: stored}, err
	}
	return o, nil
}

// How often a write holds an item: while it decides, beside the old and the new one decoded, and
// later in its cell, its proposal and the messages that carry that.
const (
	decidingCopies = 3
	proposalCopies = 8
)

func editBytes(size, decoded int) int { return max(decidingCopies*size+decoded, proposalCopies*size) }

// derives reports whether a change of an item makes index entries or records, and so is decoded whole.
func derives(t *catalog.Table) bool { return len(t.Indexes) > 0 || t.Streaming() }

// decodeOld decodes as much of the old item as the write needs, once claim covers all that will come of it.
func (w *Write) decodeOld(t *catalog.Table, o *Outcome, claim *budget.Claim) (old item.Item, rest item.Rest, err error) {
	part, size := o.Old, len(o.Old)+w.Put.Size()
	if w.Update != nil {
		size += w.Update.Size()
	}
	switch {
	case derives(t):
	case w.Condition == nil && w.Update == nil:
		part = nil
	default:
		part, rest = o.Old.Split(func(name string) bool { return w.Condition.Reads(name) || w.Update != nil && w.Update.Touches(name) })
	}
	if err := claim.Cover(editBytes(size, 2*item.DecodedBytes(part.JSON()))); err != nil {
		return nil, nil, err
	}
	if w.Condition == nil && w.Update == nil {
		return nil, nil, nil
	}
	old, err = part.Item()
	if rest == nil {
		o.decodedOld = old
	}
	return old, rest, err
}

// evaluate fills in the new item of an outcome.
func (w *Write) evaluate(t *catalog.Table, o *Outcome, claim *budget.Claim) error {
	old, rest, err := w.decodeOld(t, o, claim)
	switch {
	case err != nil:
		return err
	case !w.Condition.Holds(old):
		failure := &fault.Error{Type: fault.ConditionFailed, Message: "The conditional request failed"}
		if !w.WithholdsItem {
			failure.Item = o.Old.JSON()
		}
		return failure
	case w.Put != nil:
		o.setNew(w.Put)
		return nil
	case w.Delete:
		return nil
	case w.Update == nil, old == nil && w.Update.OnlyRemoves():
		o.New = o.Old
		return nil
	case old == nil:
		old = w.Key
	}
	updated, err := w.Update.Apply(old)
	if err == nil {
		err = t.CheckItem(updated)
	}
	switch {
	case errors.Is(err, catalog.ErrItemTooLarge):
		return expr.ErrUpdateTooLarge
	case err != nil:
		return err
	case updated.Depth() > item.MaxDepth:
		return expr.ErrUpdateTooDeep
	}
	if rest == nil {
		o.setNew(updated)
		return nil
	}
	o.New = rest.Join(updated, o.Old.Size()-old.Size())
	if o.New.Size() > item.MaxSize {
		return expr.ErrUpdateTooLarge
	}
	return nil
}

// Write applies a write that has passed Check. If its condition fails, the
// outcome still has the old item.
func (s *Store) Write(ctx context.Context, w *Write) (o Outcome, err error) {
	keyspace := w.Table.Keyspace()
	if err := s.controls.BeginWrite(ctx, keyspace); err != nil {
		return o, err
	}
	defer s.controls.EndWrite(keyspace)
	p := placeOf(w.Table, nil, w.Key)
	err = s.editFree(ctx, w.Table, p, untilChosen, w.Memory, func(e *edit) (err error) {
		if o, err = w.apply(e); err != nil {
			return err
		}
		return e.carryOut(&o, false)
	})
	return o, err
}

// An edit is one decision about an item, made with the item's row in hand.
type edit struct {
	store *Store
	table *catalog.Table // as of the decision
	place place
	state
	timestamp int64
	claim     budget.Claim // lasts until the edit has been written

	cells   []row.Cell       // of the item's row, in column order
	local   row.Mutation     // the other rows of the proposal
	effects *effects         // nil if it has none in other partitions
	message *handoff.Message // which carries them
}

// edit runs decide in a compare-and-set, and then delivers what must follow.
func (s *Store) edit(ctx context.Context, t *catalog.Table, p place, until commitWait, memory *budget.Reservation, decide func(*edit) error) error {
	var e edit
	defer e.claim.Release()
	err := s.agree(ctx, p.queryWithin(memory), p.clustering, until, func(current row.Iterator, timestamp int64) (m row.Mutation, err error) {
		e.claim.Release()
		e = edit{store: s, place: p, timestamp: timestamp, claim: memory.Claim()}
		// A node that has missed a new index would leave in it the entry of the item that it replaces.
		if err = s.coordinator.CheckSchema(); err != nil {
			return nil, err
		}
		// A backfill counts on every later decision knowing of its index.
		if e.table, err = s.Catalog.Current(t.ID); err != nil {
			return nil, err
		}
		if e.state, err = readState(current, &e.claim); err != nil {
			return nil, err
		}
		if err = decide(&e); err != nil || len(e.cells) == 0 {
			return nil, err
		}
		return append(row.Mutation{p.update(e.cells...)}, e.local...), nil
	})
	if err == nil && e.message != nil {
		s.send(ctx, e.message, e.effects.deliverySize(e.message), func(ctx context.Context, d *handoff.Delivery) error {
			s.deliverEffects(ctx, d, e.effects)
			return nil
		})
	}
	return err
}

var (
	errHeld     = errors.New("a transaction holds the item")
	errConflict = fault.New(fault.TransactionConflict, "Transaction is ongoing for the item")
)

// editFree is edit for an item that no running transaction may hold.
func (s *Store) editFree(ctx context.Context, t *catalog.Table, p place, until commitWait, memory *budget.Reservation, decide func(*edit) error) error {
	for range maxIntentsMet {
		var met []byte
		err := s.edit(ctx, t, p, until, memory, func(e *edit) error {
			met = e.intent
			if met != nil {
				return errHeld
			}
			return decide(e)
		})
		if !errors.Is(err, errHeld) {
			return err
		}
		if err := s.clear(ctx, t, p, met); err != nil {
			return err
		}
	}
	return errConflict
}

// replace makes next the item, with all that follows from the change, if it is one.
// Expiry means that the service deletes the item, not a user.
func (e *edit) replace(next item.Stored, expiry bool) error {
	return e.carryOut(&Outcome{Old: e.item, New: next}, expiry)
}

// carryOut is replace for a caller that may have decoded the items already.
func (e *edit) carryOut(o *Outcome, expiry bool) (err error) {
	if bytes.Equal(o.Old, o.New) {
		return nil
	}
	e.cells = append(e.cells, e.store.cell(valueColumn, o.New, e.timestamp))
	follows := effects{previous: e.version}
	if len(e.table.Indexes) > 0 {
		if follows.entries, err = e.index(o); err != nil {
			return err
		}
	}
	if e.table.Streaming() {
		follows.stream = e.table.Stream.ID
		if follows.record, err = encodeRecord(e.table, o, e.store.nowIn(e.table.Keyspace()), expiry); err != nil {
			return err
		}
	}
	if len(follows.entries) > 0 || follows.record != nil {
		e.post(follows)
	}
	return nil
}

// index adds the entries of local indexes to the proposal, and returns those of global ones.
func (e *edit) index(o *Outcome) (global []indexEntry, err error) {
	c, err := o.change(e.table)
	if err != nil {
		return nil, err
	}
	for _, x := range e.table.Indexes {
		if !x.Local {
			global = c.appendEntries(global, x)
			continue
		}
		e.local = append(e.local, e.store.indexUpdates(c, x, e.timestamp)...)
	}
	return global, nil
}

func (e *edit) post(follows effects) {
	var payload []byte
	if e.store.Catalog.Speaks(metadata.Level4) {
		payload = follows.encodeCompact()
	} else {
		payload = encodeEffects(e.store.entryUpdates(follows.entries, e.timestamp), follows.stream, follows.record)
	}
	e.effects = &follows
	e.message = e.place.message(e.timestamp, payload)
	e.local = append(e.local, e.message.Post(catalog.OutboxID()))
}
