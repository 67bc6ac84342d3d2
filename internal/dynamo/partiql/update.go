package partiql

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/expr"
)

// setFunctions change the set that they are assigned to, and can be used in no other way.
var setFunctions = map[string]expr.Function{"set_add": expr.Accumulate, "set_delete": expr.Discard}

func (t *translator) update(assignments []assignment) expr.Update {
	t.operators = 0
	actions := make([]expr.Action, len(assignments))
	for i, a := range assignments {
		actions[i].Path = t.path(a.target)
		switch {
		case a.value == nil:
		case a.value.kind == callNode && setFunctions[a.value.op] != "":
			actions[i].Value = t.setChange(actions[i].Path, a.value)
		default:
			actions[i].Value = t.assigned(a.value)
		}
	}
	u, err := expr.NewUpdate(actions)
	t.fail(err)
	return u
}

func (t *translator) setChange(target expr.Path, call *node) expr.Operand {
	name := strings.ToUpper(call.op)
	if len(call.args) != 2 {
		t.refuseAt(call, "%s must have exactly two arguments", name)
		return nil
	}
	if !call.args[0].isPath() || !slices.Equal(t.path(call.args[0]), target) {
		t.refuseAt(call, "The first argument to %s must equal the assignment value", name)
	}
	members, _ := t.assigned(call.args[1]).(expr.Literal)
	if !members.Type.IsSet() {
		t.refuseAt(call.args[0], "The second argument to %s must be a value with type SET", name)
	}
	return expr.Call{Function: setFunctions[call.op], Left: target, Right: members}
}

// assigned translates the value of an assignment, or a part of it.
func (t *translator) assigned(n *node) expr.Operand {
	switch f := expr.Function(n.op); {
	case n.isPath():
		return t.path(n)
	case n.kind == operatorNode && (f == expr.Plus || f == expr.Minus), n.kind == callNode && (f == expr.ListAppend || f == expr.IfNotExists):
		t.countOperator()
		if !t.takes(n, 2) {
			break
		}
		if f == expr.IfNotExists {
			return expr.Call{Function: f, Left: t.pathOperand(n), Right: t.assigned(n.args[1])}
		}
		return expr.Call{Function: f, Left: t.assigned(n.args[0]), Right: t.assigned(n.args[1])}
	case n.kind == operatorNode:
		t.refuse("The operator is not supported in update expressions; operator: %s", n.op)
	case n.kind == typeTestNode:
		t.refuse("IS operator is not supported in update expressions")
	case n.kind == callNode:
		t.refuseAt(n, "Unrecognized function: %s", n.op)
	default:
		return expr.Literal(t.value(n))
	}
	return expr.Literal{}
}
