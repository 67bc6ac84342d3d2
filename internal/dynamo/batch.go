package dynamo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/wait"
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

// batchTables checks a batch's RequestItems, and returns its keys in order with the tables that they name.
func batchTables[T any](v *constraints, operation string, requests map[string]T) (keys, names []string, err error) {
	if len(requests) == 0 {
		return nil, nil, fault.Invalid("The requestItems parameter is required for %s", operation)
	}
	keys = slices.Sorted(maps.Keys(requests))
	names = slices.Clone(keys)
	for i := range names {
		v.table("requestItems", &names[i])
	}
	return keys, names, nil
}

// each runs the members of a batch: at once, or, under a throttle, in turn, so
// that each is admitted knowing what the others cost.
func (c *call) each(n int, member func(i int) error) []error {
	if c.throttle == nil {
		return wait.All(n, member)
	}
	errs := make([]error, n)
	for i := range errs {
		errs[i] = member(i)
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
	Keys           []item.Item
	ConsistentRead *bool
	projecting
}

// A batchLookup is one key of a BatchGetItem.
type batchLookup struct {
	store.Lookup
	name       string // the table as the request spells it
	consistent bool
	projection expr.Projection
}

func (c *call) planBatchGet(requests map[string]batchRead, m *meter) (lookups []batchLookup, err error) {
	var v constraints
	m.constrain(&v)
	keys, names, err := batchTables(&v, "BatchGetItem", requests)
	total := 0
	for _, key := range keys {
		r := requests[key]
		r.constrain(&v)
		v.count("RequestItems."+key+".member.Keys", r.Keys != nil, len(r.Keys), 1, maxBatchReads)
		total += len(r.Keys)
	}
	if err := cmp.Or(err, v.err()); err != nil {
		return nil, err
	}
	if total > maxBatchReads {
		return nil, fault.Invalid("Too many items requested for the BatchGetItem call")
	}
	seen := distinct{}
	for i, key := range keys {
		r := requests[key]
		l := batchLookup{name: key, consistent: r.ConsistentRead != nil && *r.ConsistentRead}
		if l.projection, err = r.soleProjection(); err != nil {
			return nil, err
		}
		if l.Table, err = c.table(names[i], auth.Select); err != nil {
			return nil, err
		}
		for _, l.Key = range r.Keys {
			if err := l.Table.Keys.CheckKey(l.Key); err != nil {
				return nil, err
			}
			if lookups = append(lookups, l); !seen.add(l.Table, l.Key) {
				return nil, errDuplicateKeys
			}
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
	found := make([]item.Stored, len(lookups))
	errs := c.each(len(lookups), func(i int) (err error) {
		found[i], err = in.read(c, lookups[i].Lookup, lookups[i].consistent)
		return err
	})
	if err := wholeFailure(errs); err != nil {
		return nil, err
	}
	responses, unprocessed, size := map[string][]jsontext.Value{}, map[string]batchRead{}, 0
	for i, l := range lookups {
		projected, err := project(found[i], l.projection)
		items := responses[l.name]
		switch size += found[i].Size(); {
		case err != nil:
			return nil, err
		case errs[i] != nil || size > maxBatchReplyBytes:
			rest := in.RequestItems[l.name]
			rest.Keys = append(unprocessed[l.name].Keys, l.Key)
			unprocessed[l.name] = rest
		case projected != nil:
			items = append(items, projected)
		}
		responses[l.name] = items
	}
	return struct {
		Responses        map[string][]jsontext.Value
		UnprocessedKeys  map[string]batchRead
		ConsumedCapacity []*consumedCapacity
	}{responses, unprocessed, in.consumed()}, nil
}

type batchWrite struct {
	PutRequest    *struct{ Item item.Item }
	DeleteRequest *struct{ Key item.Item }
}

func (r batchWrite) plan(t *catalog.Table) (*store.Write, error) {
	w := &store.Write{Table: t}
	switch {
	case r.PutRequest != nil && r.DeleteRequest == nil && r.PutRequest.Item != nil:
		if w.Key, w.Put = r.PutRequest.Item, r.PutRequest.Item; !t.Keys.Matches(t.Keys.Of(w.Put)) {
			return nil, catalog.ErrKeyMismatch
		}
	case r.DeleteRequest != nil && r.PutRequest == nil:
		w.Key, w.Delete = r.DeleteRequest.Key, true
	default:
		return nil, fault.Invalid("A WriteRequest must have exactly one of a PutRequest with an Item and a DeleteRequest with a Key")
	}
	return w, w.Check()
}

// A batchMember is one write of a BatchWriteItem.
type batchMember struct {
	*store.Write
	name    string // the table as the request spells it
	request batchWrite
}

func (c *call) planBatchWrite(requests map[string][]batchWrite, m *meter) (members []batchMember, err error) {
	var v constraints
	m.constrain(&v)
	keys, names, err := batchTables(&v, "BatchWriteItem", requests)
	total := 0
	for _, key := range keys {
		if n := len(requests[key]); (n == 0 || n > maxBatchWrites) && !v.full() {
			v = append(v, fmt.Sprintf("Value '{%s=[%d requests]}' at 'requestItems' failed to satisfy constraint: Map value must satisfy constraint: "+
				"[Member must have length less than or equal to %d, Member must have length greater than or equal to 1]", key, n, maxBatchWrites))
		}
		total += len(requests[key])
	}
	if err := cmp.Or(err, v.err()); err != nil {
		return nil, err
	}
	if total > maxBatchWrites {
		return nil, fault.Invalid("Too many items requested for the BatchWriteItem call")
	}
	seen := distinct{}
	for i, key := range keys {
		t, err := c.table(names[i], auth.Modify)
		if err != nil {
			return nil, err
		}
		for _, r := range requests[key] {
			w, err := r.plan(t)
			if err != nil {
				return nil, err
			}
			if members = append(members, batchMember{w, key, r}); !seen.add(t, w.Key) {
				return nil, errDuplicateKeys
			}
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
	errs := c.each(len(members), func(i int) error {
		_, err := in.apply(c, members[i].Write)
		return err
	})
	if err := cmp.Or(firstInDoubt(errs), wholeFailure(errs)); err != nil {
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
