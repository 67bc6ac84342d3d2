package partiql

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

const unexpectedComponent = "Unexpected path component"

// path returns at least one step, even for what it refuses.
func (t *translator) path(n *node) expr.Path {
	switch n.kind {
	case nameNode:
		return expr.Path{t.member(n)}
	case stepNode:
		return append(t.path(n.args[0]), t.subscript(n.args[1]))
	}
	t.refuseAt(n, unexpectedComponent)
	return make(expr.Path, 1)
}

func (t *translator) member(n *node) expr.Step {
	if n.token.text == "" {
		t.refuse("Path component cannot be an empty string")
	}
	return expr.Step{Name: n.token.text}
}

func (t *translator) subscript(n *node) expr.Step {
	if n.kind == nameNode || n.isString() {
		return t.member(n)
	}
	if !n.isNumber() || !isInteger(n) {
		t.refuseAt(n, unexpectedComponent)
	}
	index, err := strconv.ParseInt(signed(n), 10, 32)
	if err != nil || index < 0 {
		t.refuseAt(n, "List index is not within the allowable range; index: [%s]", signed(n))
	}
	return expr.Step{Index: int(index)}
}

func isInteger(number *node) bool { return !strings.ContainsAny(number.token.text, ".eE") }

func signed(number *node) string { return strings.Repeat("-", number.minuses%2) + number.token.text }

// A place is where a literal lies within the value that it is part of.
type place struct {
	path  string
	depth int
}

var top = place{"root", 1}

func (p place) within(step string) place { return place{p.path + step, p.depth + 1} }

// value translates a literal, or a parameter, which can stand only for a whole value.
func (t *translator) value(n *node) item.Value {
	if n.kind == parameterNode {
		return t.parameters[n.index]
	}
	return t.literal(n, top)
}

func (t *translator) literal(n *node, at place) item.Value {
	if at.depth > item.MaxDepth {
		t.fail(item.ErrTooDeep)
		return item.Value{}
	}
	switch n.kind {
	case literalNode:
		return t.scalar(n, at)
	case bagNode:
		return t.set(n, at)
	case listNode:
		list := item.Value{Type: item.List}
		for i, member := range n.args {
			list.List = append(list.List, t.literal(member, at.within(fmt.Sprintf("[%d]", i))))
		}
		return list
	case tupleNode:
		member := func(name string, v *node) item.Value { return t.literal(v, at.within("."+name)) }
		return item.Value{Type: item.Map, Map: t.tuple(n, member)}
	case callNode, operatorNode:
		t.refuseAt(n, "Unsupported data type: %s under key %s", n.op, at.path)
	default:
		t.refuseAt(n, "Unsupported data type: %s under key %s", n.kind, at.path)
	}
	return item.Value{}
}

func (t *translator) scalar(n *node, at place) item.Value {
	switch token := n.token; {
	case token.kind == stringToken:
		return item.Value{Type: item.String, Text: token.text}
	case token.kind == numberToken:
		return t.number(n, at)
	case token.kind == ionToken:
		t.refuseAt(n, "Ion Literals are not supported under key %s", at.path)
	case token.is("null"):
		return item.Value{Type: item.Null, Text: "true"}
	case token.is("missing"):
		t.refuseAt(n, "Unsupported data type: Missing under key %s", at.path)
	default:
		return item.Value{Type: item.Bool, Text: token.text}
	}
	return item.Value{}
}

func (t *translator) number(n *node, at place) item.Value {
	v, err := item.ParseNumber(signed(n))
	if err != nil {
		t.refuse("%v under %s", fault.Older(err), at.path)
	}
	if v.Text == "0" && n.minuses > 0 && !isInteger(n) {
		t.refuseAt(n, "Negative zero decimal is not supported under key %s", at.path)
	}
	return v
}

func (t *translator) set(n *node, at place) item.Value {
	if len(n.args) == 0 {
		t.refuse("Empty bags are not supported")
	}
	var members []item.Value
	for _, member := range n.args {
		if !member.isNumber() && !member.isString() || member.token.kind != n.args[0].token.kind {
			t.refuseAt(member, "Unsupported data type in Bag. DynamoDB only supports either numbers or strings in bags")
		}
		members = append(members, t.literal(member, at))
	}
	if t.err != nil {
		return item.Value{}
	}
	set, err := item.NewSet(members[0].Type+"S", members)
	t.fail(fault.Older(err))
	return set
}

func (t *translator) tuple(n *node, member func(name string, v *node) item.Value) item.Item {
	attributes := []item.Attribute{}
	for i := 0; i < len(n.args); i += 2 {
		name := n.args[i]
		if !name.isString() {
			t.refuseAt(name, "The name of an attribute in a tuple must be a string in single quotes")
		}
		attributes = append(attributes, item.Attribute{Name: name.token.text, Value: member(name.token.text, n.args[i+1])})
	}
	return item.New(attributes...)
}

// item translates what an INSERT writes.
func (t *translator) item(n *node) item.Item {
	switch {
	case n == nil:
	case n.kind == tupleNode:
		return t.tuple(n, func(_ string, v *node) item.Value { return t.value(v) })
	case n.kind == parameterNode && t.value(n).Type == item.Map:
		return t.value(n).Map
	}
	t.refuse(`Unsupported operation: Inserting multiple items in a single statement is not supported, use "INSERT INTO tableName VALUE item" instead`)
	return nil
}
