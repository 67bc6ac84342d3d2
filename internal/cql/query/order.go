package query

import (
	"bytes"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/schema"
)

// maxNearest is the greatest LIMIT of an ANN query, whose rows all come in one page.
const maxNearest = 1000

// A sorting is an order that rows are not read in: by clustering across the
// partitions of an IN list, or by similarity to a vector.
type sorting struct {
	keys []sortKey
	// Of an ANN ordering: the column, and the vector that it is compared with.
	column, nearest term.Term
	cosine          bool
}

type sortKey struct {
	term       term.Term
	descending bool
	// nullIsGreatest puts a partition's static row where its clustering order has it: first.
	nullIsGreatest bool
}

func (p *plan) planOrder(scope *statement.Scope, stmt *syntax.Select) (err error) {
	orderings := lastDirections(stmt.OrderBy)
	columns := make([]*schema.Column, len(orderings))
	for i, by := range orderings {
		if columns[i], err = where.Column(p.table, by.Column); err != nil {
			return err
		}
	}
	switch {
	case len(columns) == 0:
		return nil
	case slices.ContainsFunc(stmt.OrderBy, func(by syntax.Ordering) bool { return by.Nearest != nil }):
		return p.planNearest(scope, stmt, columns[0])
	case p.where.UsesIndex():
		return cqlerr.Invalid("ORDER BY with 2ndary indexes is not supported, except for ANN queries.")
	case p.where.IsKeyRange():
		return cqlerr.Invalid("ORDER BY is only supported when the partition key is restricted by an EQ or an IN.")
	}
	if err := p.planDirection(orderings, columns); err != nil {
		return err
	}
	if p.where.KeyIn() {
		p.sorting = &sorting{}
		for i, c := range columns {
			p.sorting.keys = append(p.sorting.keys, sortKey{p.selection.column(c), orderings[i].Descending, c.Descending})
		}
	}
	return nil
}

// lastDirections lists each column once, where it is first named and in the direction that it is
// last given. Object mappers repeat a column when one ordering is chained after another.
func lastDirections(written []syntax.Ordering) (orderings []syntax.Ordering) {
	places := map[string]int{}
	for _, by := range written {
		if i, repeated := places[by.Column]; repeated {
			orderings[i] = by
			continue
		}
		places[by.Column] = len(orderings)
		orderings = append(orderings, by)
	}
	return orderings
}

// planDirection accepts the clustering order, or the reverse of it.
func (p *plan) planDirection(orderings []syntax.Ordering, columns []*schema.Column) error {
	next := 0
	for _, c := range columns {
		if c.Kind != schema.ClusteringColumn {
			return cqlerr.Invalid("Order by is currently only supported on the clustered columns of the PRIMARY KEY, got %s", c.Name)
		}
		if c.Position < next || !p.allFixed(p.table.Clustering[next:c.Position]) {
			return cqlerr.Invalid("Order by currently only supports the ordering of columns following their declared order in the PRIMARY KEY")
		}
		next = c.Position + 1
	}
	p.reverse = orderings[0].Descending != columns[0].Descending
	for i, c := range columns {
		if (orderings[i].Descending != c.Descending) != p.reverse {
			return cqlerr.Invalid("Unsupported order by relation")
		}
	}
	return nil
}

// planNearest plans ORDER BY ... ANN OF as an exact search: every row that the
// WHERE clause allows is scored, by the similarity function that the index names.
func (p *plan) planNearest(scope *statement.Scope, stmt *syntax.Select, column *schema.Column) error {
	if err := p.checkNearest(stmt, column); err != nil {
		return err
	}
	i := slices.IndexFunc(p.table.Indexes, func(x *schema.Index) bool { return x.Column == column.ID && x.StorageAttached() })
	if i < 0 {
		return cqlerr.Invalid("ANN ordering by vector requires the column to be indexed")
	}
	vector := stmt.OrderBy[0].Nearest
	nearest, err := term.Prepare(scope, vector, term.For(p.table, column))
	if err != nil {
		return err
	}
	p.selection.compiled[vector] = nearest
	similarity := strings.ToLower(p.table.Indexes[i].Options["similarity_function"])
	if similarity == "" {
		similarity = "cosine"
	}
	score, err := p.selection.compile(&syntax.Call{
		Name: syntax.Name{Name: "similarity_" + similarity},
		Args: []syntax.Term{&syntax.Column{Name: column.Name}, vector},
	})
	if err != nil {
		return err
	}
	p.sorting = &sorting{column: p.selection.column(column), nearest: nearest, cosine: similarity == "cosine"}
	p.sorting.keys = []sortKey{{term: score, descending: true}}
	return nil
}

func (p *plan) checkNearest(stmt *syntax.Select, column *schema.Column) error {
	switch {
	case len(stmt.OrderBy) > 1 && stmt.OrderBy[0].Nearest != nil && stmt.OrderBy[1].Nearest != nil:
		return cqlerr.Invalid("Cannot specify more than one ANN ordering")
	case len(stmt.OrderBy) > 1:
		return cqlerr.Invalid("ANN ordering does not support any other ordering")
	case stmt.OrderBy[0].Descending:
		return cqlerr.Invalid("Descending ANN ordering is not supported")
	case column.Type.Kind != schema.KindVector || column.Type.Elems[0].Kind != schema.KindFloat:
		return cqlerr.Invalid("ANN ordering is only supported on float vector indexes")
	case p.aggregates:
		return cqlerr.Invalid("Top-K queries can not be run with aggregation")
	case stmt.PerPartitionLimit != nil:
		return cqlerr.Invalid("Top-K queries do not support per-partition limits")
	case stmt.Limit == nil:
		return cqlerr.Invalid("Top-K queries must have a limit specified and the limit must be less than the query page size")
	}
	return nil
}

func errPagedSort() error {
	return cqlerr.Invalid("Cannot page queries with both ORDER BY and a IN restriction on the partition key; " +
		"you must either remove the ORDER BY or the IN and sort client side, or disable paging for this query")
}

// checkNearest returns the client's error if an ANN ordering cannot take a request's values.
func (s *sorting) checkNearest(req *statement.Request, limit int) error {
	vector, err := s.nearest.Eval(req)
	switch {
	case err != nil:
		return err
	case limit > maxNearest:
		return cqlerr.Invalid("Use of ANN OF in an ORDER BY clause requires a LIMIT that is not greater than %d. LIMIT was %d", maxNearest, limit)
	case len(vector) == 0:
		return cqlerr.Invalid("Invalid null or unset vector for ANN OF")
	case !s.comparable(vector):
		return cqlerr.Invalid("Zero vectors cannot be indexed or queried with cosine similarity")
	}
	return nil
}

// comparable reports whether a vector has a similarity: a zero one has no cosine.
func (s *sorting) comparable(vector []byte) bool {
	const floatSize = 4
	for element := range slices.Chunk(vector, floatSize) {
		if !s.cosine || schema.Float64(element) != 0 {
			return true
		}
	}
	return false
}

// key returns the bytes that the current row sorts by. A row with no vector to compare has no place.
func (s *sorting) key(req *statement.Request) (key []byte, placed bool, err error) {
	if s.nearest != nil {
		if vector, err := s.column.Eval(req); err != nil || !s.comparable(vector) {
			return nil, false, err
		}
	}
	for _, k := range s.keys {
		v, err := k.term.Eval(req)
		if err != nil {
			return nil, false, err
		}
		start := len(key)
		if v == nil && k.nullIsGreatest {
			key = append(key, 1)
		} else {
			key = schema.AppendOrdered(append(key, 0), k.term.Type(), v)
		}
		for i := start; k.descending && i < len(key); i++ {
			key[i] = ^key[i]
		}
	}
	return key, true, nil
}

// A sorter keeps the first limit rows by key, holding at most twice as many.
type sorter struct {
	limit int
	rows  []sortedRow
	size  int // of the rows, in bytes
	claim budget.Claim
	last  []byte // once rows have been cut off: the greatest key that was kept
}

type sortedRow struct{ key, values []byte }

// sortedRowBytes is what a sortedRow holds besides its key and values.
const sortedRowBytes = 80

// take offers the current row, which rowClaim covers while it is made.
func (s *sorter) take(p *plan, req *statement.Request, rowClaim *budget.Claim) error {
	key, placed, err := p.sorting.key(req)
	if !placed || s.last != nil && bytes.Compare(key, s.last) >= 0 {
		return err
	}
	var one statement.Result
	if err := p.selection.write(req, &one, rowClaim); err != nil {
		return err
	}
	s.rows, s.size = append(s.rows, sortedRow{key: key, values: one.Rows}), s.size+len(key)+len(one.Rows)
	if len(s.rows)/2 >= s.limit {
		s.sort()
	}
	if s.size > maxResultBytes {
		return errResultSize()
	}
	return s.claim.Cover(s.size + sortedRowBytes*len(s.rows))
}

func (s *sorter) sort() {
	slices.SortStableFunc(s.rows, func(a, b sortedRow) int { return bytes.Compare(a.key, b.key) })
	if len(s.rows) > s.limit {
		for _, r := range s.rows[s.limit:] {
			s.size -= len(r.key) + len(r.values)
		}
		s.rows, s.last = slices.Delete(s.rows, s.limit, len(s.rows)), s.rows[s.limit-1].key
	}
}

func (s *sorter) writeTo(res *statement.Result, claim *budget.Claim) error {
	s.sort()
	if err := claim.Cover(s.size); err != nil {
		return err
	}
	res.Rows = slices.Grow(res.Rows, s.size)
	for _, r := range s.rows {
		res.Rows = append(res.Rows, r.values...)
		res.EndRow()
	}
	return nil
}
