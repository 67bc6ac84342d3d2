package dynamo

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// refuseKeyTerm says why a term of a key condition is no expr.KeyTest.
func refuseKeyTerm(term *expr.Condition) error {
	isSize := func(operand expr.Operand) bool {
		_, ok := operand.(expr.Size)
		return ok
	}
	paths := slices.Collect(term.Paths())
	switch op := term.Operator; {
	case !op.BoundsKey():
		return fault.Invalid("Invalid operator used in KeyConditionExpression: %s", op)
	case slices.ContainsFunc(term.Operands, isSize):
		return fault.Invalid("KeyConditionExpressions cannot contain nested operations")
	case paths == nil, (op == expr.Between || op == expr.BeginsWith) && expr.IsLiteral(term.Operands[0]):
		return fault.Invalid("Invalid condition in KeyConditionExpression: No key attribute specified as the first operand of %s", op)
	case len(paths[0]) > 1:
		return fault.Invalid("KeyConditionExpressions cannot have conditions on nested attributes")
	}
	return fault.Invalid("Invalid condition in KeyConditionExpression: Multiple attribute names used in one condition")
}

// A keyTerm is the test of one attribute in a key condition.
type keyTerm struct {
	name string
	test expr.KeyTest
}

// parseKeyExpression checks all of a KeyConditionExpression that needs no table.
func parseKeyExpression(p *expr.Placeholders, text *string) ([]keyTerm, error) {
	condition, err := p.ParseCondition("KeyConditionExpression", text)
	if err != nil {
		return nil, err
	}
	terms, err := keyTermsOf(condition)
	for i, term := range terms {
		if slices.ContainsFunc(terms[:i], func(earlier keyTerm) bool { return earlier.name == term.name }) {
			return nil, fault.Invalid("Invalid KeyConditionExpression: KeyConditionExpressions must only contain one condition per key")
		}
	}
	return terms, err
}

func translateKeyConditions(conditions map[string]expr.Comparison) ([]keyTerm, error) {
	condition, err := expr.Translate(conditions, "")
	if err != nil {
		return nil, err
	}
	terms, err := keyTermsOf(condition)
	if err != nil { // only the operator can be at fault
		return nil, fault.Invalid("Attempted conditional constraint is not an indexable operation")
	}
	return terms, nil
}

func keyTermsOf(condition *expr.Condition) ([]keyTerm, error) {
	conjuncts := condition.Conjuncts()
	terms := make([]keyTerm, len(conjuncts))
	for i, conjunct := range conjuncts {
		name, test := conjunct.KeyTest()
		if test.Operator == "" {
			return nil, refuseKeyTerm(conjunct)
		}
		terms[i] = keyTerm{name, test}
	}
	return terms, nil
}

// keys returns the keys by which the page's table or index is ordered.
func (p *page) keys() catalog.KeySchema {
	if p.Index != nil {
		return p.Index.Keys
	}
	return p.Table.Keys
}

// restrict makes the page a query by a key condition.
func (p *page) restrict(terms []keyTerm) error {
	keys := p.keys()
	if len(terms) > len(keys) {
		return fault.Invalid("The number of query conditions (%d) exceeds the number of key attributes defined in the schema (%d)", len(terms), len(keys))
	}
	tests := make([]expr.KeyTest, len(keys), 2*catalog.MaxKeyAttributes)
	stray := false
	for _, term := range terms {
		if i := slices.IndexFunc(keys, func(k catalog.Key) bool { return k.Name == term.name }); i >= 0 {
			tests[i] = term.test
		} else {
			stray = true
		}
	}
	if err := checkKeyTests(keys, tests, stray); err != nil {
		return err
	}
	for i, test := range tests {
		if err := checkKeyValues(keys, i, test.Values); err != nil {
			return err
		}
	}
	var partition item.Item
	for i, k := range keys.Partition() {
		partition = partition.With(k.Name, tests[i].Values[0])
	}
	p.Partition = keys.PartitionOf(partition)
	prefix, next := expr.SplitEqualities(tests[len(partition):])
	p.Sort = store.SortCondition{Prefix: prefix, Operator: next.Operator, Values: next.Values}
	return nil
}

var errKeyCondition = fault.Invalid("Query key condition not supported")

// checkKeyTests refuses tests, one or none for each attribute of the keys, that do not select
// one run of one partition. Stray says that the condition also names some other attribute.
func checkKeyTests(keys catalog.KeySchema, tests []expr.KeyTest, stray bool) error {
	partition := len(keys.Partition())
	untested := slices.IndexFunc(tests, func(test expr.KeyTest) bool { return test.Operator == "" })
	if untested >= 0 && (untested < partition || stray) {
		return fault.Invalid("Query condition missed key schema element: %s", keys[untested].Name)
	}
	var unequal []string // the sort key's attributes so far that are not held to one value
	for i, test := range tests {
		switch {
		case test.Operator != "" && unequal != nil:
			return fault.Invalid("RANGE key attributes %s must have equality conditions specified in the query "+
				"because a condition is present on key attribute %s", strings.Join(unequal, ", "), keys[i].Name)
		case test.Operator == expr.Equal:
		case i < partition:
			return errKeyCondition
		default:
			unequal = append(unequal, keys[i].Name)
		}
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
