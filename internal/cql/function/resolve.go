package function

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

// Argument is an expression whose type may depend on what receives it.
type Argument interface {
	// Fit says how well the expression suits a type.
	Fit(t *schema.Type) Fit
	// Guess returns the type that the expression has or suggests, or nil.
	Guess() *schema.Type
	// Length returns the number of elements of a list literal, and 0 for anything else.
	Length() int
	// IsMarker reports whether the expression is a bind marker.
	IsMarker() bool
	String() string
}

// Call is a use of a function or an operator in a statement.
type Call struct {
	Name string
	Args []Argument
	// Receiver is the type that the result must suit, or nil.
	Receiver *schema.Type
	// Table is the statement's table, whose key is what token() takes. It may be nil.
	Table *schema.Table
}

// Resolve returns the overload that the call means, or nil if no function has
// its name. Whether the result suits the receiver is for the caller to check.
func (c *Call) Resolve() (*Function, error) {
	l := builtins()
	if instantiate := l.templates[c.Name]; instantiate != nil {
		f, err := instantiate(c)
		if err != nil {
			return nil, err
		}
		f.Name = c.Name
		return f, c.check(f)
	}
	switch overloads := l.overloads[c.Name]; len(overloads) {
	case 0:
		return nil, nil
	case 1:
		return overloads[0], c.check(overloads[0])
	default:
		return c.choose(overloads)
	}
}

// check says what, if anything, is wrong with calling f.
func (c *Call) check(f *Function) error {
	if len(c.Args) != len(f.Params) {
		return cqlerr.Invalid("Invalid number of arguments in call to function %s: %d required but %d provided",
			f.FullName(), len(f.Params), len(c.Args))
	}
	for i, arg := range c.Args {
		if arg.Fit(f.Params[i]) == NoFit {
			return cqlerr.Invalid("Type error: %s cannot be passed as argument %d of function %s of type %s",
				arg, i, f.FullName(), f.Params[i])
		}
	}
	return nil
}

func (c *Call) fit(f *Function) Fit {
	if len(c.Args) != len(f.Params) || c.Receiver != nil && FitOf(f.Result, c.Receiver) == NoFit {
		return NoFit
	}
	fit := ExactFit
	for i := 0; i < len(c.Args) && fit != NoFit; i++ {
		fit = min(fit, c.Args[i].Fit(f.Params[i]))
	}
	return fit
}

// choose picks the overload that fits exactly, or else the only one that fits.
func (c *Call) choose(overloads []*Function) (*Function, error) {
	var fitting []*Function
	for _, f := range overloads {
		switch c.fit(f) {
		case ExactFit:
			return f, nil
		case WeakFit:
			fitting = append(fitting, f)
		case NoFit:
		}
	}
	operator := Symbol(c.Name)
	switch {
	case len(fitting) == 1:
		return fitting[0], nil
	case operator != "" && len(c.Args) == 2:
		return c.chooseOperator(operator, fitting)
	case len(fitting) == 0:
		return nil, cqlerr.Invalid("Invalid call to function %s, none of its type signatures match (known type signatures: %s)",
			c.Name, signatures(overloads))
	case c.Name == Negate:
		return nil, cqlerr.Invalid("Ambiguous negation: use type casts to disambiguate")
	default:
		return nil, cqlerr.Invalid("Ambiguous call to function %s (can be matched by following signatures: %s): use type casts to disambiguate",
			c.Name, signatures(fitting))
	}
}

// chooseOperator lets constants take the type of what receives their result.
func (c *Call) chooseOperator(operator string, fitting []*Function) (*Function, error) {
	if len(fitting) == 0 {
		return nil, cqlerr.Invalid("the '%s' operation is not supported between %s and %s", operator, c.Args[0], c.Args[1])
	}
	if c.Receiver != nil && !slices.ContainsFunc(c.Args, Argument.IsMarker) {
		for _, f := range fitting {
			if f.Params[0].Equal(c.Receiver) && f.Params[1].Equal(c.Receiver) {
				return f, nil
			}
		}
	}
	return nil, cqlerr.Invalid("Ambiguous '%s' operation with args %s and %s: use type hint to disambiguate, example '(int) ?'",
		operator, c.Args[0], c.Args[1])
}

func (c *Call) fullName() string { return Keyspace + "." + c.Name }

func signatures(functions []*Function) string {
	all := make([]string, len(functions))
	for i, f := range functions {
		all[i] = f.String()
	}
	return strings.Join(all, ", ")
}

// arity checks the number of arguments given to a template.
func (c *Call) arity(least, most int) error {
	if len(c.Args) < least || len(c.Args) > most {
		return cqlerr.Invalid("Invalid number of arguments for function %s", c.fullName())
	}
	return nil
}

// A typeClass is a family of types that a template accepts.
type typeClass struct {
	description string
	has         func(*schema.Type) bool
}

var anyType = typeClass{has: func(*schema.Type) bool { return true }}

// firstType checks the number of arguments and returns the type of the first,
// or fallback if that argument does not tell.
func (c *Call) firstType(least, most int, class typeClass, fallback *schema.Type) (*schema.Type, error) {
	if err := c.arity(least, most); err != nil {
		return nil, err
	}
	t := c.Args[0].Guess()
	if t == nil {
		t = fallback
	}
	if t == nil {
		return nil, c.cannotInfer()
	}
	if !class.has(t) {
		return nil, cqlerr.Invalid("Function %s requires %s, but found argument %s of type %s", c.fullName(), class.description, c.Args[0], t)
	}
	return t, nil
}

func (c *Call) cannotInfer() error {
	return cqlerr.Invalid("Cannot infer type of argument %s in call to function %s: use type casts to disambiguate", c.Args[0], c.fullName())
}
