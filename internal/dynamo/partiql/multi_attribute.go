package partiql

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// planMultiAttribute plans a SELECT from an index with several attributes in a key: a query of each
// partition that the WHERE clause names, or else a scan. AWS has no such SELECT, so this refuses what its Query would.
func (s *Statement) planMultiAttribute(t *catalog.Table, x *catalog.Index) (p *Plan, err error) {
	keys := x.Keys
	partitions, err := s.joinedPartitions(keys)
	if err == nil && partitions != nil {
		err = t.CheckFilter(x, s.Where.Attributes())
	}
	if err != nil {
		return nil, err
	}
	p = new(Plan)
	prefix, next := s.sortTests(keys)
	for _, partition := range partitions {
		p.Reads = append(p.Reads, Read{Partition: partition, Prefix: prefix, Sort: next})
	}
	switch {
	case partitions == nil && s.order == nil:
		p.Reads = make([]Read, 1)
	case s.order == nil:
	case len(partitions) != 1 || !s.ordersBy(keys, len(keys.Partition())+len(prefix)):
		return nil, fault.Invalid("ORDER BY on an index with a multi-attribute key needs one value for each attribute of the " +
			"partition key, and takes the attributes of the sort key in their order and in one direction")
	default:
		p.Reverse = s.order[len(s.order)-1].descending
	}
	return p, nil
}

// joinedPartitions returns every combination of the values that the WHERE clause allows
// the attributes of the partition key, or nil if it leaves one of them open.
func (s *Statement) joinedPartitions(keys catalog.KeySchema) (partitions []item.Value, err error) {
	choices, count := make([][]item.Value, len(keys.Partition())), 1
	for i := range choices {
		values := partitionsOf(keys[i:], s.Where)
		if values == nil {
			return nil, nil
		}
		if err := checkKeyType(keys[i], values...); err != nil {
			return nil, err
		}
		for _, v := range values {
			if err := keys.CheckValue(i, v); err != nil {
				return nil, err
			}
		}
		choices[i] = slices.CompactFunc(slices.SortedFunc(slices.Values(values), item.Compare), item.Value.Equal)
		count *= len(choices[i])
	}
	if count > maxReads {
		return nil, errTooManyReads
	}
	for n := range count {
		var key item.Item
		for i, values := range slices.Backward(choices) {
			key = key.With(keys[i].Name, values[n%len(values)])
			n /= len(values)
		}
		partitions = append(partitions, keys.PartitionOf(key))
	}
	return partitions, nil
}

// sortTests returns the values to which the WHERE clause holds the leading attributes of the sort key, and its test of the next.
func (s *Statement) sortTests(keys catalog.KeySchema) ([]item.Value, Test) {
	var tests []expr.KeyTest
	for i := len(keys.Partition()); i < len(keys); i++ {
		tests = append(tests, expr.KeyTest(s.testOfKey(keys, i)))
	}
	prefix, next := expr.SplitEqualities(tests)
	return prefix, Test(next)
}

// ordersBy reports whether ORDER BY asks for the order of the keys or its reverse. The first so many of them have one value.
func (s *Statement) ordersBy(keys catalog.KeySchema, fixed int) bool {
	rest := keys[fixed:]
	for _, term := range s.order {
		name := term.path[0].Name
		switch {
		case len(term.path) > 1:
			return false
		case keys[:fixed].Has(name):
		case len(rest) == 0 || rest[0].Name != name || term.descending != s.order[len(s.order)-1].descending:
			return false
		default:
			rest = rest[1:]
		}
	}
	return true
}
