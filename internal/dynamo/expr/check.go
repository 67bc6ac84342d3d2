package expr

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// AWS holds expressions and PartiQL to these limits, and to the checks below in the same words.
const (
	MaxOperators  = 300
	MaxInOperands = 100
)

// CheckOperatorCount refuses a condition or update with more than MaxOperators.
func CheckOperatorCount(n int) error {
	if n > MaxOperators {
		return fault.Invalid("The expression contains too many operators; operator count: %d", n)
	}
	return nil
}

// CheckInCount refuses an IN whose list has more than MaxInOperands.
func CheckInCount(n int) error {
	if n > MaxInOperands {
		return fault.Invalid("The IN operator is provided with too many operands; number of operands: %d", n)
	}
	return nil
}

// CheckOperandType refuses a type that an operator or function does not take.
func CheckOperandType(function string, t item.Type, allowed ...item.Type) error {
	if !slices.Contains(allowed, t) {
		return fault.Invalid("Incorrect operand type for operator or function; operator or function: %s, operand type: %s", function, t)
	}
	return nil
}

// CheckTypeName refuses an operand of attribute_type that names no type.
func CheckTypeName(name Literal) error {
	if !slices.Contains(item.Types, item.Type(name.Text)) {
		return fault.Invalid("Invalid attribute type name found; type: %s, valid types: {B,NULL,SS,BOOL,L,BS,N,NS,S,M}", name.Text)
	}
	return nil
}

// CheckBounds refuses literals that no value can lie between.
func CheckBounds(low, high Operand) error {
	l, _ := low.(Literal)
	h, _ := high.(Literal)
	const operands = "; lower bound operand: AttributeValue: %v, upper bound operand: AttributeValue: %v"
	switch a, b := item.Value(l), item.Value(h); {
	case !a.Type.Ordered() || !b.Type.Ordered():
	case a.Type != b.Type:
		return fault.Invalid("The BETWEEN operator requires same data type for lower and upper bounds"+operands, a, b)
	case item.Compare(a, b) > 0:
		return fault.Invalid("The BETWEEN operator requires upper bound to be greater than or equal to lower bound"+operands, a, b)
	}
	return nil
}
