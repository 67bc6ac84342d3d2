// Package partiql parses the part of PartiQL that DynamoDB speaks, into the
// trees of package expr. Parameters become literals as they are met.
package partiql

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// MaxLength is AWS's limit on a statement. It also bounds the parser's recursion.
const MaxLength = 8192

// Kind is a statement's first word.
type Kind string

// The kinds of statement.
const (
	Select Kind = "SELECT"
	Insert Kind = "INSERT"
	Update Kind = "UPDATE"
	Delete Kind = "DELETE"
	// Exists is a SELECT that a transaction uses as a condition.
	Exists Kind = "EXISTS"
)

// A Statement is a parsed statement.
type Statement struct {
	Kind  Kind
	Table string
	Where *expr.Condition

	Index      *string     // of a Select
	Columns    []expr.Path // of a Select; nil for *
	OrderBy    []string
	Descending []bool // for each of OrderBy

	Item   item.Item   // of an Insert
	Update expr.Update // of an Update
	// Returning is the RETURNING clause as the ReturnValues parameter would spell it.
	Returning string
}

// A parser descends over one statement. Its first error ends the input.
type parser struct {
	tokens     []token
	parameters []item.Value
	err        error
}

var errParameterCount = fault.Invalid("Number of parameters in request and statement don't match.")

// Parse parses a statement with the values of its question marks.
func Parse(text string, parameters []item.Value) (*Statement, error) {
	if len(text) > MaxLength {
		return nil, fault.Invalid("The statement is longer than the limit of %d characters", MaxLength)
	}
	p := parser{tokens: lex(text), parameters: parameters}
	s := p.statement()
	if p.accept(";"); p.tokens[0].kind != endToken {
		p.unexpected("the end of the statement")
	}
	if len(p.parameters) > 0 {
		p.fail(errParameterCount)
	}
	return s, p.err
}

func (p *parser) fail(err error) {
	if err != nil {
		p.err, p.tokens = cmp.Or(p.err, err), p.tokens[len(p.tokens)-1:]
	}
}

func (p *parser) unexpected(expected string) {
	t := p.tokens[0]
	found := fmt.Sprintf("%.40q", t.text)
	if t.kind == endToken {
		found = "the end"
	}
	p.fail(fault.Invalid("Statement wasn't well formed, can't be processed: Expected %s at character %d, but found %s", expected, t.offset+1, found))
}

func (p *parser) advance() token {
	t := p.tokens[0]
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && strings.EqualFold(t.text, text)
}

func (p *parser) accept(text string) bool {
	if !p.tokens[0].is(text) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(text)
	}
}

// oneOf reads one of some keywords.
func (p *parser) oneOf(words ...string) string {
	for _, word := range words {
		if p.accept(word) {
			return word
		}
	}
	p.unexpected(strings.Join(words, " or "))
	return ""
}

// each parses one or more members with commas between them.
func (p *parser) each(member func()) {
	for member(); p.accept(","); {
		member()
	}
}

func (p *parser) statement() *Statement {
	s := &Statement{Kind: Kind(p.oneOf("SELECT", "INSERT", "UPDATE", "DELETE", "EXISTS"))}
	switch s.Kind {
	case Select:
		p.selection(s)
	case Exists:
		p.expect("(")
		p.expect("SELECT")
		p.selection(s)
		p.expect(")")
	case Insert:
		p.expect("INTO")
		s.Table = p.name()
		p.expect("VALUE")
		if v := p.value(0); v.Type == item.Map {
			s.Item = v.Map
		} else {
			p.fail(fault.Invalid("Unsupported operation: Inserting anything but a single item is not supported"))
		}
	case Update:
		s.Table = p.name()
		s.Update = p.update()
		p.target(s)
	case Delete:
		p.expect("FROM")
		s.Table = p.name()
		if p.target(s); s.Returning != "" && s.Returning != "ALL_OLD" {
			p.fail(fault.Invalid("Invalid returning clause: Only RETURNING ALL OLD * is allowed in DELETE statements"))
		}
	}
	return s
}

func (p *parser) selection(s *Statement) {
	if !p.accept("*") {
		p.each(func() { s.Columns = append(s.Columns, p.path()) })
	}
	p.expect("FROM")
	if s.Table = p.name(); p.accept(".") {
		s.Index = new(p.name())
	}
	if p.accept("WHERE") {
		s.Where = p.disjunction()
	}
	if p.accept("ORDER") {
		p.expect("BY")
		p.each(func() {
			s.OrderBy = append(s.OrderBy, p.name())
			s.Descending = append(s.Descending, !p.accept("ASC") && p.accept("DESC"))
		})
	}
}

// target parses the clauses that end an UPDATE or a DELETE.
func (p *parser) target(s *Statement) {
	if p.accept("WHERE") {
		s.Where = p.disjunction()
	}
	if p.accept("RETURNING") {
		s.Returning = strings.Replace(p.oneOf("ALL", "MODIFIED"), "MODIFIED", "UPDATED", 1) + "_" + p.oneOf("OLD", "NEW")
		p.expect("*")
	}
}

func (p *parser) update() expr.Update {
	var actions []expr.Action
	for actions == nil || p.tokens[0].is("SET") || p.tokens[0].is("REMOVE") {
		set := p.oneOf("SET", "REMOVE") == "SET"
		p.each(func() {
			a := expr.Action{Path: p.path()}
			if set {
				p.expect("=")
				a.Value = p.sum()
			}
			actions = append(actions, a)
		})
	}
	u, err := expr.NewUpdate(actions)
	p.fail(err)
	return u
}
