package partiql

import "strings"

const (
	notPrecedence  = 3
	signPrecedence = 8
)

// precedences has the infix operators. All associate to the left.
var precedences = map[string]int{
	"or": 1, "and": 2,
	"=": 4, "<>": 4, "!=": 4, "is": 4, "in": 4,
	"<": 5, "<=": 5, ">": 5, ">=": 5, "between": 5, "like": 5,
	"+": 6, "-": 6, "||": 6,
	"*": 7, "/": 7, "%": 7,
}

func operation(t token, args ...*node) *node {
	return &node{kind: operatorNode, token: t, op: t.text, args: args}
}

func (p *parser) expression() *node { return p.binding(0) }

// binding parses an expression whose operators all bind tighter than floor.
func (p *parser) binding(floor int) *node {
	left := p.prefixed()
	for {
		negated := p.at("not", "in") || p.at("not", "between") || p.at("not", "like")
		operator := p.peek()
		if negated {
			operator = p.tokens[1]
		}
		if !operator.isInfix() || precedences[operator.text] <= floor {
			return left
		}
		if negated {
			not := p.advance()
			left = operation(not, p.infix(left))
		} else {
			left = p.infix(left)
		}
	}
}

// infix parses an operator and what follows it.
func (p *parser) infix(left *node) *node {
	operator := p.advance()
	precedence := precedences[operator.text]
	switch {
	case p.atEnd():
		p.fail("Missing right-hand side expression of infix operator")
	case operator.is("is") && p.at("not"):
		not := p.advance()
		return operation(not, p.typeTest(left))
	case operator.is("is"):
		return p.typeTest(left)
	case operator.is("in") && p.at("("): // a list, even of one
		return operation(operator, left, p.collection(listNode, ")"))
	}
	n := operation(operator, left, p.binding(precedence))
	if operator.is("between") {
		p.expect("and")
		if p.atEnd() {
			p.fail("Expected expression after AND")
		}
		n.args = append(n.args, p.binding(precedence))
	}
	return n
}

func (p *parser) typeTest(left *node) *node {
	t := p.advance()
	name := t.text
	if next := p.peek(); next.kind == keywordToken && typeNames[name+" "+next.text] != "" {
		name += " " + p.advance().text
	}
	if t.kind != keywordToken || typeNames[name] == "" {
		p.fail("Expected type name")
	}
	// Only types that are refused later have a length or a zone.
	if itemTypes[typeNames[name]] == "" && name != "missing" {
		if p.at("(") {
			p.collection(listNode, ")")
		}
		p.accept("with", "time", "zone")
	}
	return &node{kind: typeTestNode, token: left.token, op: typeNames[name], args: []*node{left}}
}

func (p *parser) prefixed() *node {
	if p.at("not") {
		not := p.advance()
		return operation(not, p.binding(notPrecedence))
	}
	if !p.at("-") && !p.at("+") {
		return p.steps(p.term())
	}
	sign := p.advance()
	operand := p.binding(signPrecedence)
	if !operand.isNumber() {
		return operation(sign, operand)
	}
	if sign.is("-") {
		operand.minuses++
	}
	return operand
}

// steps parses whatever leads into a value.
func (p *parser) steps(n *node) *node {
	for {
		var subscript *node
		switch {
		case p.accept("."):
			subscript = &node{kind: literalNode, token: p.advance()}
			if subscript.token.kind != nameToken {
				p.fail("Invalid path dot component")
			}
			subscript.token.kind = stringToken
		case p.accept("["):
			subscript = p.expression()
			p.expect("]")
		default:
			return n
		}
		n = &node{kind: stepNode, token: n.token, args: []*node{n, subscript}}
	}
}

func (p *parser) term() *node {
	if c := p.statement(); c != nil {
		return &node{kind: statementNode, token: c.first, clauses: c}
	}
	switch t := p.peek(); {
	case t.kind == numberToken, t.kind == stringToken, t.kind == ionToken, t.is("true"), t.is("false"), t.is("null"), t.is("missing"):
		return &node{kind: literalNode, token: p.advance()}
	case t.isInfix():
		p.fail("Unexpected operator")
	case (t.kind == nameToken || t.kind == keywordToken) && p.tokens[1].is("("):
		return p.call()
	case t.kind == nameToken, t.is("@") && p.tokens[1].kind == nameToken:
		p.accept("@")
		return &node{kind: nameNode, token: p.advance()}
	case t.is("?"):
		p.parameters++
		return &node{kind: parameterNode, token: p.advance(), index: p.parameters - 1}
	case t.is("("):
		return p.parenthesised()
	case t.is("["):
		return p.collection(listNode, "]")
	case t.is("<<"):
		return p.collection(bagNode, ">>")
	case t.is("{"):
		return p.tuple()
	case t.kind == keywordToken && !particles[t.text]:
		p.fail("Unexpected keyword")
	default:
		p.fail("Unexpected term")
	}
	return &node{}
}

func (p *parser) call() *node {
	n := &node{kind: callNode, token: p.advance()}
	n.op = strings.ToLower(n.token.text)
	if n.op != "count" || !p.accept("(", "*", ")") {
		n.args = p.collection(listNode, ")").args
	}
	return n
}

// parenthesised parses one expression in parentheses, or a list of several.
func (p *parser) parenthesised() *node {
	list := p.collection(listNode, ")")
	switch len(list.args) {
	case 0:
		p.fail("Unexpected term")
	case 1:
		return list.args[0]
	}
	return list
}

// collection parses an opening symbol, any members, and the closing symbol.
func (p *parser) collection(kind nodeKind, end string) *node {
	n := &node{kind: kind, token: p.advance()}
	if !p.accept(end) {
		p.each(func() { n.args = append(n.args, p.expression()) })
		p.expect(end)
	}
	return n
}

func (p *parser) tuple() *node {
	n := &node{kind: tupleNode, token: p.advance()}
	if !p.accept("}") {
		p.each(func() {
			name := p.expression()
			p.expect(":")
			n.args = append(n.args, name, p.expression())
		})
		p.expect("}")
	}
	return n
}
