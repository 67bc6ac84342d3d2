package expr

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/item"
)

// ParseCondition parses the condition, filter or key condition in the named
// parameter. Nil text gives a nil result.
func (p *Placeholders) ParseCondition(parameter string, text *string) (*Condition, error) {
	return parse(p, parameter, text, (*parser).disjunction)
}

func (p *parser) disjunction() *Condition { return p.joined(Or, p.conjunction) }
func (p *parser) conjunction() *Condition { return p.joined(And, p.negation) }

func (p *parser) joined(op Operator, term func() *Condition) *Condition {
	terms := []*Condition{term()}
	for p.accept(string(op)) {
		terms = append(terms, term())
		p.operators++
	}
	return Join(op, terms...)
}

func (p *parser) negation() *Condition {
	switch {
	case p.accept(string(Not)):
		p.operators++
		return Join(Not, p.negation())
	case p.token() == "(" && !p.atParenthesisedOperand():
		return parenthesised(p, p.disjunction)
	case p.atCall() && p.token() != "size":
		return p.function()
	}
	return p.comparison()
}

// pastGroup returns the offset after the parenthesis that closes the one at start.
func (p *parser) pastGroup(start int) int {
	depth := 0
	for i := start; i < len(p.text); i++ {
		switch p.text[i] {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(p.text)
}

// atParenthesisedOperand tells "(a) = b" from "(a = b)".
func (p *parser) atParenthesisedOperand() bool {
	after := *p
	after.start, after.end = p.scan(p.pastGroup(p.start))
	_, ok := after.comparator()
	return ok
}

func parenthesised[T any](p *parser, inner func() T) T {
	p.expect("(")
	if p.token() == "(" && p.meaning == "" {
		if start, end := p.scan(p.pastGroup(p.start)); p.text[start:end] == ")" {
			p.refuse("The expression has redundant parentheses;")
		}
	}
	defer p.expect(")")
	return inner()
}

func (p *parser) comparator() (Operator, bool) {
	for _, op := range []Operator{Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual, Between, In} {
		if p.accept(string(op)) {
			return op, true
		}
	}
	return "", false
}

func (p *parser) comparison() *Condition {
	left := p.operand()
	op, ok := p.comparator()
	c := Test(op, left)
	p.operators++
	switch _, isSize := left.(Size); {
	case !ok && isSize:
		p.misplaced("size")
	case !ok:
		p.unexpected()
	case op == In:
		p.expect("(")
		c.Operands = append(c.Operands, list(p, p.operand)...)
		p.expect(")")
		p.refuseFor(CheckInCount(len(c.Operands) - 1))
	case op == Between:
		low := p.operand()
		p.expect(string(And))
		c.Operands = append(c.Operands, low, p.operand())
		p.refuseFor(CheckBounds(c.Operands[1], c.Operands[2]))
	default:
		c.Operands = append(c.Operands, p.operand())
		p.requireDistinct(op, c.Operands)
	}
	if op != Equal && op != NotEqual && op != In {
		p.requireType(string(op), c.Operands, item.String, item.Number, item.Binary)
	}
	return c
}

func (p *parser) requireDistinct(op Operator, operands []Operand) {
	a, _ := operands[0].(Path)
	if b, ok := operands[1].(Path); ok && slices.Equal(a, b) {
		p.refuse("The first operand must be distinct from the remaining operands for this operator or function; operator: %s, first operand: %v", op, a)
	}
}

func (p *parser) misplaced(function string) {
	if function == string(IfNotExists) || function == string(ListAppend) {
		p.refuse("The function is not allowed in a condition expression; function: %s", function)
	}
	p.refuse("The function is not allowed to be used this way in an expression; function: %s", function)
}

func (p *parser) function() *Condition {
	name, arguments := p.call(p.operand)
	c := Test(Operator(name), arguments[:len(arguments)-1]...)
	switch c.Operator {
	case Exists, NotExists:
		p.requirePath(name, arguments[0])
	case BeginsWith:
		p.requireType(name, arguments, item.String, item.Binary)
		p.requireDistinct(c.Operator, arguments)
	case Contains:
		p.requireDistinct(c.Operator, arguments)
	case HasType:
		p.requireType(name, arguments[1:], item.String)
		if l, ok := arguments[1].(Literal); !ok {
			p.refuse("Incorrect operand type for operator or function; operator or function: %s, operand type: {NS,SS,L,BS,N,M,B,BOOL,NULL,S}", name)
		} else {
			p.refuseFor(CheckTypeName(l))
		}
	default:
		p.misplaced(name)
	}
	if _, compared := p.comparator(); compared {
		p.misplaced(name)
		p.operand()
	}
	return c
}

func (p *parser) operand() Operand {
	switch {
	case p.token() == "(":
		return parenthesised(p, p.operand)
	case p.atLiteral():
		return p.literal()
	case p.atCall():
		name, arguments := p.call(p.operand)
		if name != "size" {
			p.misplaced(name)
		}
		p.requireType(name, arguments, item.String, item.Binary, item.StringSet, item.NumberSet, item.BinarySet, item.List, item.Map)
		return Size{Of: arguments[0]}
	}
	return p.path()
}
