// Package query plans and runs SELECT.
//
// A plan is immutable. An execution reads merged rows from the coordinator, or
// from a virtual table, and passes each through filters, grouping and the
// selection straight into the reply. It holds one row at a time, except to sort.
// Executions are pooled, so a plain read allocates nothing here.
package query

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

type plan struct {
	statement.Signature
	env     *statement.Env
	table   *schema.Table
	virtual bool

	selection *selection
	where     *where.Clause
	distinct  bool
	grouping  *grouping // nil without GROUP BY
	reverse   bool      // rows are read against the clustering order
	sorting   *sorting  // nil if rows are returned as they are read

	limit, partitionLimit term.Term // nil if absent

	// What follows is derived from the above, to spare each request the work.
	aggregates      bool // rows are folded into groups, or all into one
	staticRows      bool // a partition with only static cells gives a row
	readsClustering bool
	dropped         func(row.ColumnID) bool
	unfrozen        func(row.ColumnID) bool
}

// Prepare plans a SELECT.
func Prepare(scope *statement.Scope, stmt *syntax.Select) (statement.Prepared, error) {
	table, err := scope.Table(stmt.Table.Keyspace, stmt.Table.Name)
	if err != nil {
		return nil, err
	}
	if len(table.PartitionKey) == 0 {
		return nil, cqlerr.Invalid("%s has no CQL columns: read it through the DynamoDB API", table)
	}
	p := &plan{env: scope.Env, table: table, virtual: scope.IsVirtual(table), distinct: stmt.Distinct}
	if p.selection, err = newSelection(scope, table, stmt); err != nil {
		return nil, err
	}
	// Virtual tables are small and in memory, so tools filter them freely.
	filtering := stmt.AllowFiltering || p.virtual
	read := where.Read{AllowFiltering: filtering, StaticOnly: stmt.Selectors != nil && p.selection.staticOnly()}
	if p.where, err = where.ForRead(scope, table, stmt.Where, read); err != nil {
		return nil, err
	}
	for _, step := range []func(*statement.Scope, *syntax.Select) error{p.checkDistinct, p.planGroups, p.planOrder, p.planLimits} {
		if err := step(scope, stmt); err != nil {
			return nil, err
		}
	}
	if !filtering {
		if err := p.where.CheckUnfiltered(); err != nil {
			return nil, err
		}
	}
	p.derive()
	p.profile(stmt)
	return p, nil
}

func (p *plan) checkDistinct(_ *statement.Scope, stmt *syntax.Select) error {
	switch {
	case !p.distinct:
		return nil
	case stmt.PerPartitionLimit != nil:
		return cqlerr.Invalid("PER PARTITION LIMIT is not allowed with SELECT DISTINCT queries")
	case p.where.RestrictsRows():
		return cqlerr.Invalid("SELECT DISTINCT with WHERE clause only supports restriction by partition key and/or static columns.")
	}
	selected := p.selection.columnsRead()
	for _, c := range selected {
		if !c.OfPartition() {
			return cqlerr.Invalid("SELECT DISTINCT queries must only request partition key columns and/or static columns (not %s)", c.Name)
		}
	}
	for _, c := range p.table.PartitionKey {
		if p.where.IsKeyRange() && !slices.Contains(selected, c) {
			return cqlerr.Invalid("SELECT DISTINCT queries must request all the partition key columns (missing %s)", c.Name)
		}
	}
	return nil
}

func (p *plan) planLimits(scope *statement.Scope, stmt *syntax.Select) (err error) {
	if stmt.PerPartitionLimit != nil {
		if p.aggregates && p.grouping == nil {
			return cqlerr.Invalid("PER PARTITION LIMIT is not allowed with aggregate queries.")
		}
		receiver := p.selection.receiver("[per_partition_limit]", schema.Int)
		if p.partitionLimit, err = term.Prepare(scope, stmt.PerPartitionLimit, receiver); err != nil {
			return err
		}
	}
	if stmt.Limit != nil {
		p.limit, err = term.Prepare(scope, stmt.Limit, p.selection.receiver("[limit]", schema.Int))
	}
	return err
}

func (p *plan) derive() {
	p.Columns, p.PartitionKey, p.Reads = p.selection.result, p.where.KeyMarkers(), []*schema.Table{p.table}
	p.Scans = p.where.IsKeyRange() || p.where.UsesIndex() || !p.where.SelectsRows()
	p.staticRows = !p.where.RestrictsRows()
	filtered := p.where.FilteredColumns()
	for _, c := range filtered {
		p.selection.whole[c.ID] = true
	}
	p.readsClustering = p.grouping != nil || slices.ContainsFunc(slices.Concat(filtered, p.selection.columnsRead()),
		func(c *schema.Column) bool { return c.Kind == schema.ClusteringColumn })
	p.unfrozen = func(id row.ColumnID) bool {
		c := p.table.ColumnByID(id)
		return c != nil && c.Type.MultiCell()
	}
	if len(p.table.Dropped) > 0 {
		p.dropped = func(id row.ColumnID) bool { return p.table.ColumnByID(id) == nil }
	}
}
