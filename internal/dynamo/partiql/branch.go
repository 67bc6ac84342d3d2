package partiql

import (
	"iter"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// A branch is one of the alternatives that a WHERE clause comes to, when it reads by key.
type branch struct {
	Read
	filter []*expr.Condition
}

// alternatives returns what an OR or an IN splits into if it tests a key, or else nil.
func alternatives(keys catalog.KeySchema, term *expr.Condition) (terms []*expr.Condition) {
	switch {
	case term.Operator != expr.Or && term.Operator != expr.In || !testsKey(keys, term):
	case term.Operator == expr.Or:
		return term.Terms
	case expr.Literals(term.Operands[1:]) != nil:
		for _, value := range term.Operands[1:] {
			terms = append(terms, expr.Test(expr.Equal, term.Operands[0], value))
		}
	}
	return terms
}

// testsKey reports whether a condition names a key anywhere but under a NOT.
func testsKey(keys catalog.KeySchema, c *expr.Condition) bool {
	if c.Terms == nil {
		return names(c, keys.Has)
	}
	return c.Operator != expr.Not && slices.ContainsFunc(c.Terms, func(term *expr.Condition) bool { return testsKey(keys, term) })
}

// names reports whether a condition names an attribute that is wanted.
func names(c *expr.Condition, wanted func(name string) bool) bool {
	for path := range c.Paths() {
		if wanted(path[0].Name) {
			return true
		}
	}
	return false
}

// disjuncts distributes AND over the alternatives, and yields the terms of each
// conjunction in turn. There can be exponentially many, so the caller must stop.
func disjuncts(keys catalog.KeySchema, terms []*expr.Condition) iter.Seq[[]*expr.Condition] {
	var expand func(chosen, rest []*expr.Condition, yield func([]*expr.Condition) bool) bool
	expand = func(chosen, rest []*expr.Condition, yield func([]*expr.Condition) bool) bool {
		for i, term := range rest {
			split := alternatives(keys, term)
			for _, alternative := range split {
				if !expand(chosen, slices.Concat(alternative.Conjuncts(), rest[i+1:]), yield) {
					return false
				}
			}
			if split != nil {
				return true
			}
			chosen = append(chosen, term)
		}
		return yield(chosen)
	}
	return func(yield func([]*expr.Condition) bool) { expand(nil, terms, yield) }
}

// branchOf returns false for a conjunction that AWS does not read by key: one that says more
// of the keys, or less, than one value for the partition key and at most one Test of the sort key.
func branchOf(keys catalog.KeySchema, terms []*expr.Condition) (b branch, keyed bool) {
	tests := make([]Test, 2)
	for _, term := range terms {
		name, test := testOf(term)
		switch i := slices.IndexFunc(keys, func(k catalog.Key) bool { return k.Name == name }); {
		case i < 0 && (!names(term, keys.Has) || staysInFilter(term)):
			b.filter = append(b.filter, term)
		case i < 0, tests[i].Operator != "" && !tests[i].equal(test):
			return b, false
		default:
			tests[i] = test
		}
	}
	if tests[0].Operator != expr.Equal {
		return b, false
	}
	b.Read = Read{Partition: tests[0].Values[0], Sort: tests[1]}
	return b, true
}

// staysInFilter reports whether AWS takes a term for a filter although it names a key.
func staysInFilter(term *expr.Condition) bool {
	if term.Operator == expr.Not {
		return term.Terms[0].Terms != nil
	}
	return term.Operator == expr.Or || term.Operator.BoundsKey() && !slices.ContainsFunc(term.Operands, expr.IsLiteral)
}

// partitionsOf returns all the values that the partition key can have where a
// condition holds, or nil if the condition does not confine it.
func partitionsOf(keys catalog.KeySchema, c *expr.Condition) []item.Value {
	for _, term := range c.Conjuncts() {
		if name, test := testOf(term); name == keys[0].Name && test.Operator == expr.Equal {
			return test.Values
		}
		var values []item.Value
		for _, alternative := range alternatives(keys[:1], term) {
			some := partitionsOf(keys, alternative)
			if some == nil {
				values = nil
				break
			}
			values = append(values, some...)
		}
		if values != nil {
			return values
		}
	}
	return nil
}
