package dynamo

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// keyOperators are those that can bound a key, each with its mirror image, if it has one.
var keyOperators = map[expr.Operator]expr.Operator{
	expr.Equal: expr.Equal, expr.Less: expr.Greater, expr.Greater: expr.Less, expr.LessOrEqual: expr.GreaterOrEqual,
	expr.GreaterOrEqual: expr.LessOrEqual, expr.Between: "", expr.BeginsWith: "",
}

// keyTest takes apart a term that compares one attribute with values.
func keyTest(term *expr.Condition) (name string, test store.SortCondition, err error) {
	mirror, ok := keyOperators[term.Operator]
	if !ok {
		return "", test, fault.Invalid("Invalid operator used in KeyConditionExpression: %s", term.Operator)
	}
	operands := term.Operands
	if test.Operator = term.Operator; mirror != "" && isLiteral(operands[0]) {
		test.Operator, operands = mirror, []expr.Operand{operands[1], operands[0]}
	}
	for _, operand := range operands {
		if _, nested := operand.(expr.Size); nested {
			return "", test, fault.Invalid("KeyConditionExpressions cannot contain nested operations")
		}
	}
	path, ok := operands[0].(expr.Path)
	switch {
	case !ok:
		return "", test, fault.Invalid("Invalid condition in KeyConditionExpression: No key attribute specified as the first operand of %s", term.Operator)
	case len(path) > 1:
		return "", test, fault.Invalid("KeyConditionExpressions cannot have conditions on nested attributes")
	}
	for _, operand := range operands[1:] {
		if !isLiteral(operand) {
			return "", test, fault.Invalid("Invalid condition in KeyConditionExpression: Multiple attribute names used in one condition")
		}
		test.Values = append(test.Values, item.Value(operand.(expr.Literal)))
	}
	return path[0].Name, test, nil
}

func isLiteral(operand expr.Operand) bool {
	_, ok := operand.(expr.Literal)
	return ok
}

// keys returns the keys by which the page's table or index is ordered.
func (p *page) keys() catalog.KeySchema {
	if p.Index != nil {
		return p.Index.Keys
	}
	return p.Table.Keys
}

// restrict makes the page a query by a key condition.
func (p *page) restrict(condition *expr.Condition) error {
	keys, terms := p.keys(), condition.Conjuncts()
	tests := make([]store.SortCondition, len(keys))
	stray := false
	for _, term := range terms {
		name, test, err := keyTest(term)
		switch i := slices.IndexFunc(keys, func(k catalog.Key) bool { return k.Name == name }); {
		case err != nil:
			return err
		case i < 0:
			stray = true
		case tests[i].Operator != "":
			return fault.Invalid("KeyConditionExpressions must only contain one condition per key")
		default:
			tests[i] = test
		}
	}
	switch last := len(keys) - 1; {
	case len(terms) > 2:
		return fault.Invalid("Conditions can be of length 1 or 2 only")
	case tests[0].Operator == "":
		return fault.Invalid("Query condition missed key schema element: %s", keys[0].Name)
	case stray && tests[last].Operator == "":
		return fault.Invalid("Query condition missed key schema element: %s", keys[last].Name)
	case stray || tests[0].Operator != expr.Equal:
		return fault.Invalid("Query key condition not supported")
	}
	for i, test := range tests {
		if err := checkKeyValues(keys, i, test.Values); err != nil {
			return err
		}
	}
	if p.Partition = tests[0].Values[0]; len(tests) > 1 {
		p.Sort = tests[1]
	}
	return nil
}

func checkKeyValues(keys catalog.KeySchema, i int, values []item.Value) error {
	for _, v := range values {
		if v.Type != keys[i].Type {
			return fault.Parameter("Condition parameter type does not match schema type")
		}
		if err := keys.CheckValue(i, v); err != nil {
			return err
		}
	}
	return nil
}
