package term

import (
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// call applies a function, a cast or an operator.
type call struct {
	env      *statement.Env
	function *function.Function
	args     []Term
}

func (c *call) Type() *schema.Type { return c.function.Result }

func (c *call) Eval(req *statement.Request) ([]byte, error) {
	args, err := evalAll(req, c.args)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(args, value.IsUnset) {
		return nil, cqlerr.Invalid("Invalid unset value for argument in call to function %s", c.function.Name)
	}
	if err := req.Memory.Fit(c.function.WorkBytes(args)); err != nil {
		return nil, err
	}
	return c.function.Call(c.env, req.Ahead, args)
}

func evalAll(req *statement.Request, terms []Term) (values [][]byte, err error) {
	values = make([][]byte, len(terms))
	for i := 0; i < len(terms) && err == nil; i++ {
		values[i], err = terms[i].Eval(req)
	}
	return values, err
}

func isCall(t syntax.Term) bool {
	switch t.(type) {
	case *syntax.Call, *syntax.Cast, *syntax.Arithmetic, *syntax.Negation:
		return true
	default:
		return false
	}
}

// asCall spells a cast or an operator as the call that it stands for.
func asCall(t syntax.Term) *syntax.Call {
	switch t := t.(type) {
	case *syntax.Cast:
		return &syntax.Call{Name: syntax.Name{Name: function.CastTo(schema.Native(t.Type.Name.Name))}, Args: []syntax.Term{t.Term}}
	case *syntax.Arithmetic:
		return &syntax.Call{Name: syntax.Name{Name: function.Operator(t.Op)}, Args: []syntax.Term{t.Left, t.Right}}
	case *syntax.Negation:
		return &syntax.Call{Name: syntax.Name{Name: function.Negate}, Args: []syntax.Term{t.Term}}
	default:
		return t.(*syntax.Call)
	}
}

func (c *compilation) compileCall(t syntax.Term, to statement.Column) (Term, error) {
	f, err := c.resolve(t, to.Type)
	if err != nil {
		return nil, err
	}
	if to.Type != nil && function.FitOf(f.Result, to.Type) == function.NoFit {
		what := "function " + f.FullName()
		if symbol := function.Symbol(f.Name); symbol != "" {
			what = "operation " + symbol
		}
		return nil, cqlerr.Invalid("Type error: cannot assign result of %s (type %s) to %s (type %s)", what, f.Result, to.Name, to.Type)
	}
	args := make([]Term, len(f.Params))
	for i, arg := range asCall(t).Args {
		receiver := to
		receiver.Name, receiver.Type = fmt.Sprintf("arg%d(%s)", i, f.FullName()), f.Params[i]
		if args[i], err = c.compile(arg, receiver); err != nil {
			return nil, err
		}
	}
	var result Term = &call{c.Scope.Env, f, args}
	if f.Pure() {
		// A selection that would fail does so only if there is a row to select.
		if folded, err := fold(result, args); err == nil {
			result = folded
		} else if !c.inSelection() {
			return nil, err
		}
	}
	return result, nil
}

// callSite is a call together with the type that its result must suit.
type callSite struct {
	call     syntax.Term
	receiver *schema.Type
}

// resolve picks the function that a call means.
func (c *compilation) resolve(t syntax.Term, receiver *schema.Type) (*function.Function, error) {
	if c.inSelection() {
		receiver = nil // there, a call has its type whatever surrounds it
	}
	return remember(&c.overloads, callSite{t, receiver}, func() (*function.Function, error) {
		written := asCall(t)
		use := function.Call{Name: written.Name.Name, Receiver: receiver}
		use.Table, _ = c.Scope.Table(c.keyspace, c.table)
		for _, arg := range written.Args {
			// An argument's own fault explains more than that no overload takes it.
			if _, err := c.infer(arg, false); err != nil && c.inSelection() {
				return nil, err
			}
			use.Args = append(use.Args, argument{c, arg})
		}
		if cast, ok := t.(*syntax.Cast); ok {
			return use.ResolveCast(schema.Native(cast.Type.Name.Name))
		}
		if keyspace := written.Name.Keyspace; keyspace == "" || keyspace == function.Keyspace {
			if f, err := use.Resolve(); f != nil || err != nil {
				return f, err
			}
		}
		return nil, c.unknown(written.Name)
	})
}

func (c *compilation) unknown(name syntax.Name) error {
	switch {
	case c.inSelection():
		return cqlerr.Invalid("Unknown function '%s'", name)
	case slices.Contains([]string{"avg", "count", "max", "min", "sum"}, name.Name):
		return cqlerr.Invalid("Aggregation function are not supported in the where clause")
	default:
		return cqlerr.Invalid("Unknown function %s called", name)
	}
}

// argument answers overload resolution's questions about an expression.
type argument struct {
	c *compilation
	syntax.Term
}

func (a argument) Fit(t *schema.Type) function.Fit { return a.c.fit(a.Term, t) }

func (a argument) Guess() *schema.Type {
	t, _ := a.c.infer(a.Term, true)
	return t
}

func (a argument) Length() int {
	if list, ok := a.Term.(*syntax.ListLiteral); ok {
		return len(list.Elems)
	}
	return 0
}

func (a argument) IsMarker() bool {
	_, ok := a.Term.(*syntax.Marker)
	return ok
}
