package expr

import "github.com/anillodb/anillo/internal/dynamo/item"

// mirrors has the operators that can bound a key, each with what it becomes when its operands change sides, if they can.
var mirrors = map[Operator]Operator{
	Equal: Equal, Less: Greater, Greater: Less, LessOrEqual: GreaterOrEqual, GreaterOrEqual: LessOrEqual, Between: "", BeginsWith: "",
}

// BoundsKey reports whether the operator can select one run of a key's values.
func (op Operator) BoundsKey() bool {
	_, ok := mirrors[op]
	return ok
}

// A KeyTest compares an attribute with values, in a way that can bound a key. The zero KeyTest bounds nothing.
type KeyTest struct {
	Operator Operator
	Values   []item.Value
}

// KeyTest takes apart a condition that is such a test of a top-level attribute. The name of any other is empty.
func (c *Condition) KeyTest() (name string, test KeyTest) {
	mirror, ok := mirrors[c.Operator]
	if !ok {
		return "", KeyTest{}
	}
	op, operands := c.Operator, c.Operands
	if mirror != "" && IsLiteral(operands[0]) {
		op = mirror
		operands = []Operand{operands[1], operands[0]}
	}
	path, _ := operands[0].(Path)
	values := Literals(operands[1:])
	if len(path) != 1 || values == nil {
		return "", KeyTest{}
	}
	return path[0].Name, KeyTest{op, values}
}

// SplitEqualities takes a test, or none, for each attribute of a sort key. It returns the values
// of the leading equalities, and the test after them.
func SplitEqualities(tests []KeyTest) (prefix []item.Value, next KeyTest) {
	for _, test := range tests {
		if test.Operator != Equal {
			return prefix, test
		}
		prefix = append(prefix, test.Values[0])
	}
	return prefix, KeyTest{}
}

// IsLiteral reports whether an operand is a value from the request.
func IsLiteral(operand Operand) bool {
	_, ok := operand.(Literal)
	return ok
}

// Literals returns the values of operands, or nil unless all are literals.
func Literals(operands []Operand) (values []item.Value) {
	for _, operand := range operands {
		l, ok := operand.(Literal)
		if !ok {
			return nil
		}
		values = append(values, item.Value(l))
	}
	return values
}
