package dynamo

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// AWS's limits on a transaction.
const (
	maxTransactionItems = 100
	maxTransactionBytes = 4 << 20
	maxTokenLength      = 36
)

var (
	errRepeatedItem        = fault.Invalid("Transaction request cannot include multiple operations on one item")
	errTransactionTooLarge = fault.Invalid("Transaction payload size cannot exceed 4MB")
)

// refusals cancels a transaction if any of its actions was refused before it began.
func refusals(errs []error) error {
	if errors.Join(errs...) == nil {
		return nil
	}
	reasons := make([]*fault.Error, len(errs))
	for i, err := range errs {
		reasons[i] = exception(err)
	}
	return store.Cancel(reasons)
}

type transactAction struct{ Put, Update, Delete, ConditionCheck *write }

// actionNames are the members of a transactAction as errors spell them.
var actionNames = [...]string{putKind: "put", updateKind: "update", deleteKind: "delete", checkKind: "conditionCheck"}

// actionPath returns where in its request the members of a transaction's i'th action are.
func actionPath(i int, name string) string {
	return "transactItems." + strconv.Itoa(i+1) + ".member." + name + "."
}

func (a transactAction) constrain(v *constraints, i int) {
	w, kind := a.only()
	if w == nil {
		return
	}
	at := actionPath(i, actionNames[kind])
	v.table(at+"tableName", w.TableName)
	v.required(at+"item", kind != putKind || w.Item.Present())
	v.required(at+"key", kind == putKind || w.Key.Present())
	v.required(at+"updateExpression", kind != updateKind || w.UpdateExpression != nil)
	v.required(at+"conditionExpression", kind != checkKind || w.ConditionExpression != nil)
	v.oneOf(at+"conditionalOperator", w.ConditionalOperator, conditionalOperators...)
	v.failureReport(at, w.ReturnValuesOnConditionCheckFailure)
}

func (a transactAction) parse() (*store.Write, error) {
	w, kind := a.only()
	switch {
	case a == transactAction{}:
		return nil, fault.Invalid("Invalid Request: TransactWriteRequest should contain Delete or Put or Update request")
	case w == nil:
		return nil, fault.Invalid("TransactItems can only contain one of Check, Put, Update or Delete")
	}
	planned, err := w.parse(kind)
	if err != nil {
		return nil, err
	}
	return planned, checkSize(planned)
}

// only returns the action's write, or nil unless it has exactly one.
func (a transactAction) only() (w *write, kind writeKind) {
	for k, candidate := range []*write{putKind: a.Put, updateKind: a.Update, deleteKind: a.Delete, checkKind: a.ConditionCheck} {
		if candidate != nil && w != nil {
			return nil, 0
		} else if candidate != nil {
			w, kind = candidate, writeKind(k)
		}
	}
	return w, kind
}

type idempotent struct{ ClientRequestToken *string }

func (i idempotent) constrain(v *constraints) {
	if token := i.ClientRequestToken; token != nil {
		v.length("clientRequestToken", *token, len(*token), 1, maxTokenLength)
	}
}

func (c *call) transactWriteItems(in *struct {
	TransactItems []transactAction
	idempotent
	meter
}) (any, error) {
	var v constraints
	v.count("transactItems", in.TransactItems != nil, len(in.TransactItems), 1, maxTransactionItems)
	in.idempotent.constrain(&v)
	in.meter.constrain(&v)
	for i := 0; i < len(in.TransactItems) && !v.full(); i++ {
		in.TransactItems[i].constrain(&v, i)
	}
	err := v.err()
	if err != nil {
		return nil, err
	}
	writes, returns := make([]*store.Write, len(in.TransactItems)), make([]string, len(in.TransactItems))
	for i, action := range in.TransactItems {
		if writes[i], err = action.parse(); err != nil {
			return nil, err
		}
	}
	for i, action := range in.TransactItems { // a fault of any action outranks a missing table
		w, kind := action.only()
		if writes[i].Table, err = c.writeTable(w, kind); err != nil {
			return nil, err
		}
		returns[i] = w.ReturnValuesOnConditionCheckFailure
	}
	if err := in.transact(c, writes, returns, in.ClientRequestToken); err != nil {
		return nil, err
	}
	return struct {
		ConsumedCapacity      []*consumedCapacity
		ItemCollectionMetrics map[string][]*collectionMetrics
	}{in.consumed(), in.collections}, nil
}

// transact runs writes as one. Returns says for each what its failed condition shows.
func (m *meter) transact(c *call, writes []*store.Write, returns []string, token *string) error {
	if err := c.admitTransaction(writes); err != nil {
		return err
	}
	if err := c.strikeTransaction(len(writes), func(i int) testcontrol.Access { return c.writeAccess(writes[i]) }); err != nil {
		return err
	}
	footprints := make([]footprint, len(writes))
	for i, w := range writes {
		w.WithholdsItem = returns[i] != returnAllOld
		measureOutcome(w, &footprints[i])
	}
	tx := &store.Transaction{Writes: writes, Memory: &c.memory}
	if token != nil {
		if err := c.memory.Fit(2 * c.body.Len()); err != nil {
			return err
		}
		canonical := jsontext.Value(c.body.Bytes()).Clone() // SDKs may order a map anew for each attempt
		if err := canonical.Canonicalize(); err != nil {
			return fault.New(fault.Serialization, "%v", err)
		}
		tx.Token, tx.Digest = c.role+"/"+*token, sha256.Sum256(canonical)
	}
	repeat, err := c.store.Transact(c.ctx, tx)
	if err != nil {
		return err
	}
	m.transactional = true
	for i, w := range writes {
		if repeat { // it is charged as a read
			m.charge(c, capacity.Read(w.Table, nil, w.Put.Size(), true), partitionOf(w.Table, w.Key))
		} else {
			err = cmp.Or(err, m.account(c, w, footprints[i], c.tracker.Sample()))
		}
	}
	return cmp.Or(err, c.applied())
}

// measureOutcome has a write leave in f the footprint of the last outcome that it was admitted with.
func measureOutcome(w *store.Write, f *footprint) {
	admit := w.Admit
	w.Admit = func(t *catalog.Table, o store.Outcome) (err error) {
		if admit != nil {
			err = admit(t, o)
		}
		if err == nil {
			*f, err = footprintOf(w.Table, o)
		}
		return err
	}
}

// refusesWhole reports whether an action's error is that of the request, rather than a reason to cancel it.
func refusesWhole(err error) bool {
	_, emptyKey := errors.AsType[catalog.EmptyKeyError](err)
	return emptyKey || errors.Is(err, catalog.ErrItemTooLarge)
}

func (c *call) admitTransaction(writes []*store.Write) error {
	errs, seen, size := make([]error, len(writes)), distinct{}, 0
	for i, w := range writes {
		errs[i] = checkWrite(w)
		if refusesWhole(errs[i]) {
			return errs[i]
		}
		if errs[i] != nil {
			continue
		}
		if !seen.add(w.Table, w.Key) {
			return errRepeatedItem
		}
		size += w.Key.Size()
		if w.Update != nil {
			size += w.Update.Size()
		}
		if size > maxTransactionBytes {
			return errTransactionTooLarge
		}
		errs[i] = c.admitWrite(w)
	}
	return refusals(errs)
}

type itemResponse struct{ Item jsontext.Value }

func (c *call) transactGetItems(in *struct {
	TransactItems []struct{ Get *get }
	meter
}) (any, error) {
	var v constraints
	v.count("transactItems", in.TransactItems != nil, len(in.TransactItems), 1, maxTransactionItems)
	in.constrain(&v)
	for i := 0; i < len(in.TransactItems) && !v.full(); i++ {
		at := actionPath(i, "get")
		if g := in.TransactItems[i].Get; v.required(strings.TrimSuffix(at, "."), g != nil) {
			g.constrain(&v, at)
		}
	}
	err := v.err()
	if err != nil {
		return nil, err
	}
	lookups, projections := make([]store.Lookup, len(in.TransactItems)), make([]expr.Projection, len(in.TransactItems))
	for i, action := range in.TransactItems {
		if lookups[i], projections[i], err = action.Get.parse(); err != nil {
			return nil, err
		}
	}
	for i, action := range in.TransactItems {
		if lookups[i].Table, err = c.readTable(*action.Get.TableName, projections[i]); err != nil {
			return nil, err
		}
	}
	found, err := in.snapshot(c, lookups)
	responses := make([]itemResponse, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		responses[i].Item, err = projectSome(found[i], projections[i])
	}
	return struct {
		Responses        []itemResponse
		ConsumedCapacity []*consumedCapacity
	}{responses, in.consumed()}, err
}

// snapshot reads items as one transaction.
func (m *meter) snapshot(c *call, lookups []store.Lookup) ([]item.Stored, error) {
	errs, seen := make([]error, len(lookups)), distinct{}
	for i, l := range lookups {
		errs[i] = l.Table.Keys.CheckKey(l.Key)
		if refusesWhole(errs[i]) {
			return nil, errs[i]
		}
		if errs[i] != nil {
			continue
		}
		if !seen.add(l.Table, l.Key) {
			return nil, errRepeatedItem
		}
		errs[i] = c.throttle.AdmitRead(l.Table, nil, partitionOf(l.Table, l.Key))
	}
	if err := refusals(errs); err != nil {
		return nil, err
	}
	if err := c.strikeTransaction(len(lookups), func(i int) testcontrol.Access { return c.readAccess(lookups[i].Table, nil, true) }); err != nil {
		return nil, err
	}
	found, err := c.store.Snapshot(c.ctx, lookups, &c.memory)
	if err != nil {
		return nil, err
	}
	m.transactional = true
	size := 0
	for i, l := range lookups {
		m.charge(c, capacity.Read(l.Table, nil, found[i].Size(), true), partitionOf(l.Table, l.Key))
		m.watchRead(c, l.Table, nil, partitionOf(l.Table, l.Key), found[i].Size(), true)
		if err := c.fitDecoded(found[i]); err != nil {
			return nil, err
		}
		size += found[i].Size()
		if size > maxTransactionBytes {
			return nil, errTransactionTooLarge
		}
	}
	return found, nil
}
