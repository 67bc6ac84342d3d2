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

// A Filter tests one column of the rows that are read.
type Filter struct {
	Column *schema.Column

	op     syntax.Operator
	key    []byte   // of a map entry
	values [][]byte // one, or an IN list in ascending order

	index *schema.Index // one that answers the test, if any
	folds bool          // it takes some different texts as equal
}

// Matches reports whether the column's value passes. Null never does.
func (f *Filter) Matches(v []byte) bool {
	if f.folds {
		return f.matchesFolded(v)
	}
	t := f.Column.Type
	if f.key != nil {
		t, v = t.Elems[1], value.Element(t, v, f.key)
	}
	switch {
	case v == nil:
		return false
	case f.op == syntax.In:
		_, found := slices.BinarySearchFunc(f.values, v, func(a, b []byte) int { return schema.Compare(t, a, b) })
		return found
	}
	return term.Matches(f.op, t, v, f.values[0])
}

// Filters appends the tests that rows must pass beside being in the clause's
// partitions and slices. They apply after the replicas' answers are merged, to
// rows found by an index too, so a stale entry never shows.
func (c *Clause) Filters(req *statement.Request, dst []Filter) ([]Filter, error) {
	for _, r := range c.filters {
		var err error
		if dst, err = r.appendFilters(req, dst); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (r *restriction) appendFilters(req *statement.Request, dst []Filter) ([]Filter, error) {
	switch {
	case r.subject == syntax.OfTuple && r.isSlice():
		return nil, cqlerr.Invalid("Multi-column slice restrictions cannot be used for filtering.")
	case r.isIn() && len(r.columns) > 1:
		return nil, cqlerr.Invalid("Multicolumn IN filters are not supported")
	case r.isIn():
		return r.appendInFilter(req, dst)
	}
	values, err := r.appendUnchecked(req, nil)
	if err != nil {
		return nil, err
	}
	for i, column := range r.columns {
		f, what := Filter{Column: column, op: r.op, values: values[i : i+1]}, "value"
		if r.index != nil && r.index.Column == column.ID {
			f.index, f.folds = r.index, r.index.Folds() && !r.isSlice()
			if len(values[i]) > schema.MaxKeySize && !r.index.StorageAttached() {
				return nil, cqlerr.Invalid("Index expression values may not be larger than 64K")
			}
		}
		if r.key != nil {
			if f.key, err = r.key.Eval(req); err != nil {
				return nil, err
			}
			if err := checkFilterValue(f.key, "map key", column); err != nil {
				return nil, err
			}
			what = "map value"
		}
		if err := checkFilterValue(values[i], what, column); err != nil {
			return nil, err
		}
		dst = append(dst, f)
	}
	return dst, nil
}

// appendInFilter takes a null in the list, which matches nothing.
func (r *restriction) appendInFilter(req *statement.Request, dst []Filter) ([]Filter, error) {
	column := r.first()
	values, err := r.appendUnchecked(req, nil)
	if slices.ContainsFunc(values, value.IsUnset) {
		return nil, cqlerr.Invalid("Invalid unset value for column %s", column.Name)
	}
	slices.SortFunc(values, func(a, b []byte) int { return schema.Compare(column.Type, a, b) })
	return append(dst, Filter{Column: column, op: r.op, values: values}), err
}

func checkFilterValue(v []byte, what string, column *schema.Column) error {
	switch {
	case v == nil:
		return cqlerr.Invalid("Unsupported null %s for column %s", what, column.Name)
	case value.IsUnset(v):
		return cqlerr.Invalid("Unsupported unset %s for column %s", what, column.Name)
	}
	return nil
}
