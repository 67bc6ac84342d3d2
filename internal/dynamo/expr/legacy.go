package expr

import (
	"maps"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// A Comparison is one attribute's test in KeyConditions, QueryFilter or
// ScanFilter, the parameters that expressions replaced.
type Comparison struct {
	ComparisonOperator string
	AttributeValueList []item.InputValue
}

// An Expectation is one attribute's test in Expected.
type Expectation struct {
	Comparison
	Value  item.InputValue
	Exists *bool
}

// An AttributeUpdate is one attribute's change in AttributeUpdates.
type AttributeUpdate struct {
	Action string
	Value  item.InputValue
}

const oneOrMore = -1

var legacyOperators = map[string]struct {
	op        Operator
	arguments int
}{
	"EQ": {Equal, 1}, "NE": {NotEqual, 1}, "LT": {Less, 1}, "LE": {LessOrEqual, 1}, "GT": {Greater, 1},
	"GE": {GreaterOrEqual, 1}, "BETWEEN": {Between, 2}, "IN": {In, oneOrMore}, "NULL": {NotExists, 0},
	"NOT_NULL": {Exists, 0}, "BEGINS_WITH": {BeginsWith, 1}, "CONTAINS": {Contains, 1}, "NOT_CONTAINS": {Contains, 1},
}

func (c Comparison) condition(name string) (*Condition, error) {
	legacy, known := legacyOperators[c.ComparisonOperator]
	if !known {
		return nil, fault.Invalid("1 validation error detected: Value '%s' at 'comparisonOperator' failed to satisfy constraint: Member must satisfy enum value set: "+
			"[IN, NULL, BETWEEN, LT, NOT_CONTAINS, EQ, GT, NOT_NULL, NE, LE, BEGINS_WITH, GE, CONTAINS]", c.ComparisonOperator)
	}
	values, err := checkValues(c.AttributeValueList)
	if err != nil {
		return nil, err
	}
	if n := len(values); n != legacy.arguments && (legacy.arguments != oneOrMore || n == 0) {
		return nil, fault.Parameter("Invalid number of argument(s) for the %s ComparisonOperator", c.ComparisonOperator)
	}
	test := Test(legacy.op, Attribute(name))
	for _, v := range values {
		if legacy.op != Equal && legacy.op != NotEqual && !accepts(legacy.op, v.Type) {
			return nil, fault.Parameter("ComparisonOperator %s is not valid for %s AttributeValue type", c.ComparisonOperator, v.Type)
		}
		if v.Type != values[0].Type {
			return nil, fault.Parameter("AttributeValues inside AttributeValueList must be of same type")
		}
		test.Operands = append(test.Operands, Literal(v))
	}
	if legacy.op == Between && item.Compare(values[0], values[1]) > 0 {
		return nil, fault.Invalid("The BETWEEN condition was provided a range where the lower bound is greater than the upper bound")
	}
	if legacy.op == In { // whose list has no limit here, so it is searched as a set
		set := item.Union(item.Value{Type: values[0].Type + "S", List: values}, item.Value{})
		return Test(Contains, Literal(set), Attribute(name)), nil
	}
	if c.ComparisonOperator == "NOT_CONTAINS" {
		return Join(And, Test(Exists, Attribute(name)), Join(Not, test)), nil
	}
	return test, nil
}

func checkValues(inputs []item.InputValue) (values []item.Value, err error) {
	values = make([]item.Value, len(inputs))
	for i, in := range inputs {
		if values[i], err = in.Check(); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// optional returns a value that the request may leave out.
func optional(in item.InputValue) (item.Value, error) {
	if !in.Present() {
		return item.Value{}, nil
	}
	return in.Check()
}

func accepts(op Operator, t item.Type) bool {
	if op == Contains {
		return t.Ordered() || t == item.Bool || t == item.Null
	}
	return t.Ordered() && (op != BeginsWith || t != item.Number)
}

func (e Expectation) condition(name string) (*Condition, error) {
	value, err := optional(e.Value)
	switch exists := e.Exists == nil || *e.Exists; {
	case err != nil:
		return nil, err
	case value.Exists() && e.AttributeValueList != nil:
		return nil, fault.Parameter("Value and AttributeValueList cannot be used together for Attribute: %s", name)
	case e.ComparisonOperator != "" && e.Exists != nil:
		return nil, fault.Parameter("Exists and ComparisonOperator cannot be used together for Attribute: %s", name)
	case legacyOperators[e.ComparisonOperator].arguments != 0 && !value.Exists() && e.AttributeValueList == nil:
		return nil, fault.Parameter("Value or AttributeValueList must be used with ComparisonOperator: %s for Attribute: %s", e.ComparisonOperator, name)
	case e.ComparisonOperator != "":
		if value.Exists() {
			e.AttributeValueList = []item.InputValue{e.Value}
		}
		return e.Comparison.condition(name)
	case e.AttributeValueList != nil:
		return nil, fault.Parameter("AttributeValueList can only be used with a ComparisonOperator for Attribute: %s", name)
	case exists && !value.Exists():
		return nil, fault.Parameter("Value must be provided when Exists is true for Attribute: %s", name)
	case exists:
		return Test(Equal, Attribute(name), Literal(value)), nil
	case value.Exists():
		return nil, fault.Parameter("Value cannot be used when Exists is false for Attribute: %s", name)
	}
	return Test(NotExists, Attribute(name)), nil
}

// Translate turns tests by attribute into one condition. The connective is a
// request's ConditionalOperator, and AND if that is empty.
func Translate[T interface {
	condition(name string) (*Condition, error)
}](tests map[string]T, connective Operator) (*Condition, error) {
	switch {
	case len(tests) == 0 && connective != "":
		return nil, fault.Invalid("ConditionalOperator cannot be used without Filter or Expected")
	case len(tests) == 1 && connective != "":
		return nil, fault.Invalid("ConditionalOperator can only be used when Filter or Expected has two or more elements")
	case len(tests) == 0:
		return nil, nil
	}
	var terms []*Condition
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		if err := item.CheckName(name); err != nil {
			return nil, err
		}
		term, err := tests[name].condition(name)
		if err != nil {
			return nil, err
		}
		terms = append(terms, term)
	}
	if connective == Or {
		return Join(Or, terms...), nil
	}
	return Join(And, terms...), nil
}

// TranslateUpdates turns AttributeUpdates into an update.
func TranslateUpdates(updates map[string]AttributeUpdate) (Update, error) {
	var actions []Action
	for _, name := range slices.Sorted(maps.Keys(updates)) {
		if err := item.CheckName(name); err != nil {
			return Update{}, err
		}
		action, err := updates[name].action(Attribute(name))
		if err != nil {
			return Update{}, err
		}
		actions = append(actions, action)
	}
	u, err := NewUpdate(actions)
	u.legacy = true
	return u, err
}

func (u AttributeUpdate) action(path Path) (Action, error) {
	value, err := optional(u.Value)
	switch t := value.Type; {
	case !slices.Contains([]string{"", "PUT", "ADD", "DELETE"}, u.Action):
		return Action{}, fault.Invalid("1 validation error detected: Value '%s' at 'attributeUpdates.%s.member.action' failed to satisfy constraint: "+
			"Member must satisfy enum value set: [ADD, PUT, DELETE]", u.Action, path[0].Name)
	case err != nil:
		return Action{}, err
	case t == "" && u.Action == "DELETE":
		return Action{Path: path}, nil
	case t == "":
		return Action{}, fault.Parameter("Only DELETE action is allowed when no attribute value is specified")
	case u.Action == "DELETE" && !t.IsSet():
		return Action{}, fault.Parameter("DELETE action with value is not supported for the type %s", t)
	case u.Action == "ADD" && !t.IsSet() && t != item.Number && t != item.List:
		return Action{}, fault.Parameter("ADD action is not supported for the type %s", t)
	case u.Action == "ADD" || u.Action == "DELETE":
		return Modify(path, Function(u.Action), Literal(value)), nil
	}
	return Action{Path: path, Value: Literal(value)}, nil
}

// TranslateAttributes turns AttributesToGet into a projection.
func TranslateAttributes(names []string) (projection Projection, err error) {
	sorted := slices.Sorted(slices.Values(names))
	for i, name := range sorted {
		if err := item.CheckName(name); err != nil {
			return nil, err
		}
		if i > 0 && name == sorted[i-1] {
			return nil, fault.Parameter("Duplicate value in attribute name: %s", name)
		}
		projection = append(projection, Attribute(name))
	}
	return projection, nil
}
