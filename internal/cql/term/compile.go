package term

import (
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Prepare compiles an expression for a receiver, and records its bind markers
// in the scope. If the receiver has no type, the expression must tell its own.
func Prepare(scope *statement.Scope, t syntax.Term, to statement.Column) (Term, error) {
	return Compiler{Scope: scope}.Prepare(t, to)
}

// Compiler is Prepare for the expressions of a selection, which also read rows.
type Compiler struct {
	Scope *statement.Scope
	// Extend is asked first about every node, and returns nil for one that it
	// leaves to the compiler.
	Extend func(syntax.Term) (Term, error)
}

// Prepare is like the function of that name.
func (c Compiler) Prepare(t syntax.Term, to statement.Column) (Term, error) {
	return (&compilation{Compiler: c, keyspace: to.Keyspace, table: to.Table}).compile(t, to)
}

// compilation remembers what it has found out about each node. Choosing among
// overloads asks about an argument many times, at every level of nesting.
type compilation struct {
	Compiler
	keyspace, table string
	markers         int // how many have been compiled

	extensions map[syntax.Term]outcome[Term]
	overloads  map[callSite]outcome[*function.Function]
}

type outcome[T any] struct {
	value T
	err   error
}

func remember[K comparable, T any](memo *map[K]outcome[T], key K, find func() (T, error)) (T, error) {
	known, ok := (*memo)[key]
	if !ok {
		known.value, known.err = find()
		if *memo == nil {
			*memo = map[K]outcome[T]{}
		}
		(*memo)[key] = known
	}
	return known.value, known.err
}

func (c *compilation) inSelection() bool { return c.Extend != nil }

func (c *compilation) extension(t syntax.Term) (Term, error) {
	if !c.inSelection() {
		return nil, nil
	}
	return remember(&c.extensions, t, func() (Term, error) { return c.Extend(t) })
}

func (c *compilation) compile(t syntax.Term, to statement.Column) (Term, error) {
	compiled, err := c.compileFitting(t, to)
	if err != nil || to.Type == nil || compiled.Type().SameValues(to.Type) {
		return compiled, err
	}
	return fold(&reinterpreted{to.Type, compiled}, []Term{compiled})
}

// compileFitting returns a term whose type fits the receiver's, if only weakly.
func (c *compilation) compileFitting(t syntax.Term, to statement.Column) (Term, error) {
	if extended, err := c.extension(t); extended != nil || err != nil {
		if err == nil && to.Type != nil && function.FitOf(extended.Type(), to.Type) == function.NoFit {
			return nil, cqlerr.Invalid("%s is not of the expected type: %s", t, to.Type)
		}
		return extended, err
	}
	if inner := parenthesized(t, to.Type); inner != nil {
		return c.compile(inner, to)
	}
	if isCall(t) {
		return c.compileCall(t, to)
	}
	if to.Type == nil {
		var err error
		if to.Type, err = c.infer(t, false); err != nil {
			return nil, err
		}
		if to.Type == nil {
			return nil, cqlerr.Invalid("Cannot infer type for term %s in selection clause (try using a cast to force a type)", t)
		}
	}
	switch t := t.(type) {
	case *syntax.Literal:
		if t.Kind == syntax.String && to.Type.Kind == schema.KindTimestamp && strings.EqualFold(t.Text, "now") {
			return c.compileCall(&syntax.Call{Name: syntax.Name{Name: "current_timestamp"}}, to)
		}
		return compileLiteral(t, to)
	case *syntax.Marker:
		return c.compileMarker(t, to), nil
	case *syntax.TypeHint:
		return c.compileHint(t, to)
	default:
		return c.compileComposite(t, to)
	}
}

// parenthesized returns the expression inside t if t only groups it, which the
// parser cannot tell from a tuple of one element.
func parenthesized(t syntax.Term, to *schema.Type) syntax.Term {
	tuple, ok := t.(*syntax.TupleLiteral)
	if !ok || len(tuple.Elems) != 1 || to != nil && to.Kind == schema.KindTuple {
		return nil
	}
	return tuple.Elems[0]
}

func compileLiteral(l *syntax.Literal, to statement.Column) (Term, error) {
	if l.Kind == syntax.Null {
		return &constant{t: to.Type}, nil
	}
	if !literalSuits(l.Kind, to.Type) {
		return nil, cqlerr.Invalid("Invalid %s constant (%s) for \"%s\" of type %s", l.Kind, l.Text, to.Name, to.Type)
	}
	v, err := value.Parse(to.Type, l.Text)
	if err != nil {
		return nil, cqlerr.Invalid("%v", err)
	}
	return &constant{to.Type, v}, nil
}

func (c *compilation) compileMarker(m *syntax.Marker, to statement.Column) Term {
	if m.Name != "" {
		to.Name = m.Name
	} else if c.inSelection() {
		to.Name = "[selection]"
	}
	c.Scope.Bind(m.Index, to)
	c.markers++
	return &marker{to.Type, m.Index}
}

func (c *compilation) compileHint(hint *syntax.TypeHint, to statement.Column) (Term, error) {
	hinted, err := c.resolveType(hint.Type)
	if err != nil {
		return nil, err
	}
	if c.fit(hint.Term, hinted) == function.NoFit && !c.inSelection() {
		return nil, cqlerr.Invalid("Cannot cast value %s to type %s", hint.Term, hint.Type)
	}
	if function.FitOf(hinted, to.Type) == function.NoFit {
		return nil, cqlerr.Invalid("Cannot assign value %s to %s of type %s", hint, to.Name, to.Type)
	}
	// A hint picks among overloads and converts nothing: the receiver still types the value.
	if c.inSelection() {
		to.Type = hinted
	}
	return c.compile(hint.Term, to)
}

// reinterpreted reads another term's bytes as a type that they weakly fit.
type reinterpreted struct {
	t     *schema.Type
	inner Term
}

func (r *reinterpreted) Type() *schema.Type { return r.t }

func (r *reinterpreted) Eval(req *statement.Request) ([]byte, error) {
	v, err := r.inner.Eval(req)
	if err != nil {
		return nil, err
	}
	if err := value.Validate(r.t, v); err != nil {
		return nil, cqlerr.Invalid("%v", err)
	}
	return value.Normalize(r.t, v), nil
}
