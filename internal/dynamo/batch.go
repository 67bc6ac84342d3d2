package dynamo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// AWS's limits on a batch.
const (
	maxBatchWrites     = 25
	maxBatchReads      = 100
	maxBatchReplyBytes = 16 << 20
)

var errDuplicateKeys = fault.Invalid("Provided list of item keys contains duplicates")

// distinct is a set of items.
type distinct map[string]bool

// add reports whether the item is new to the set.
func (d distinct) add(t *catalog.Table, key item.Item) bool {
	n := len(d)
	d[store.Identity(t, key)] = true
	return len(d) > n
}

// batchTables returns the keys of a batch's RequestItems in order, with the tables that they name.
func batchTables[T any](c *call, v *constraints, requests map[string]T) (keys, names []string) {
	keys = slices.Sorted(maps.Keys(requests))
	names = slices.Clone(keys)
	var malformed constraints
	for i := range names {
		malformed.table("requestItems", &names[i])
	}
	if malformed != nil {
		v.failed(c.requestItems(), "requestItems", fmt.Sprintf("Map keys must satisfy constraint: [Member must have length less than or equal to %d, "+
			"Member must have length greater than or equal to %d, Member must %s]", maxNameLength, minNameLength, namePatternRule))
	}
	return keys, names
}

// requestItems returns the JSON of a batch's RequestItems, for an error to repeat.
func (c *call) requestItems() string {
	var in struct{ RequestItems jsontext.Value }
	_ = json.Unmarshal(c.body.Bytes(), &in, jsontext.AllowDuplicateNames(true)) // it has been decoded once
	_ = in.RequestItems.Compact()
	return string(in.RequestItems)
}

// each runs the members of a batch: at once, or, under a throttle, in turn, so
// that each is admitted knowing what the others cost.
func (c *call) each(n int, member func(i int) error) []error {
	if c.throttle == nil {
		return c.memory.All(c.ctx, func(f func()) { go f() }, n, member)
	}
	errs := make([]error, n)
	for i := range errs {
		errs[i] = c.memory.Retry(c.ctx, func() error { return member(i) })
	}
	return errs
}

// wholeFailure returns the error of a batch: one that a retry would not mend,
// or else any, if no member succeeded. Other failures become unprocessed members.
func wholeFailure(errs []error) error {
	for _, err := range errs {
		if _, bug := errors.AsType[*panics.Error](err); bug {
			return err
		}
		if budget.Refused(err) {
			continue // it may fit in a smaller batch
		}
		if e := exception(err); e != nil && (e.Type == fault.Validation || e.Type == fault.ResourceNotFound || e.Type == fault.ItemCollectionTooLarge) {
			return err
		}
	}
	if slices.Contains(errs, nil) {
		return nil
	}
	return cmp.Or(firstInDoubt(errs), errs[0])
}

// firstInDoubt returns the error of a member that may have taken effect, if there is one. No
// other error can stand for its batch, and it cannot be reported as unprocessed.
func firstInDoubt(errs []error) error {
	for _, err := range errs {
		if err != nil && exception(err).Type == fault.Internal {
			return err
		}
	}
	return nil
}

type batchRead struct {
	Keys           []item.Input
	ConsistentRead *bool
	projecting
}

// A batchLookup is one key of a BatchGetItem.
type batchLookup struct {
	store.Lookup
	name       string // the table as the request spells it
	table      string
	request    item.Input
	consistent bool
	projection expr.Projection
}

// constrainBatchGet returns what batchTables does.
func (c *call) constrainBatchGet(requests map[string]batchRead, m *meter) (keys, names []string, err error) {
	var v constraints
	v.count("RequestItems", requests != nil, len(requests), 1, unbounded)
	keys, names = batchTables(c, &v, requests)
	total := 0
	var legacy, expression bool
	for _, key := range keys {
		r := requests[key]
		r.constrain(&v, "requestItems."+key+".member.")
		v.count("RequestItems."+key+".member.Keys", r.Keys != nil, len(r.Keys), 1, maxBatchReads)
		total += len(r.Keys)
		legacy = legacy || r.AttributesToGet != nil
		expression = expression || r.ProjectionExpression != nil
	}
	m.constrain(&v)
	switch {
	case v != nil:
		return nil, nil, v.err()
	case total > maxBatchReads:
		return nil, nil, fault.Invalid("Too many items requested for the BatchGetItem call")
	}
	return keys, names, checkStyle([]parameter{{"AttributesToGet", legacy}}, []parameter{{"ProjectionExpression", expression}})
}

// parseBatchGet checks all that needs no table, which the lookups are left without.
func (c *call) parseBatchGet(requests map[string]batchRead, m *meter) (lookups []batchLookup, err error) {
	keys, names, err := c.constrainBatchGet(requests, m)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		r := requests[key]
		l := batchLookup{name: key, table: names[i], consistent: r.ConsistentRead != nil && *r.ConsistentRead}
		if l.projection, err = r.soleProjection(); err != nil {
			return nil, err
		}
		for _, l.request = range r.Keys {
			if l.Key, err = l.request.Check(); err != nil {
				return nil, err
			}
			lookups = append(lookups, l)
		}
	}
	return lookups, nil
}

func (c *call) planBatchGet(requests map[string]batchRead, m *meter) ([]batchLookup, error) {
	lookups, err := c.parseBatchGet(requests, m)
	if err != nil {
		return nil, err
	}
	seen := distinct{}
	for i := range lookups {
		l := &lookups[i]
		if i > 0 && l.name == lookups[i-1].name {
			l.Table = lookups[i-1].Table
		} else if l.Table, err = c.readTable(l.table, l.projection); err != nil {
			return nil, err
		}
		if err := l.Table.Keys.CheckKey(l.Key); err != nil {
			return nil, err
		}
		if !seen.add(l.Table, l.Key) {
			return nil, errDuplicateKeys
		}
	}
	return lookups, nil
}

func (c *call) batchGetItem(in *struct {
	RequestItems map[string]batchRead
	meter
}) (any, error) {
	lookups, err := c.planBatchGet(in.RequestItems, &in.meter)
	if err != nil {
		return nil, err
	}
	err = c.strikeBatch(batchFailures, len(lookups), func(i int) testcontrol.Access { return c.readAccess(lookups[i].Table, nil, lookups[i].consistent) })
	if err != nil {
		return nil, err
	}
	found := make([]item.Stored, len(lookups))
	errs := c.each(len(lookups), func(i int) (err error) {
		if err := c.injection.leftOut(i); err != nil {
			return err
		}
		found[i], err = in.read(c, lookups[i].Lookup, lookups[i].consistent)
		return err
	})
	if err := wholeFailure(errs); err != nil {
		return nil, err
	}
	projected, err := c.projectBatch(lookups, found)
	if err != nil {
		return nil, err
	}
	responses, unprocessed := map[string][]jsontext.Value{}, map[string]batchRead{}
	for i, l := range lookups {
		items := responses[l.name]
		switch {
		case errs[i] != nil || i >= len(projected):
			rest := in.RequestItems[l.name]
			rest.Keys = append(unprocessed[l.name].Keys, l.request)
			unprocessed[l.name] = rest
		case projected[i] != nil:
			items = append(items, projected[i])
		}
		responses[l.name] = items
	}
	return struct {
		Responses        map[string][]jsontext.Value
		UnprocessedKeys  map[string]batchRead
		ConsumedCapacity []*consumedCapacity
	}{responses, unprocessed, in.consumed()}, nil
}

// projectBatch projects as many of the first items as fit in one reply, and in memory.
// The last ones make way if there is no room to decode an earlier one.
func (c *call) projectBatch(lookups []batchLookup, found []item.Stored) (projected []jsontext.Value, err error) {
	size := 0
	for len(projected) < len(found) {
		i, last := len(projected), len(found)-1
		if size+found[i].Size() > maxBatchReplyBytes {
			break
		}
		value, err := c.projectRead(found[i], lookups[i].projection)
		switch {
		case err == nil:
			projected = append(projected, value)
			size += found[i].Size()
		case errors.Is(err, budget.ErrShort) && (last > i || size > 0):
			c.memory.Give(store.ReplyCopies * len(found[last]))
			c.memory.Narrow()
			found[last] = nil
			found = found[:last]
		default:
			return nil, err
		}
	}
	return projected, nil
}

type batchWrite struct {
	PutRequest    *struct{ Item item.Input }
	DeleteRequest *struct{ Key item.Input }
}

// parse checks all that needs no table, which the write is left without.
func (r batchWrite) parse() (w *store.Write, err error) {
	w = new(store.Write)
	switch {
	case r.PutRequest != nil && r.DeleteRequest == nil && r.PutRequest.Item.Present():
		w.Put, err = r.PutRequest.Item.Check()
		w.Key = w.Put
	case r.DeleteRequest != nil && r.PutRequest == nil:
		w.Key, err = r.DeleteRequest.Key.Check()
		w.Delete = true
	default:
		err = fault.Invalid("A WriteRequest must have exactly one of a PutRequest with an Item and a DeleteRequest with a Key")
	}
	return w, cmp.Or(fault.Older(err), checkSize(w))
}

// A batchMember is one write of a BatchWriteItem.
type batchMember struct {
	*store.Write
	name    string // the table as the request spells it
	table   string
	request batchWrite
}

// constrainBatchWrite returns what batchTables does.
func (c *call) constrainBatchWrite(requests map[string][]batchWrite, m *meter) (keys, names []string, err error) {
	var v constraints
	m.constrain(&v)
	switch {
	case v != nil:
		return nil, nil, v.err()
	case len(requests) == 0:
		return nil, nil, fault.Invalid("The requestItems parameter is required for BatchWriteItem")
	}
	keys, names = batchTables(c, &v, requests)
	total := 0
	for _, key := range keys {
		n := len(requests[key])
		if (n == 0 || n > maxBatchWrites) && !v.full() {
			v.failed(fmt.Sprintf("{%s=[%d requests]}", key, n), "requestItems", fmt.Sprintf("Map value must satisfy constraint: "+
				"[Member must have length less than or equal to %d, Member must have length greater than or equal to 1]", maxBatchWrites))
		}
		total += n
	}
	if v == nil && total > maxBatchWrites {
		return nil, nil, fault.Invalid("Too many items requested for the BatchWriteItem call")
	}
	return keys, names, v.err()
}

func (c *call) planBatchWrite(requests map[string][]batchWrite, m *meter) (members []batchMember, err error) {
	keys, names, err := c.constrainBatchWrite(requests, m)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		for _, r := range requests[key] {
			w, err := r.parse()
			if err != nil {
				return nil, err
			}
			members = append(members, batchMember{Write: w, name: key, table: names[i], request: r})
		}
	}
	seen := distinct{}
	for i, w := range members {
		if i > 0 && w.name == members[i-1].name {
			w.Table = members[i-1].Table
		} else if w.Table, err = c.table(w.table, auth.Modify); err != nil {
			return nil, err
		}
		if w.Put != nil && !w.Table.Keys.Matches(w.Table.Keys.Of(w.Put)) {
			return nil, catalog.ErrKeyMismatch
		}
		if err := w.Check(); err != nil {
			return nil, err
		}
		if !seen.add(w.Table, w.Key) {
			return nil, errDuplicateKeys
		}
	}
	return members, nil
}

func (c *call) batchWriteItem(in *struct {
	RequestItems map[string][]batchWrite
	meter
}) (any, error) {
	members, err := c.planBatchWrite(in.RequestItems, &in.meter)
	if err != nil {
		return nil, err
	}
	if err := c.strikeBatch(batchFailures, len(members), func(i int) testcontrol.Access { return c.writeAccess(members[i].Write) }); err != nil {
		return nil, err
	}
	errs := c.each(len(members), func(i int) error {
		if err := c.injection.leftOut(i); err != nil {
			return err
		}
		_, err := in.apply(c, members[i].Write)
		return err
	})
	if err := cmp.Or(firstInDoubt(errs), wholeFailure(errs)); err != nil {
		return nil, err
	}
	if err := c.applied(); err != nil {
		return nil, err
	}
	unprocessed := map[string][]batchWrite{}
	for i, m := range members {
		if errs[i] != nil {
			unprocessed[m.name] = append(unprocessed[m.name], m.request)
		}
	}
	return struct {
		UnprocessedItems      map[string][]batchWrite
		ConsumedCapacity      []*consumedCapacity
		ItemCollectionMetrics map[string][]*collectionMetrics
	}{unprocessed, in.consumed(), in.collections}, nil
}
