// Package term turns the expressions of a statement into values.
//
// An expression is compiled once, for the receiver whose type it must have, and
// evaluated for each request. Whatever does not depend on the request is
// evaluated while compiling. A Term is immutable, and so are the values that it
// returns: they may be shared with the plan or with the request.
package term

import (
	"fmt"

	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Term is a compiled expression.
type Term interface {
	Type() *schema.Type
	// Eval returns a valid value of the term's type, null, or value.Unset.
	Eval(req *statement.Request) ([]byte, error)
}

type constant struct {
	t     *schema.Type
	value []byte
}

func (c *constant) Type() *schema.Type                      { return c.t }
func (c *constant) Eval(*statement.Request) ([]byte, error) { return c.value, nil }

// Constant returns the value of a term that is the same for every request.
func Constant(t Term) (v []byte, ok bool) {
	c, ok := t.(*constant)
	if !ok {
		return nil, false
	}
	return c.value, true
}

// fold evaluates t now if all its operands are constants.
func fold(t Term, operands []Term) (Term, error) {
	for _, operand := range operands {
		if _, ok := Constant(operand); !ok {
			return t, nil
		}
	}
	v, err := t.Eval(&statement.Request{})
	if err != nil {
		return nil, err
	}
	return &constant{t.Type(), v}, nil
}

type marker struct {
	t     *schema.Type
	index int
}

func (m *marker) Type() *schema.Type { return m.t }

func (m *marker) Eval(req *statement.Request) ([]byte, error) {
	v := req.Values[m.index]
	if m.t.IsNative() {
		return v, nil
	}
	return value.Normalize(m.t, v), nil
}

// MarkerIndex returns the number of the variable that t is, if it is one.
func MarkerIndex(t Term) (index int, ok bool) {
	m, ok := t.(*marker)
	if !ok {
		return 0, false
	}
	return m.index, true
}

// For returns the receiver of a column's value. A receiver gives an expression
// its type, and a bind marker its name as well.
func For(table *schema.Table, column *schema.Column) statement.Column {
	return statement.Column{Keyspace: table.Keyspace, Table: table.Name, Name: column.Name, Type: column.Type}
}

// Within returns a receiver of the same table, named by a format that takes r's name.
func Within(r statement.Column, format string, t *schema.Type) statement.Column {
	r.Name, r.Type = fmt.Sprintf(format, r.Name), t
	return r
}

// KeyOf returns the receiver of what picks an element of a collection: a map's
// key, a set's member or a list's index.
func KeyOf(r statement.Column) statement.Column {
	switch r.Type.Kind {
	case schema.KindList:
		return Within(r, "idx(%s)", schema.Int)
	case schema.KindMap:
		return Within(r, "key(%s)", r.Type.Elems[0])
	default:
		return ValueOf(r)
	}
}

// ValueOf returns the receiver of an element of a collection or a vector.
func ValueOf(r statement.Column) statement.Column {
	return Within(r, "value(%s)", r.Type.Elems[len(r.Type.Elems)-1])
}

// FieldOf returns the receiver of a user type's field.
func FieldOf(r statement.Column, field int) statement.Column {
	r.Name, r.Type = r.Name+"."+r.Type.FieldNames[field], r.Type.Elems[field]
	return r
}

// InList returns the receiver of the list in `r IN ?`.
func InList(r statement.Column) statement.Column {
	return Within(r, "in(%s)", schema.ListOf(r.Type))
}
