package partiql

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// A Test is an expr.KeyTest, seen as the interval of the values that pass it.
type Test expr.KeyTest

func (t Test) equal(other Test) bool {
	return t.Operator == other.Operator && slices.EqualFunc(t.Values, other.Values, item.Value.Equal)
}

func testOf(term *expr.Condition) (string, Test) {
	name, test := term.KeyTest()
	return name, Test(test)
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
