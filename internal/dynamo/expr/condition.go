package expr

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/anillodb/anillo/internal/dynamo/item"
)

// An Operand computes a value, which may be missing, from an item.
type Operand interface {
	Eval(it item.Item) (item.Value, error)
}

// A Literal is a value given in the request.
type Literal item.Value

// Eval implements Operand.
func (l Literal) Eval(item.Item) (item.Value, error) { return item.Value(l), nil }

// Size is the size function.
type Size struct{ Of Operand }

// Eval implements Operand.
func (s Size) Eval(it item.Item) (item.Value, error) {
	v, err := s.Of.Eval(it)
	switch v.Type {
	case "", item.Number, item.Bool, item.Null:
		return item.Value{}, err
	case item.String:
		return item.Int(len(utf16.Encode([]rune(v.Text)))), err
	}
	return item.Int(len(v.Text) + len(v.List) + len(v.Map)), err
}

// Operator is a comparison, function or connective, spelt as expressions spell it.
type Operator string

// The operators of conditions.
const (
	And            Operator = "AND"
	Or             Operator = "OR"
	Not            Operator = "NOT"
	Equal          Operator = "="
	NotEqual       Operator = "<>"
	Less           Operator = "<"
	LessOrEqual    Operator = "<="
	Greater        Operator = ">"
	GreaterOrEqual Operator = ">="
	Between        Operator = "BETWEEN"
	In             Operator = "IN"
	Exists         Operator = "attribute_exists"
	NotExists      Operator = "attribute_not_exists"
	HasType        Operator = "attribute_type"
	BeginsWith     Operator = "begins_with"
	Contains       Operator = "contains"
)

// A Condition is a test of an item. A nil Condition always holds.
type Condition struct {
	Operator Operator
	Operands []Operand    // of a comparison or function
	Terms    []*Condition // of And, Or and Not
}

// Test returns a comparison or function of the operands.
func Test(op Operator, operands ...Operand) *Condition {
	return &Condition{Operator: op, Operands: operands}
}

// Join returns a connective of the terms, or nil if there are none.
func Join(op Operator, terms ...*Condition) *Condition {
	switch {
	case len(terms) == 0:
		return nil
	case len(terms) == 1 && op != Not:
		return terms[0]
	}
	return &Condition{Operator: op, Terms: terms}
}

// Holds reports whether the item, which may be missing, meets the condition.
func (c *Condition) Holds(it item.Item) bool {
	if c == nil {
		return true
	}
	holds := func(term *Condition) bool { return term.Holds(it) }
	switch c.Operator {
	case And:
		return !slices.ContainsFunc(c.Terms, func(term *Condition) bool { return !holds(term) })
	case Or:
		return slices.ContainsFunc(c.Terms, holds)
	case Not:
		return !holds(c.Terms[0])
	}
	values := make([]item.Value, 0, 3)
	for _, operand := range c.Operands {
		v, _ := operand.Eval(it) // what cannot be computed is missing
		values = append(values, v)
	}
	return c.Operator.test(values[0], values[1:])
}

func (op Operator) test(v item.Value, args []item.Value) bool {
	switch op {
	case Exists:
		return v.Exists()
	case NotExists:
		return !v.Exists()
	case Equal, In:
		return v.Exists() && slices.ContainsFunc(args, v.Equal)
	case NotEqual:
		return !Equal.test(v, args)
	case Between:
		return GreaterOrEqual.test(v, args[:1]) && LessOrEqual.test(v, args[1:])
	case HasType:
		return v.Exists() && args[0].Type == item.String && args[0].Text == string(v.Type)
	case BeginsWith:
		return isText(v) && v.Type == args[0].Type && strings.HasPrefix(v.Text, args[0].Text)
	case Contains:
		return contains(v, args[0])
	}
	if !v.Type.Ordered() || v.Type != args[0].Type {
		return false
	}
	switch order := item.Compare(v, args[0]); {
	case order < 0:
		return op == Less || op == LessOrEqual
	case order > 0:
		return op == Greater || op == GreaterOrEqual
	}
	return op == LessOrEqual || op == GreaterOrEqual
}

func isText(v item.Value) bool { return v.Type == item.String || v.Type == item.Binary }

func contains(v, part item.Value) bool {
	switch {
	case isText(v):
		return v.Type == part.Type && strings.Contains(v.Text, part.Text)
	case v.Type.IsSet():
		return v.Type.Member() == part.Type && v.Has(part)
	}
	return slices.ContainsFunc(v.List, part.Equal)
}

// Conjuncts returns the terms that must all hold.
func (c *Condition) Conjuncts() []*Condition {
	if c == nil {
		return nil
	}
	return c.appendConjuncts(make([]*Condition, 0, 2))
}

func (c *Condition) appendConjuncts(terms []*Condition) []*Condition {
	if c.Operator != And {
		return append(terms, c)
	}
	for _, term := range c.Terms {
		terms = term.appendConjuncts(terms)
	}
	return terms
}

// Paths yields every path that the condition reads.
func (c *Condition) Paths() iter.Seq[Path] {
	return func(yield func(Path) bool) { c.walk(yield) }
}

func (c *Condition) walk(yield func(Path) bool) bool {
	if c == nil {
		return true
	}
	for _, operand := range c.Operands {
		if size, ok := operand.(Size); ok {
			operand = size.Of
		}
		if path, ok := operand.(Path); ok && !yield(path) {
			return false
		}
	}
	return !slices.ContainsFunc(c.Terms, func(term *Condition) bool { return !term.walk(yield) })
}

// Attributes returns the attribute at the top of each of the condition's paths.
func (c *Condition) Attributes() (names []string) {
	for path := range c.Paths() {
		names = append(names, path[0].Name)
	}
	return names
}

// Reads reports whether the condition may look at an attribute.
func (c *Condition) Reads(name string) bool {
	if c == nil {
		return false
	}
	return slices.ContainsFunc(c.Operands, func(o Operand) bool { return reads(o, name) }) ||
		slices.ContainsFunc(c.Terms, func(term *Condition) bool { return term.Reads(name) })
}

func reads(operand Operand, name string) bool {
	switch o := operand.(type) {
	case nil, Literal:
		return false
	case Path:
		return o[0].Name == name
	case Size:
		return reads(o.Of, name)
	case Call:
		return reads(o.Left, name) || reads(o.Right, name)
	}
	return true
}
