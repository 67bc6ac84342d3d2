package where

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// A restriction is a relation whose columns and terms have been resolved.
type restriction struct {
	subject syntax.Subject
	columns []*schema.Column // one, unless the subject is a tuple or a token
	op      syntax.Operator  // IN with one value has become Equal

	operands []operand // one, or those of an IN list
	list     term.Term // instead of operands, for IN ?
	key      term.Term // of a map entry

	index *schema.Index // one that can answer it
}

// An operand gives a value for each of a restriction's columns: by a term for
// each, or by one marker for a tuple of them.
type operand struct {
	terms []term.Term
	tuple term.Term
}

func (r *restriction) first() *schema.Column { return r.columns[0] }
func (r *restriction) isIn() bool            { return r.op == syntax.In }
func (r *restriction) isLower() bool         { return r.op == syntax.Greater || r.op == syntax.GreaterOrEqual }
func (r *restriction) isUpper() bool         { return r.op == syntax.Less || r.op == syntax.LessOrEqual }
func (r *restriction) isSlice() bool         { return r.isLower() || r.isUpper() }
func (r *restriction) isInclusive() bool     { return r.op != syntax.Less && r.op != syntax.Greater }

func (r *restriction) isContains() bool {
	return r.op == syntax.Contains || r.op == syntax.ContainsKey || r.subject == syntax.OfElement
}

// conflict returns the client's error if a later restriction cannot stand beside r.
func (r *restriction) conflict(later *restriction) error {
	common := slices.DeleteFunc(slices.Clone(r.columns), func(c *schema.Column) bool { return !slices.Contains(later.columns, c) })
	if len(common) == 0 {
		return nil
	}
	name := names(common, ", ")
	switch {
	case r.isContains() && later.isContains():
		return nil
	case r.isContains():
		return cqlerr.Invalid("Collection column %s can only be restricted by CONTAINS, CONTAINS KEY, or map-entry equality", name)
	case r.op == syntax.Equal:
		return cqlerr.Invalid("%s cannot be restricted by more than one relation if it includes an Equal", name)
	case r.isIn():
		return cqlerr.Invalid("%s cannot be restricted by more than one relation if it includes a IN", name)
	case !later.isSlice() && r.subject == syntax.OfToken:
		return cqlerr.Invalid(`Columns "%s" cannot be restricted by both an equality and an inequality relation`, name)
	case !later.isSlice():
		return cqlerr.Invalid(`Column "%s" cannot be restricted by both an equality and an inequality relation`, name)
	case r.first() != later.first():
		return cqlerr.Invalid(`Column "%s" cannot be restricted by two inequalities not starting with the same column`, common[0].Name)
	case r.isLower() && later.isLower():
		return cqlerr.Invalid("More than one restriction was found for the start bound on %s", name)
	case r.isUpper() && later.isUpper():
		return cqlerr.Invalid("More than one restriction was found for the end bound on %s", name)
	}
	return nil
}

// appendValues appends a value for each column of each operand. None is null or
// unset, except that a bound's tuple may end early, which makes it shorter.
func (r *restriction) appendValues(req *statement.Request, dst [][]byte) ([][]byte, error) {
	start := len(dst)
	dst, err := r.appendUnchecked(req, dst)
	if err != nil {
		return nil, err
	}
	for i, v := range dst[start:] {
		switch name := r.columns[i%len(r.columns)].Name; {
		case v == nil && r.subject == syntax.OfTuple && r.isIn():
			return nil, cqlerr.Invalid("Invalid null value in condition for columns: [%s]", names(r.columns, ", "))
		case v == nil && r.subject == syntax.OfTuple && r.op == syntax.Equal:
			return nil, cqlerr.Invalid("Invalid null value for column %s", name)
		case v == nil:
			return nil, cqlerr.Invalid("Invalid null value in condition for column %s", name)
		case value.IsUnset(v) && r.subject == syntax.OfTuple:
			return nil, cqlerr.Invalid("Invalid unset value for tuple field number %d", i%len(r.columns))
		case value.IsUnset(v):
			return nil, cqlerr.Invalid("Invalid unset value for column %s", name)
		}
	}
	return dst, nil
}

func (r *restriction) appendUnchecked(req *statement.Request, dst [][]byte) ([][]byte, error) {
	if r.list != nil {
		return r.appendList(req, dst)
	}
	for i := range r.operands {
		o := &r.operands[i]
		for _, t := range o.terms {
			v, err := t.Eval(req)
			if err != nil {
				return nil, err
			}
			dst = append(dst, v)
		}
		if o.tuple != nil {
			tuple, err := o.tuple.Eval(req)
			if err != nil {
				return nil, err
			}
			if value.IsUnset(tuple) {
				return nil, cqlerr.Invalid("Invalid unset value for tuple (%s)", names(r.columns, ","))
			}
			dst = r.appendFields(dst, o.tuple.Type(), tuple)
		}
	}
	return dst, nil
}

func (r *restriction) appendList(req *statement.Request, dst [][]byte) ([][]byte, error) {
	list, err := r.list.Eval(req)
	switch {
	case err != nil:
		return nil, err
	case list == nil && r.subject == syntax.OfTuple:
		return nil, cqlerr.Invalid("Invalid null value for IN restriction")
	case list == nil:
		return nil, cqlerr.Invalid("Invalid null value for column %s", r.first().Name)
	case value.IsUnset(list) && r.subject == syntax.OfTuple:
		return nil, cqlerr.Invalid("Invalid unset value for in(%s)", names(r.columns, ","))
	case value.IsUnset(list):
		return nil, cqlerr.Invalid("Invalid unset value for column %s", r.first().Name)
	}
	for p := r.list.Type().Parts(list); p.Next(); {
		if r.subject == syntax.OfTuple {
			dst = r.appendFields(dst, p.Type, p.Value)
		} else {
			dst = append(dst, p.Value)
		}
	}
	return dst, nil
}

func (r *restriction) appendFields(dst [][]byte, t *schema.Type, tuple []byte) [][]byte {
	least := len(dst) + len(r.columns)
	if r.isSlice() {
		least = len(dst) + 1
	}
	for p := t.Parts(tuple); p.Next(); {
		dst = append(dst, p.Value)
	}
	for len(dst) < least {
		dst = append(dst, nil)
	}
	return dst
}

type restrictions []*restriction

func (rs restrictions) any(is func(*restriction) bool) bool { return slices.ContainsFunc(rs, is) }

// columns returns each restricted column once.
func (rs restrictions) columns() (columns []*schema.Column) {
	for _, r := range rs {
		for _, c := range r.columns {
			if !slices.Contains(columns, c) {
				columns = append(columns, c)
			}
		}
	}
	return columns
}

// missing returns those of the columns that are not restricted.
func (rs restrictions) missing(columns []*schema.Column) (missing []*schema.Column) {
	for _, c := range columns {
		if !rs.any(func(r *restriction) bool { return slices.Contains(r.columns, c) }) {
			missing = append(missing, c)
		}
	}
	return missing
}
