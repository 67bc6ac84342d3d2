package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/capacity"
)

// watch tells the node's tracker of the partition just read, which gave so many bytes.
func (x *execution) watch(bytes int) {
	p := x.plan
	if weight := p.env.Tracker.Sample(); weight > 0 && !p.virtual {
		p.env.Tracker.Count(insight.Request{
			Table: p.table.ID, Key: x.query.Key.Raw(), Bytes: bytes, Units: capacity.ReadUnits(float64(bytes)),
			Level: x.req.Consistency, Traits: p.Traits,
		}, weight)
	}
}

// profile works out what advice needs to know of the statement.
func (p *plan) profile(stmt *syntax.Select) {
	clause := p.where
	p.Traits = insight.CQL
	if !clause.IsKeyRange() && p.isUnbounded(stmt) {
		p.Traits |= insight.FromStart
	}
	if p.virtual || !clause.IsKeyRange() && !stmt.AllowFiltering && !p.aggregates {
		return
	}
	// Ranges of tokens are how a job means to read everything, and a bare LIMIT is a glance.
	byToken := slices.ContainsFunc(stmt.Where, func(r syntax.Relation) bool { return r.Subject == syntax.OfToken })
	glance := stmt.Limit != nil && len(stmt.Where) == 0 && !p.aggregates
	q := insight.Query{
		Table:   p.table.ID,
		Scans:   clause.IsKeyRange() && !clause.UsesIndex() && !byToken && !glance,
		Filters: len(clause.FilteredColumns()) > 0 && (!clause.UsesIndex() || clause.CheckUnfiltered() != nil),
		Counts: slices.ContainsFunc(stmt.Selectors, isCount) && !clause.HasClustering() && !byToken &&
			(clause.IsKeyRange() || len(p.table.Clustering) > 0),
	}
	if q.Scans || q.Filters || q.Counts {
		p.Costly = p.shape(q, stmt)
	}
}

// isUnbounded reports whether rows are read from one end of a run, rather than named or bounded.
func (p *plan) isUnbounded(stmt *syntax.Select) bool {
	return !p.where.SelectsRows() && !slices.ContainsFunc(stmt.Where, func(r syntax.Relation) bool {
		if p.reverse != p.table.Column(r.Columns[0]).Descending {
			return r.Op == syntax.Less || r.Op == syntax.LessOrEqual
		}
		return r.Op == syntax.Greater || r.Op == syntax.GreaterOrEqual
	})
}

func isCount(s syntax.Selector) bool {
	call, isCall := s.Term.(*syntax.Call)
	_, countsRows := s.Term.(*syntax.CountRows)
	return countsRows || isCall && call.Name.Name == "count"
}

// shape fills in the columns that q restricts, and its text with a marker for each value.
func (p *plan) shape(q insight.Query, stmt *syntax.Select) *insight.Query {
	var conditions []string
	for _, r := range stmt.Where {
		columns := &q.Range
		switch {
		case r.Subject == syntax.OfToken:
			continue
		case r.Subject == syntax.OfElement:
			columns, q.ContainsKey = &q.Contains, append(q.ContainsKey, r.Columns...)
		case r.Op == syntax.Contains:
			columns = &q.Contains
		case r.Op == syntax.ContainsKey:
			columns = &q.ContainsKey
		case r.Op == syntax.Equal || r.Op == syntax.In:
			columns = &q.Equal
		}
		for _, name := range r.Columns {
			if !slices.Contains(*columns, name) {
				*columns = append(*columns, name)
			}
			subject := syntax.Quote(name)
			if r.Subject == syntax.OfElement {
				subject += "[?]"
			}
			conditions = append(conditions, fmt.Sprintf("%s %s ?", subject, r.Op))
		}
	}
	selection := "..."
	if q.Counts {
		selection = "count(*)"
	}
	q.Text = fmt.Sprintf("SELECT %s FROM %s", selection, p.table)
	if conditions != nil {
		q.Text += " WHERE " + strings.Join(conditions, " AND ")
	}
	return &q
}
