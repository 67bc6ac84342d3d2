package dynamo

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// valuesOf returns all the values that an attribute can have where a condition
// holds, or nil if the condition does not confine it.
func valuesOf(name string, c *expr.Condition) (values []item.Value) {
	for _, term := range c.Conjuncts() {
		if term.Operator == expr.In {
			equalities := make([]*expr.Condition, len(term.Operands)-1)
			for i, operand := range term.Operands[1:] {
				equalities[i] = expr.Test(expr.Equal, term.Operands[0], operand)
			}
			term = expr.Join(expr.Or, equalities...)
		}
		if tested, test, err := keyTest(term); err == nil && tested == name && test.Operator == expr.Equal {
			return test.Values
		}
		if term.Operator != expr.Or {
			continue
		}
		if !slices.ContainsFunc(term.Terms, func(either *expr.Condition) bool {
			some := valuesOf(name, either)
			values = append(values, some...)
			return some == nil
		}) {
			return values
		}
		values = nil
	}
	return nil
}

// planSelect narrows the page by what the WHERE clause says of the keys, and returns
// the partitions to query in turn. A scan is one missing partition.
func planSelect(s *partiql.Statement, p *page) ([]item.Value, error) {
	keys := p.keys()
	var partitions []item.Value
	if len(keys.Partition()) == 1 {
		partitions = valuesOf(keys[0].Name, s.Where)
	}
	switch {
	case s.OrderBy != nil && partitions == nil:
		return nil, fault.Invalid("Must have WHERE clause with an equality or IN condition on the partition key in the statement when using ORDER BY clause.")
	case slices.ContainsFunc(s.OrderBy, func(name string) bool { return !keys.Has(name) }):
		return nil, fault.Invalid("Variable reference in ORDER BY clause must be part of the primary key")
	case partitions == nil:
		return make([]item.Value, 1), nil
	}
	if err := checkKeyValues(keys, 0, partitions); err != nil {
		return nil, err
	}
	partitions = item.Union(item.Value{List: partitions}, item.Value{}).List
	if len(partitions) > 1 && s.OrderBy != nil && s.OrderBy[0] != keys[0].Name {
		return nil, fault.Invalid("Must have the partition key first in the ORDER BY clause when it has more than one value")
	}
	if s.OrderBy != nil {
		if s.Descending[0] {
			slices.Reverse(partitions)
		}
		// Without a direction of its own, the sort key follows the partition key.
		p.Reverse = s.Descending[max(0, slices.Index(s.OrderBy, keys[len(keys)-1].Name))]
	}
	for _, term := range s.Where.Conjuncts() {
		if name, test, err := keyTest(term); err == nil && len(keys) > 1 && name == keys[1].Name && checkKeyValues(keys, 1, test.Values) == nil {
			p.Sort = test
		}
	}
	return partitions, nil
}

var errNextToken = fault.Invalid("Invalid NextToken")

// runSelect appends a page of items to the reply. A token is the keys of the last entry read.
func (c *call) runSelect(s *partiql.Statement, p *page, token []byte, m *meter) (next []byte, err error) {
	if token != nil && json.Unmarshal(token, &p.After) != nil {
		return nil, errNextToken
	}
	p.filter, p.projection, p.flat = s.Where, s.Columns, true
	if err := c.openPage(p, s.Table, s.Index); err != nil {
		return nil, err
	}
	partitions, err := planSelect(s, p)
	if err != nil {
		return nil, err
	}
	if p.After != nil && partitions[0].Exists() {
		i := slices.IndexFunc(partitions, p.After.Get(p.keys()[0].Name).Equal)
		if i < 0 {
			return nil, errNextToken
		}
		partitions = partitions[i:]
	}
	for _, p.Partition = range partitions {
		if err := p.fill(c, m); err != nil {
			return nil, err
		}
		if p.After = nil; p.last != nil {
			return p.last.AppendJSON(nil), nil
		}
	}
	return nil, nil
}

// planLookup turns a SELECT of a batch or transaction into the read of its one item.
func (c *call) planLookup(s *partiql.Statement) (l store.Lookup, err error) {
	if l.Table, err = c.table(s.Table, auth.Select); err != nil {
		return l, err
	}
	if s.Index != nil {
		return l, fault.Invalid("Select statements within a batch or transaction cannot read an index")
	}
	l.Key, err = keyOf(l.Table, s.Where)
	return l, err
}

// selected returns what a SELECT shows of the item that it names, or nil.
func selected(s *partiql.Statement, found item.Stored) (jsontext.Value, error) {
	switch it, err := found.Item(); {
	case err != nil || !s.Where.Holds(it):
		return nil, err
	case s.Columns != nil:
		return expr.Flatten(s.Columns, it).AppendJSON(nil), nil
	}
	return found.JSON(), nil
}

func (c *call) runLookup(in *statement, s *partiql.Statement, m *meter) (jsontext.Value, error) {
	l, err := c.planLookup(s)
	if err != nil {
		return nil, err
	}
	found, err := m.read(c, l, in.ConsistentRead)
	if err != nil {
		return nil, err
	}
	return selected(s, found)
}

func (c *call) readStatements(parsed []*partiql.Statement, m *meter) (responses []itemResponse, err error) {
	lookups := make([]store.Lookup, len(parsed))
	for i, s := range parsed {
		if lookups[i], err = c.planLookup(s); err != nil {
			return nil, err
		}
	}
	found, err := m.snapshot(c, lookups)
	responses = make([]itemResponse, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		responses[i].Item, err = selected(parsed[i], found[i])
	}
	return responses, err
}
