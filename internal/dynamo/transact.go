package dynamo

import (
	"cmp"
	"crypto/sha256"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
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
	for _, action := range in.TransactItems {
		w, kind := action.only()
		if w == nil {
			return nil, fault.Invalid("TransactItems can only contain one of Check, Put, Update or Delete")
		}
		if w.constrain(&v, kind); kind == updateKind {
			v.required("updateExpression", w.UpdateExpression != nil)
		}
	}
	if v != nil {
		return nil, v.err()
	}
	writes, returns := make([]*store.Write, len(in.TransactItems)), make([]string, len(in.TransactItems))
	for i, action := range in.TransactItems {
		w, kind := action.only()
		var err error
		if writes[i], err = c.planWrite(w, kind); err != nil {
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
	tx := &store.Transaction{Writes: writes}
	if token != nil {
		canonical := jsontext.Value(c.body.Bytes()).Clone() // SDKs may order a map anew for each attempt
		if err := canonical.Canonicalize(); err != nil {
			return fault.New(fault.Serialization, "%v", err)
		}
		tx.Token, tx.Digest = c.role+"/"+*token, sha256.Sum256(canonical)
	}
	outcomes, err := c.store.Transact(c.ctx, tx)
	if err != nil {
		for i, reason := range exception(err).Reasons {
			withholdItem(reason, returns[i])
		}
		return err
	}
	if outcomes == nil { // a repeat is charged as a read
		for _, w := range writes {
			m.charge(c, capacity.Read(w.Table, nil, w.Put.Size(), true).Transactional(), partitionOf(w.Table, w.Key))
		}
	}
	m.transactional = outcomes != nil
	for i, o := range outcomes {
		err = cmp.Or(err, m.wrote(c, writes[i], o))
	}
	return err
}

func (c *call) admitTransaction(writes []*store.Write) error {
	errs, seen, size := make([]error, len(writes)), distinct{}, 0
	for i, w := range writes {
		if errs[i] = w.Check(); errors.Is(errs[i], catalog.ErrItemTooLarge) {
			return errs[i]
		} else if errs[i] != nil {
			continue
		}
		if !seen.add(w.Table, w.Key) {
			return errRepeatedItem
		}
		if size += w.Key.Size(); size > maxTransactionBytes {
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
	for _, action := range in.TransactItems {
		if v.required("get", action.Get != nil) {
			action.Get.constrain(&v)
		}
	}
	if v != nil {
		return nil, v.err()
	}
	lookups, projections := make([]store.Lookup, len(in.TransactItems)), make([]expr.Projection, len(in.TransactItems))
	for i, action := range in.TransactItems {
		var err error
		if lookups[i], projections[i], err = c.planGet(action.Get); err != nil {
			return nil, err
		}
	}
	found, err := in.snapshot(c, lookups)
	responses := make([]itemResponse, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		responses[i].Item, err = project(found[i], projections[i])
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
		if errs[i] = l.Table.Keys.CheckKey(l.Key); errs[i] != nil {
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
	found, err := c.store.Snapshot(c.ctx, lookups)
	if err != nil {
		return nil, err
	}
	m.transactional = true
	size := 0
	for i, l := range lookups {
		m.charge(c, capacity.Read(l.Table, nil, found[i].Size(), true), partitionOf(l.Table, l.Key))
		m.watchRead(c, l.Table, nil, partitionOf(l.Table, l.Key), found[i].Size(), true)
		if size += found[i].Size(); size > maxTransactionBytes {
			return nil, errTransactionTooLarge
		}
	}
	return found, nil
}
