package partiql

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

var comparisons = map[string]expr.Operator{
	"=": expr.Equal, "<>": expr.NotEqual, "!=": expr.NotEqual, "<": expr.Less, "<=": expr.LessOrEqual,
	">": expr.Greater, ">=": expr.GreaterOrEqual, "between": expr.Between,
}

// predicates has the functions that are conditions, with the number of their operands.
var predicates = map[expr.Operator]int{expr.Exists: 1, expr.NotExists: 1, expr.HasType: 2, expr.BeginsWith: 2, expr.Contains: 2}

func (t *translator) countOperator() {
	t.operators++
	t.fail(expr.CheckOperatorCount(t.operators))
}

func (t *translator) where(n *node) *expr.Condition {
	return t.condition(n, "WHERE clause must contain an expression that resolves to a boolean")
}

// condition is given the complaint to make if the node is only a value.
func (t *translator) condition(n *node, complaint string) *expr.Condition {
	t.countOperator()
	switch {
	case t.err != nil:
	case n.isOperator("and"), n.isOperator("or"):
		const complaint = "The arguments to AND/OR must be Expressions"
		return expr.Join(expr.Operator(strings.ToUpper(n.op)), t.condition(n.args[0], complaint), t.condition(n.args[1], complaint))
	case n.isOperator("not"):
		return expr.Join(expr.Not, t.condition(n.args[0], "The argument to NOT must be a Type or Expression"))
	case n.isOperator("in"):
		return t.membership(n.args[0], n.args[1])
	case n.kind == operatorNode && comparisons[n.op] != "":
		return t.comparison(comparisons[n.op], n.args)
	case n.kind == typeTestNode:
		return t.typeTest(n)
	case isPredicate(n):
		return t.predicate(n)
	case n.kind == operatorNode, n.kind == callNode && n.op != "size":
		t.misplaced(n)
	default:
		t.refuse("%s", complaint)
	}
	return nil
}

func isPredicate(n *node) bool { return n.kind == callNode && predicates[expr.Operator(n.op)] > 0 }

func isCondition(n *node) bool {
	return isPredicate(n) || n.kind == typeTestNode || n.isOperator("not") || n.kind == operatorNode && precedences[n.op] < precedences["+"]
}

// misplaced refuses an operator or a function that a condition cannot have here.
func (t *translator) misplaced(n *node) {
	switch {
	case n.kind == operatorNode:
		t.refuse("Unsupported operator in Condition Expression. Operator: %s", n.op)
	case isPredicate(n):
		t.refuse("The function is not allowed to be used this way in an expression; function: %s", n.op)
	default:
		t.refuseAt(n, "Unrecognized function: %s", n.op)
	}
}

func (t *translator) operand(n *node) expr.Operand {
	switch {
	case n.isPath():
		return t.path(n)
	case n.kind == callNode && n.op == "size":
		t.countOperator()
		if t.takes(n, 1) {
			return expr.Size{Of: t.pathOperand(n)}
		}
	case n.kind == callNode, n.kind == operatorNode:
		t.misplaced(n)
	default:
		return expr.Literal(t.value(n))
	}
	return expr.Literal{}
}

func (t *translator) operands(nodes []*node) []expr.Operand {
	operands := make([]expr.Operand, len(nodes))
	for i, n := range nodes {
		operands[i] = t.operand(n)
	}
	return operands
}

// takes reports whether an operator or function has so many operands, and refuses it if not.
func (t *translator) takes(n *node, operands int) bool {
	if len(n.args) != operands {
		t.refuse("Incorrect number of operands for operator or function; operator or function: %s, number of operands: %d", n.op, len(n.args))
	}
	return len(n.args) == operands
}

// pathOperand translates the first operand of a function that needs a path there.
func (t *translator) pathOperand(call *node) expr.Path {
	if !call.args[0].isPath() {
		t.refuse("Operator or function requires a document path; operator or function: %s", call.op)
	}
	return t.path(call.args[0])
}

func (t *translator) requireType(op expr.Operator, operands []expr.Operand, allowed ...item.Type) {
	for _, operand := range operands {
		if l, ok := operand.(expr.Literal); ok {
			t.fail(expr.CheckOperandType(string(op), l.Type, allowed...))
		}
	}
}

func (t *translator) comparison(op expr.Operator, args []*node) *expr.Condition {
	if op == expr.Equal || op == expr.NotEqual {
		if i := slices.IndexFunc(args, isCondition); i >= 0 {
			return t.truthTest(op, args[i], args[1-i])
		}
		return expr.Test(op, t.operands(args)...)
	}
	c := expr.Test(op, t.operands(args)...)
	t.requireType(op, c.Operands, item.String, item.Number, item.Binary)
	if op == expr.Between {
		t.fail(expr.CheckBounds(c.Operands[1], c.Operands[2]))
	}
	return c
}

// truthTest translates a condition that is compared with true or false.
func (t *translator) truthTest(op expr.Operator, condition, other *node) *expr.Condition {
	c := t.where(condition)
	truth, _ := t.operand(other).(expr.Literal)
	if truth.Type != item.Bool {
		t.refuseAt(other, "A condition can only be compared with true or false")
	}
	if (truth.Text == "true") == (op == expr.Equal) {
		return c
	}
	return expr.Join(expr.Not, c)
}

func (t *translator) membership(left, list *node) *expr.Condition {
	tested := t.operand(left)
	if list.kind != listNode && list.kind != bagNode || len(list.args) == 0 {
		t.refuseAt(list, "The IN operator must be followed by a list with at least one member")
	}
	t.fail(expr.CheckInCount(len(list.args)))
	return expr.Test(expr.In, append([]expr.Operand{tested}, t.operands(list.args)...)...)
}

func (t *translator) typeTest(n *node) *expr.Condition {
	left := n.args[0]
	if !left.isPath() && left.kind != literalNode {
		t.refuse("The left hand side argument to IS must be a Variable Reference, Literal, or Path")
	}
	tested := t.operand(left)
	if n.op == "Missing" {
		return expr.Test(expr.NotExists, tested)
	}
	wanted, ok := itemTypes[n.op]
	if !ok {
		t.refuseAt(n, "Unsupported data type for IS operator: %sType. "+
			"Supported data types are [MISSING, NULL, BOOLEAN, BLOB, STRING, NUMERIC, STRUCT, TUPLE, LIST]", n.op)
	}
	return expr.Test(expr.HasType, tested, expr.Literal{Type: item.String, Text: string(wanted)})
}

func (t *translator) predicate(n *node) *expr.Condition {
	op := expr.Operator(n.op)
	if !t.takes(n, predicates[op]) {
		return nil
	}
	if op == expr.Exists || op == expr.NotExists {
		return expr.Test(op, t.pathOperand(n))
	}
	c := expr.Test(op, t.operands(n.args)...)
	switch op {
	case expr.BeginsWith:
		t.requireType(op, c.Operands, item.String, item.Binary)
	case expr.HasType:
		t.requireType(op, c.Operands[1:], item.String)
		if l, ok := c.Operands[1].(expr.Literal); ok {
			t.fail(expr.CheckTypeName(l))
		}
	}
	return c
}
