package query

import (
	"bytes"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// A fieldTerm is a field of a user type.
type fieldTerm struct {
	of    term.Term
	index int
}

func (s *selection) field(t *syntax.Field) (term.Term, error) {
	of, err := s.compile(t.Of)
	if err != nil {
		return nil, err
	}
	if of.Type().Kind != schema.KindUser {
		return nil, cqlerr.Invalid("Invalid field selection: %s of type %s is not a user type", t.Of, of.Type())
	}
	index := of.Type().Field(t.Name)
	if index < 0 {
		return nil, cqlerr.Invalid("%s of type %s has no field %s", t.Of, of.Type(), t.Name)
	}
	return &fieldTerm{of: of, index: index}, nil
}

func (f *fieldTerm) Type() *schema.Type { return f.of.Type().Elems[f.index] }

func (f *fieldTerm) Eval(req *statement.Request) ([]byte, error) {
	v, err := f.of.Eval(req)
	return value.Part(f.of.Type(), v, f.index), err
}

// A part is an element or a slice of a set or a map.
type part struct {
	of       term.Term
	name     string         // of the collection
	column   *schema.Column // if the collection is a column itself
	element  bool           // from is its key, and so is to
	from, to term.Term      // nil for an open end
	index    int            // among the selection's parts
}

func (s *selection) part(t, of, from, to syntax.Term) (compiled term.Term, err error) {
	p := &part{name: of.String()}
	_, p.element = t.(*syntax.Element)
	if c, ok := of.(*syntax.Column); ok && s.table.Column(c.Name) != nil {
		p.column = s.table.Column(c.Name)
		p.of = s.partOfColumn(p.column)
	} else if p.of, err = s.compile(of); err != nil {
		return nil, err
	}
	if err := p.checkCollection(); err != nil {
		return nil, err
	}
	receiver := term.KeyOf(s.receiver(p.name, p.of.Type()))
	if from != nil {
		if p.from, err = term.Prepare(s.scope, from, receiver); err != nil {
			return nil, err
		}
	}
	if to != nil {
		if p.to, err = term.Prepare(s.scope, to, receiver); err != nil {
			return nil, err
		}
	}
	p.index, s.parts = len(s.parts), append(s.parts, p)
	return p, nil
}

func (p *part) checkCollection() error {
	t := p.of.Type()
	switch {
	case t.Kind == schema.KindList && p.element:
		return cqlerr.Invalid("Element selection is only allowed on sets and maps, but %s is a list", p.name)
	case t.Kind == schema.KindList:
		return cqlerr.Invalid("Slice selection is only allowed on sets and maps, but %s is a list", p.name)
	case t.IsCollection():
		return nil
	case p.element:
		return cqlerr.Invalid("Invalid element selection: %s is of type %s is not a collection", p.name, t)
	default:
		return cqlerr.Invalid("Invalid slice selection: %s of type %s is not a collection", p.name, t)
	}
}

func (p *part) Type() *schema.Type {
	t := p.of.Type()
	if p.element {
		return t.Elems[len(t.Elems)-1]
	}
	return t
}

func (p *part) Eval(req *statement.Request) ([]byte, error) {
	from, to, err := p.keys(req)
	if err != nil {
		return nil, err
	}
	collection, err := p.of.Eval(req)
	if p.element {
		return value.Element(p.of.Type(), collection, from), err
	}
	return value.Slice(p.of.Type(), collection, from, to), err
}

// keys returns the part's least and greatest key; an open end is nil.
func (p *part) keys(req *statement.Request) (from, to []byte, err error) {
	from, err = p.key(req, p.from)
	if err == nil {
		to, err = p.key(req, p.to)
	}
	return from, to, err
}

func (p *part) key(req *statement.Request, t term.Term) ([]byte, error) {
	if t == nil {
		return nil, nil
	}
	v, err := t.Eval(req)
	switch {
	case err != nil:
		return nil, err
	case v == nil && p.element:
		return nil, cqlerr.Invalid("Invalid null value for element selection on %s", p.name)
	case v == nil:
		return nil, cqlerr.Invalid("Invalid null value for slice selection on %s", p.name)
	case !value.IsUnset(v):
		return v, nil
	case p.element:
		return nil, cqlerr.Invalid("Invalid unset value for element selection on %s", p.name)
	}
	return nil, nil
}

// A pathRange holds the stored elements of one column from one path to another,
// inclusive; an open end is nil. Only these are kept of a column that is selected
// in part, so one entry can be read from a huge map.
type pathRange struct {
	column   row.ColumnID
	from, to []byte
}

// paths returns the elements that the part needs: none, unless it is of an unfrozen column.
func (p *part) paths(req *statement.Request) (pathRange, error) {
	from, to, err := p.keys(req)
	if err != nil || p.column == nil || !p.column.Type.MultiCell() {
		return pathRange{}, err
	}
	path := func(key []byte) []byte {
		if key == nil {
			return nil
		}
		return req.Keep(p.column.Type.AppendElementPath(req.Scratch, key))
	}
	return pathRange{column: p.column.ID, from: path(from), to: path(to)}, nil
}

func (r *pathRange) contains(column row.ColumnID, path []byte) bool {
	return column == r.column && bytes.Compare(path, r.from) >= 0 && (r.to == nil || bytes.Compare(path, r.to) <= 0)
}
