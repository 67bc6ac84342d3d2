package query

import (
	"bytes"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/schema"
)

// A grouping is a GROUP BY. A group is a run of rows in one partition that agree
// in the first clustering columns and, if there is a function, in its value.
type grouping struct {
	clustering int
	function   term.Term // monotonic, of the next clustering column
}

func (p *plan) planGroups(_ *statement.Scope, stmt *syntax.Select) error {
	p.aggregates = len(p.selection.aggregates) > 0 || stmt.GroupBy != nil
	if stmt.GroupBy == nil {
		return nil
	}
	p.grouping = &grouping{}
	keyColumns, next := p.table.Columns[:len(p.table.PartitionKey)+len(p.table.Clustering)], 0
	for _, by := range stmt.GroupBy {
		if p.grouping.function != nil {
			return cqlerr.Invalid("Functions are only supported on the last element of the GROUP BY clause")
		}
		column, err := p.groupedColumn(by)
		if err != nil {
			return err
		}
		at := slices.Index(keyColumns, column)
		if at < next || !p.allFixed(keyColumns[next:at]) {
			return cqlerr.Invalid("Group by currently only support groups of columns following their declared order in the PRIMARY KEY")
		}
		next = at + 1
	}
	p.grouping.clustering = next - len(p.table.PartitionKey)
	switch {
	case p.grouping.clustering < 0:
		return cqlerr.Invalid("Group by is not supported on only a part of the partition key")
	case p.grouping.clustering > 0 && p.distinct:
		return cqlerr.Invalid("Grouping on clustering columns is not allowed for SELECT DISTINCT queries")
	case p.grouping.function != nil:
		p.grouping.clustering--
	}
	return nil
}

// allFixed reports whether the WHERE clause leaves each column one value, so that
// GROUP BY and ORDER BY may skip them.
func (p *plan) allFixed(columns []*schema.Column) bool {
	return !slices.ContainsFunc(columns, func(c *schema.Column) bool { return !p.where.Fixes(c) })
}

func (p *plan) groupedColumn(by syntax.Term) (*schema.Column, error) {
	if c, ok := by.(*syntax.Column); ok {
		column, err := where.Column(p.table, c.Name)
		if err == nil && !column.InPrimaryKey() {
			err = cqlerr.Invalid("Group by is currently only supported on the columns of the PRIMARY KEY, got %s", column.Name)
		}
		return column, err
	}
	names, err := monotonicOver(by)
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, cqlerr.Invalid("GROUP BY functions must have one clustering column name as parameter")
	case len(names) > 1:
		return nil, cqlerr.Invalid("GROUP BY functions accept only one clustering column as parameter, got: %s", strings.Join(names, ","))
	}
	if p.grouping.function, err = p.selection.compile(by); err != nil {
		return nil, err
	}
	column := p.table.Column(names[0])
	if column.Kind != schema.ClusteringColumn {
		return nil, cqlerr.Invalid("Group by functions are only supported on clustering columns, got %s", column.Name)
	}
	return column, nil
}

// monotonicOver returns the columns that a term reads, if it keeps their order:
// only then do rows with one value of it lie together.
func monotonicOver(t syntax.Term) (columns []string, err error) {
	switch t := t.(type) {
	case *syntax.Column:
		return []string{t.Name}, nil
	case *syntax.Literal, *syntax.Marker:
		return nil, nil
	case *syntax.TypeHint:
		return monotonicOver(t.Term)
	case *syntax.Call:
		if isAggregate(t.Name) {
			return nil, cqlerr.Invalid("Aggregate functions are not supported within the GROUP BY clause, got: %s", t.Name)
		}
		for _, argument := range t.Args {
			more, err := monotonicOver(argument)
			if err != nil {
				return nil, err
			}
			columns = append(columns, more...)
		}
		switch strings.ReplaceAll(t.Name.Name, "_", "") {
		case "floor", "todate", "totimestamp", "tounixtimestamp", "mintimeuuid", "maxtimeuuid":
			return columns, nil
		}
		return nil, cqlerr.Invalid("Only monotonic functions are supported in the GROUP BY clause. Got: %s ", t)
	}
	return nil, cqlerr.Invalid("Only column names and monotonic scalar functions are supported in the GROUP BY clause.")
}

// A group is the result row that is being aggregated.
type group struct {
	open         bool
	key          []byte   // what its rows have in common
	first        [][]byte // the inputs of its first row, which give what is not aggregated
	last         []byte   // the clustering of its last row
	accumulators []function.Accumulator
}

func newGroup(s *selection) *group {
	g := &group{first: make([][]byte, len(s.inputs))}
	for _, a := range s.aggregates {
		g.accumulators = append(g.accumulators, a.start(a.result.typ))
	}
	return g
}

// groupRow adds the current row to its group, after emitting the group before.
func (x *execution) groupRow() error {
	g := x.group
	key, err := x.groupKey()
	if err != nil {
		return err
	}
	if g.open && !bytes.Equal(key, g.key) {
		if err := x.emitGroup(g.last); err != nil || x.partitionDone() {
			return err
		}
	}
	kept := 0 // at most, by the first row and the accumulators
	for _, v := range x.req.Inputs {
		kept += len(v)
	}
	if !g.open {
		if err := x.groupClaim.Cover(kept); err != nil {
			return err
		}
		g.open, g.key = true, append(g.key[:0], key...)
		for i, v := range x.req.Inputs {
			g.first[i] = bytes.Clone(v)
		}
	}
	g.last = append(g.last[:0], x.clustering()...)
	for i, a := range x.plan.selection.aggregates {
		v := []byte{}
		if a.argument != nil {
			if v, err = a.argument.Eval(x.req); err != nil {
				return err
			}
		}
		kept += len(v)
		if err := x.groupClaim.Cover(kept); err != nil {
			return err
		}
		if v != nil {
			g.accumulators[i].Add(v)
		}
	}
	return nil
}

func (x *execution) groupKey() ([]byte, error) {
	by, req := x.plan.grouping, x.req
	if by == nil || x.row == nil {
		return nil, nil
	}
	var suffix []byte
	if by.function != nil {
		var err error
		if suffix, err = by.function.Eval(req); err != nil {
			return nil, err
		}
	}
	return req.Keep(append(x.plan.table.AppendClustering(req.Scratch, x.clusteringValues[:by.clustering]), suffix...)), nil
}

// emitGroup ends the group, whose partition goes on after a clustering, or with nil has ended.
func (x *execution) emitGroup(after []byte) (err error) {
	g, current := x.group, x.req.Inputs
	for i, a := range x.plan.selection.aggregates {
		if g.first[a.result.index], err = g.accumulators[i].Result(); err != nil {
			return err
		}
	}
	x.req.Inputs = g.first
	err = x.emit(after)
	x.req.Inputs, g.open = current, false
	for _, accumulator := range g.accumulators {
		accumulator.Reset()
	}
	return err
}
