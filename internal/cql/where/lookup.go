package where

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Lookups returns the ways in which an index can find the clause's rows. Any one of them finds
// them all, among others that the filters drop.
func (c *Clause) Lookups(req *statement.Request) (lookups []row.Lookup, err error) {
	for _, r := range slices.Concat(c.partition, c.clustering, c.others) {
		// Within one partition only a single term of a row's column beats reading the partition.
		if r.index == nil || !c.keyRange && (r.isSlice() || r.first().OfPartition() || !slices.Contains(c.filters, r)) {
			continue
		}
		filters, err := r.appendFilters(req, nil)
		if err != nil {
			return nil, err
		}
		for _, f := range filters {
			if f.index == nil {
				continue
			}
			// Two inequalities on one column are the ends of one range.
			i := slices.IndexFunc(lookups, func(l row.Lookup) bool { return l.Index == f.index.Storage })
			if i < 0 || !r.isSlice() {
				i, lookups = len(lookups), append(lookups, row.Lookup{Index: f.index.Storage, Terms: row.Whole})
			}
			term := f.index.AppendTerm(nil, f.Column.Type, f.key, f.values[0])
			if !r.isUpper() {
				lookups[i].Terms.Start = schema.TermBound(term, true, r.isInclusive())
			}
			if !r.isLower() {
				lookups[i].Terms.End = schema.TermBound(term, false, r.isInclusive())
			}
		}
	}
	return lookups, nil
}

// matchesFolded is Matches for a column whose index takes some different texts as equal.
func (f *Filter) matchesFolded(v []byte) bool {
	equal := func(t *schema.Type, a, b []byte) bool {
		return a != nil && schema.Compare(t, f.index.Fold(t, a), f.index.Fold(t, b)) == 0
	}
	if f.index.Target == schema.IndexWhole {
		return equal(f.Column.Type, v, f.values[0])
	}
	keyMatches := true
	for p := f.Column.Type.Parts(v); p.Next(); {
		switch isKey := f.Column.Type.Kind == schema.KindMap && p.Index%2 == 0; {
		case isKey && f.key != nil:
			keyMatches = equal(p.Type, p.Value, f.key)
		case isKey == (f.op == syntax.ContainsKey) && keyMatches && equal(p.Type, p.Value, f.values[0]):
			return true
		}
	}
	return false
}
