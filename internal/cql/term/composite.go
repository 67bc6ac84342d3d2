package term

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// composite builds a collection, vector, tuple or user type from its parts.
type composite struct {
	t     *schema.Type
	parts []Term
}

func (c *composite) Type() *schema.Type { return c.t }

func (c *composite) Eval(req *statement.Request) ([]byte, error) {
	parts, err := evalAll(req, c.parts)
	if err != nil {
		return nil, err
	}
	for i, part := range parts {
		switch unset := value.IsUnset(part); {
		case c.t.Kind == schema.KindVector && (part == nil || unset || len(part) < c.t.Elems[0].Stride()):
			return nil, cqlerr.Invalid("null is not supported inside vectors")
		case part == nil && c.t.IsCollection():
			return nil, cqlerr.Invalid("%v", value.ErrNullElement)
		case !unset:
		case c.t.IsCollection():
			return nil, cqlerr.Invalid("unset is not supported inside collections")
		case c.t.Kind == schema.KindTuple:
			return nil, cqlerr.Invalid("Invalid unset value for tuple field number %d", i)
		case c.t.Frozen:
			return nil, cqlerr.Invalid("Invalid unset value for field '%s' of user defined type %s", c.t.FieldNames[i], c.t.Name)
		default:
			parts[i] = nil
		}
	}
	return value.Join(c.t, parts), nil
}

// layout is a literal's elements in the order that a type encodes them.
type layout struct {
	noun  string // what errors call the literal
	parts []syntax.Term
}

var null = &syntax.Literal{Kind: syntax.Null}

// layOut matches the shape of a literal, though not its elements, to a receiver.
func layOut(t syntax.Term, to statement.Column) (l layout, err error) {
	var suits bool
	switch kind := to.Type.Kind; t := t.(type) {
	case *syntax.ListLiteral:
		return layOutList(t, to)
	case *syntax.SetLiteral:
		l, suits = layout{"set", t.Elems}, kind == schema.KindSet || kind == schema.KindMap && len(t.Elems) == 0
	case *syntax.MapLiteral:
		if fields := asUserType(t); fields != nil && kind == schema.KindUser {
			return layOut(fields, to)
		}
		l.noun, suits = "map", kind == schema.KindMap
		for i, key := range t.Keys {
			l.parts = append(l.parts, key, t.Values[i])
		}
	case *syntax.TupleLiteral:
		return layOutTuple(t, to)
	case *syntax.UserTypeLiteral:
		if l.noun = "user type"; kind == schema.KindUser {
			l.parts, err = layOutFields(t, to.Type)
			return l, err
		}
	default:
		return l, cqlerr.Invalid("%s cannot be used outside a selection", t)
	}
	if !suits {
		err = cqlerr.Invalid("Invalid %s literal for %s of type %s", l.noun, to.Name, to.Type)
	}
	return l, err
}

func layOutList(t *syntax.ListLiteral, to statement.Column) (l layout, err error) {
	switch kind := to.Type.Kind; {
	case kind != schema.KindList && kind != schema.KindVector:
		err = cqlerr.Invalid("Unexpected receiver type '%s'; only list and vector are expected", to.Type)
	case kind == schema.KindVector && len(t.Elems) != to.Type.Dimension:
		err = cqlerr.Invalid("Invalid vector literal for %s of type %s; expected %d elements, but given %d",
			to.Name, to.Type, to.Type.Dimension, len(t.Elems))
	}
	return layout{to.Type.Kind.String(), t.Elems}, err
}

func layOutTuple(t *syntax.TupleLiteral, to statement.Column) (l layout, err error) {
	switch kind := to.Type.Kind; {
	case kind != schema.KindTuple && kind != schema.KindUser:
		err = cqlerr.Invalid("Invalid tuple type literal for %s of type %s", to.Name, to.Type)
	case len(t.Elems) > len(to.Type.Elems):
		err = cqlerr.Invalid("Invalid tuple literal for %s: too many elements. Type %s expects %d but got %d",
			to.Name, to.Type, len(to.Type.Elems), len(t.Elems))
	}
	return layout{"tuple", t.Elems}, err
}

func layOutFields(t *syntax.UserTypeLiteral, user *schema.Type) ([]syntax.Term, error) {
	parts := slices.Repeat([]syntax.Term{null}, len(user.Elems))
	for i, name := range t.Fields {
		field := user.Field(name)
		if field < 0 {
			return nil, cqlerr.Invalid("Unknown field '%s' in value of user defined type %s", name, user.Name)
		}
		parts[field] = t.Values[i]
	}
	return parts, nil
}

// asUserType reads {a: 1} in a selection as a user type, if its keys are all names.
func asUserType(t *syntax.MapLiteral) *syntax.UserTypeLiteral {
	user := &syntax.UserTypeLiteral{Values: t.Values}
	for _, key := range t.Keys {
		name, ok := key.(*syntax.Column)
		if !ok {
			return nil
		}
		user.Fields = append(user.Fields, name.Name)
	}
	return user
}

// partOf returns the receiver of a literal's i-th part, and what errors call it.
func partOf(to statement.Column, i int, part syntax.Term) (receiver statement.Column, noun func() string) {
	switch kind := to.Type.Kind; {
	case kind == schema.KindUser:
		return FieldOf(to, i), func() string { return "field " + to.Type.FieldNames[i] }
	case kind == schema.KindTuple:
		return Within(to, "%s["+strconv.Itoa(i)+"]", to.Type.Elems[i]), func() string { return fmt.Sprint("component ", i) }
	case kind == schema.KindMap && i%2 == 0:
		return KeyOf(to), func() string { return "key " + part.String() }
	default:
		return ValueOf(to), func() string { return "value " + part.String() }
	}
}

func (c *compilation) compileComposite(t syntax.Term, to statement.Column) (Term, error) {
	l, err := layOut(t, to)
	if err != nil {
		return nil, err
	}
	parts, markers := make([]Term, len(l.parts)), c.markers
	for i, part := range l.parts {
		receiver, noun := partOf(to, i, part)
		if !c.inSelection() && c.fit(part, receiver.Type) == function.NoFit {
			return nil, cqlerr.Invalid("Invalid %s literal for %s: %s is not of type %s", l.noun, to.Name, noun(), receiver.Type)
		}
		if parts[i], err = c.compile(part, receiver); err != nil {
			return nil, err
		}
	}
	if c.markers > markers && to.Type.IsCollection() && !c.inSelection() {
		return nil, cqlerr.Invalid("Invalid %s literal for %s: bind variables are not supported inside collection literals", l.noun, to.Name)
	}
	return fold(&composite{to.Type, parts}, parts)
}

func (c *compilation) compositeFit(t syntax.Term, to *schema.Type) function.Fit {
	l, err := layOut(t, statement.Column{Type: to})
	if err != nil {
		return function.NoFit
	}
	fit := function.ExactFit
	if len(l.parts) == 0 {
		fit = function.WeakFit
	}
	for i, part := range l.parts {
		fit = min(fit, c.fit(part, to.Elems[i%len(to.Elems)]))
	}
	return fit
}
