package partiql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

var keywords = []string{"SELECT", "FROM", "WHERE", "AND", "OR", "NOT", "SET", "REMOVE", "ORDER", "RETURNING", "TRUE", "FALSE", "NULL"}

func (p *parser) atName() bool {
	t := p.tokens[0]
	return t.kind == nameToken && t.text != "" || t.kind == wordToken && !slices.ContainsFunc(keywords, t.is)
}

func (p *parser) name() string {
	if !p.atName() {
		p.unexpected("a name")
	}
	return p.advance().text
}

func (p *parser) path() expr.Path {
	path := expr.Attribute(p.name())
	for {
		switch {
		case p.accept("."):
			path = append(path, expr.Step{Name: p.name()})
		case p.accept("["):
			path = append(path, p.subscript())
			p.expect("]")
		default:
			return path
		}
	}
}

func (p *parser) subscript() expr.Step {
	t := p.tokens[0]
	index, err := strconv.ParseInt(t.text, 10, 32)
	switch p.advance(); {
	case t.kind == stringToken && t.text != "":
		return expr.Step{Name: t.text}
	case t.kind != numberToken || err != nil:
		p.fail(fault.Invalid("List index is not within the allowable range; index: [%.40s]", t.text))
	}
	return expr.Step{Index: int(index)}
}

// value parses a literal or a parameter that lies within so many others.
func (p *parser) value(depth int) (v item.Value) {
	if depth > item.MaxDepth {
		p.fail(item.ErrTooDeep)
	}
	switch t := p.tokens[0]; {
	case t.kind == stringToken:
		return item.Value{Type: item.String, Text: p.advance().text}
	case t.kind == numberToken || t.is("-") || t.is("+"):
		return p.number()
	case p.accept("true"), p.accept("false"):
		return item.Value{Type: item.Bool, Text: strings.ToLower(t.text)}
	case p.accept("null"):
		return item.Value{Type: item.Null, Text: "true"}
	case p.accept("?"):
		return p.parameter(depth)
	case p.accept("["):
		return item.Value{Type: item.List, List: p.values(depth, "]")}
	case p.accept("<<"):
		return p.set(p.values(depth, ">>"))
	case p.accept("{"):
		return p.tuple(depth)
	}
	p.unexpected("a value")
	return v
}

func (p *parser) number() item.Value {
	text := p.advance().text
	if (text == "-" || text == "+") && p.tokens[0].kind == numberToken {
		text += p.advance().text
	}
	v, err := item.ParseNumber(text)
	p.fail(err)
	return v
}

func (p *parser) parameter(depth int) (v item.Value) {
	if len(p.parameters) == 0 || !p.parameters[0].Exists() {
		p.fail(errParameterCount)
		return v
	}
	if v, p.parameters = p.parameters[0], p.parameters[1:]; depth+v.Depth() > item.MaxDepth+1 {
		p.fail(item.ErrTooDeep)
	}
	return v
}

func (p *parser) values(depth int, end string) (members []item.Value) {
	if !p.accept(end) {
		p.each(func() { members = append(members, p.value(depth+1)) })
		p.expect(end)
	}
	return members
}

func (p *parser) set(members []item.Value) item.Value {
	if len(members) == 0 || slices.ContainsFunc(members, func(m item.Value) bool { return !m.Type.Ordered() || m.Type != members[0].Type }) {
		p.fail(fault.Invalid("Unsupported data type in Bag. DynamoDB only supports non-empty bags of either numbers or strings"))
		return item.Value{}
	}
	set, err := item.NewSet(members[0].Type+"S", members)
	p.fail(err)
	return set
}

func (p *parser) tuple(depth int) item.Value {
	attributes := []item.Attribute{}
	if !p.accept("}") {
		p.each(func() {
			name := p.value(depth)
			if name.Type != item.String {
				p.unexpected("a name in single quotes before this")
			}
			p.expect(":")
			attributes = append(attributes, item.Attribute{Name: name.Text, Value: p.value(depth + 1)})
		})
		p.expect("}")
	}
	return item.Value{Type: item.Map, Map: item.New(attributes...)}
}

// acceptCall reads a function's name and the parenthesis after it.
func (p *parser) acceptCall(name string) bool {
	return p.tokens[0].is(name) && p.tokens[1].is("(") && p.accept(name) && p.accept("(")
}

// arguments parses the rest of a call.
func (p *parser) arguments(n int, argument func() expr.Operand) []expr.Operand {
	operands := make([]expr.Operand, n)
	for i := range operands {
		if i > 0 {
			p.expect(",")
		}
		operands[i] = argument()
	}
	p.expect(")")
	return operands
}

func (p *parser) term() expr.Operand {
	if p.atName() {
		return p.path()
	}
	return expr.Literal(p.value(1))
}

var updateFunctions = map[string]expr.Function{
	"list_append": expr.ListAppend, "if_not_exists": expr.IfNotExists, "set_add": expr.Accumulate, "set_delete": expr.Discard,
}

func (p *parser) sum() expr.Operand {
	left := p.updateOperand()
	for p.tokens[0].is("+") || p.tokens[0].is("-") {
		left = expr.Call{Function: expr.Function(p.advance().text), Left: left, Right: p.updateOperand()}
	}
	return left
}

func (p *parser) updateOperand() expr.Operand {
	for name, f := range updateFunctions {
		if p.acceptCall(name) {
			arguments := p.arguments(2, p.sum)
			return expr.Call{Function: f, Left: arguments[0], Right: arguments[1]}
		}
	}
	return p.term()
}

func (p *parser) operand() expr.Operand {
	if p.acceptCall("size") {
		return expr.Size{Of: p.arguments(1, p.term)[0]}
	}
	return p.term()
}

func (p *parser) disjunction() *expr.Condition { return p.joined(expr.Or, p.conjunction) }
func (p *parser) conjunction() *expr.Condition { return p.joined(expr.And, p.negation) }

func (p *parser) joined(op expr.Operator, term func() *expr.Condition) *expr.Condition {
	terms := []*expr.Condition{term()}
	for p.accept(string(op)) {
		terms = append(terms, term())
	}
	return expr.Join(op, terms...)
}

func (p *parser) negation() *expr.Condition {
	if p.accept("NOT") {
		return expr.Join(expr.Not, p.negation())
	}
	if p.accept("(") {
		defer p.expect(")")
		return p.disjunction()
	}
	for op, n := range map[expr.Operator]int{expr.BeginsWith: 2, expr.Contains: 2, expr.HasType: 2, expr.Exists: 1, expr.NotExists: 1} {
		if p.acceptCall(string(op)) {
			return expr.Test(op, p.arguments(n, p.operand)...)
		}
	}
	left := p.operand()
	is, negated := p.accept("IS"), p.accept("NOT")
	c := p.predicate(left, is)
	if negated {
		return expr.Join(expr.Not, c)
	}
	return c
}

func (p *parser) predicate(left expr.Operand, is bool) *expr.Condition {
	if is && p.oneOf("MISSING", "NULL") == "MISSING" {
		return expr.Test(expr.NotExists, left)
	} else if is {
		return expr.Test(expr.HasType, left, expr.Literal{Type: item.String, Text: string(item.Null)})
	}
	c := expr.Test(expr.Operator(strings.Replace(p.oneOf("=", "<>", "!=", "<", "<=", ">", ">=", "BETWEEN", "IN"), "!=", "<>", 1)), left)
	switch c.Operator {
	case expr.Between:
		low := p.operand()
		p.expect("AND")
		c.Operands = append(c.Operands, low, p.operand())
	case expr.In:
		end := map[string]string{"[": "]", "(": ")"}[p.oneOf("[", "(")]
		p.each(func() { c.Operands = append(c.Operands, p.operand()) })
		p.expect(end)
	default:
		c.Operands = append(c.Operands, p.operand())
	}
	return c
}
