package expr

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/item"
)

const updateParameter = "UpdateExpression"

// ParseUpdate parses an UpdateExpression. Nil text gives an update that changes nothing.
func (p *Placeholders) ParseUpdate(text *string) (Update, error) {
	return parse(p, updateParameter, text, (*parser).update)
}

func (p *parser) update() Update {
	var actions []Action
	var seen []string
	for p.token() != "" {
		section := strings.ToUpper(p.token())
		if !slices.Contains([]string{"SET", "REMOVE", "ADD", "DELETE"}, section) {
			p.unexpected()
		}
		p.advance()
		if slices.Contains(seen, section) {
			p.refuse(`The "%s" section can only be used once in an update expression;`, section)
		}
		seen = append(seen, section)
		actions = append(actions, list(p, func() Action { return p.action(section) })...)
	}
	u, err := NewUpdate(actions)
	if err != nil {
		p.refuse("%v", err)
	}
	return u
}

// typeWords are the names that AWS gives types when ADD or DELETE refuses them.
var typeWords = map[item.Type]string{
	item.String: "STRING", item.Number: "NUMBER", item.Binary: "BINARY", item.Bool: "BOOLEAN",
	item.Null: "NULL", item.List: "LIST", item.Map: "MAP",
}

func (p *parser) action(section string) Action {
	path := p.path()
	switch section {
	case "REMOVE":
		return Action{Path: path}
	case "SET":
		p.expect("=")
		return Action{Path: path, Value: p.sum()}
	}
	f, by := Function(section), p.literal()
	if !by.Type.IsSet() && (f != Accumulate || by.Type != item.Number) {
		p.refuse("Incorrect operand type for operator or function; operator: %s, operand type: %s, typeSet: ALLOWED_FOR_%s_OPERAND", f, typeWords[by.Type], f)
	}
	return Modify(path, f, by)
}

func (p *parser) sum() Operand {
	left := p.updateOperand()
	f := Function(p.token())
	if f != Plus && f != Minus {
		return left
	}
	p.advance()
	p.operators++
	right := p.updateOperand()
	p.requireType(string(f), []Operand{left, right}, item.Number)
	return Call{Function: f, Left: left, Right: right}
}

func (p *parser) updateOperand() Operand {
	switch {
	case p.token() == "(":
		return parenthesised(p, p.sum)
	case p.atLiteral():
		return p.literal()
	case !p.atCall():
		return p.path()
	}
	name, arguments := p.call(p.updateOperand)
	switch Function(name) {
	case IfNotExists:
		p.requirePath(name, arguments[0])
	case ListAppend:
		p.requireType(name, arguments, item.List)
		if slices.ContainsFunc(arguments, func(o Operand) bool { call, _ := o.(Call); return call.Function == ListAppend }) {
			p.refuse("The function is not allowed to be used this way in an expression; function: %s", name)
		}
	default:
		p.refuse("The function is not allowed in an update expression; function: %s", name)
	}
	return Call{Function: Function(name), Left: arguments[0], Right: arguments[1]}
}
