package partiql

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// A Test compares an attribute with values, in a way that can bound a key. The zero Test bounds nothing.
type Test struct {
	Operator expr.Operator
	Values   []item.Value
}

func (t Test) equal(other Test) bool {
	return t.Operator == other.Operator && slices.EqualFunc(t.Values, other.Values, item.Value.Equal)
}

// mirrors has the operators of a Test, each with what it becomes when its operands change sides.
var mirrors = map[expr.Operator]expr.Operator{
	expr.Equal: expr.Equal, expr.Less: expr.Greater, expr.Greater: expr.Less, expr.LessOrEqual: expr.GreaterOrEqual,
	expr.GreaterOrEqual: expr.LessOrEqual, expr.Between: "", expr.BeginsWith: "",
}

// testOf takes apart a term that is a Test of a top-level attribute. The name of any other is empty.
func testOf(term *expr.Condition) (name string, test Test) {
	mirror, ok := mirrors[term.Operator]
	if !ok {
		return "", Test{}
	}
	op, operands := term.Operator, term.Operands
	if isValue(operands[0]) && mirror != "" {
		op, operands = mirror, []expr.Operand{operands[1], operands[0]}
	}
	path, _ := operands[0].(expr.Path)
	values := literals(operands[1:])
	if len(path) != 1 || values == nil {
		return "", Test{}
	}
	return path[0].Name, Test{op, values}
}

// literals returns nil unless all the operands are literals.
func literals(operands []expr.Operand) (values []item.Value) {
	for _, operand := range operands {
		l, ok := operand.(expr.Literal)
		if !ok {
			return nil
		}
		values = append(values, item.Value(l))
	}
	return values
}

func checkKeyType(k catalog.Key, values ...item.Value) error {
	for _, v := range values {
		switch {
		case !v.Type.Ordered():
			return fault.Invalid("Key value must be of type S, N, or B. Key name: %s, Key type: %s", k.Name, v.Type)
		case v.Type != k.Type:
			return fault.Invalid("Key attribute's data type should match its data type in table's schema: Key %s", k.Name)
		}
	}
	return nil
}

// checkScalar refuses a condition with a path that leads into a key attribute.
func checkScalar(keys catalog.KeySchema, c *expr.Condition) error {
	for path := range c.Paths() {
		if len(path) > 1 && keys.Has(path[0].Name) {
			return fault.Invalid("Key attributes must be scalars; list random access '[]' and map lookup '.' are not allowed: Key %s", path[0].Name)
		}
	}
	return nil
}

func isValue(operand expr.Operand) bool {
	_, ok := operand.(expr.Literal)
	return ok
}

// ErrNoKey refuses a statement that must name one item and does not.
var ErrNoKey = fault.Invalid("Where clause does not contain a mandatory equality on all key attributes")

// Key returns the key of the one item that a statement names. Its values have the right types,
// but may be empty or too long.
func (s *Statement) Key(keys catalog.KeySchema) (key item.Item, err error) {
	if s.Kind == Insert {
		key = keys.Of(s.Item)
	} else if key, err = s.whereKey(keys); err != nil {
		return nil, err
	}
	for _, k := range keys {
		switch {
		case key.Get(k.Name).Exists():
		case s.Kind == Insert:
			return nil, fault.Invalid("Key attribute should be present in the item: Key %s", k.Name)
		default:
			return nil, ErrNoKey
		}
	}
	for _, k := range slices.Backward(keys) {
		if err := checkKeyType(k, key.Get(k.Name)); err != nil {
			return nil, err
		}
	}
	return key, nil
}

func (s *Statement) whereKey(keys catalog.KeySchema) (key item.Item, err error) {
	for _, term := range s.Where.Conjuncts() {
		if err := checkScalar(keys, term); err != nil {
			return nil, err
		}
		name, test := testOf(term)
		if test.Operator != expr.Equal && s.Kind == Select { // which may filter its item by equalities alone
			return nil, ErrNoKey
		}
		if test.Operator != expr.Equal || !keys.Has(name) {
			continue
		}
		switch earlier := key.Get(name); {
		case !earlier.Exists():
			key = key.With(name, test.Values[0])
		case earlier.Equal(test.Values[0]), s.Kind == Exists: // which is then just false
		case s.Kind == Select:
			return nil, ErrNoKey
		default:
			return nil, fault.Invalid("Multiple conditions on same key %s. Only single item Update/Insert/Delete are supported", name)
		}
	}
	return key, nil
}
