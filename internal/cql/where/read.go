package where

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// Read describes a SELECT.
type Read struct {
	AllowFiltering bool
	StaticOnly     bool // it selects static columns, and otherwise only the partition key
}

func errNeedsFiltering() error {
	return cqlerr.Invalid("Cannot execute this query as it might involve data filtering and thus may have unpredictable performance. " +
		"If you want to execute this query despite the performance unpredictability, use ALLOW FILTERING")
}

// ForRead plans the clause of a SELECT. Once the rest of the statement has been
// checked, one without ALLOW FILTERING must also pass CheckUnfiltered.
func ForRead(scope *statement.Scope, table *schema.Table, relations []syntax.Relation, read Read) (*Clause, error) {
	c, err := gather(scope, table, relations, rules{filtering: read.AllowFiltering, indexes: true})
	if err != nil {
		return nil, err
	}
	c.keyRange = len(c.partition.missing(table.PartitionKey)) > 0 ||
		c.partition.any((*restriction).isSlice) || c.partition.any((*restriction).isContains)
	if c.keyRange {
		c.filters = c.partition
	}
	c.filters = slices.Concat(c.filters, c.unsliced(), c.others)
	hasIndex := slices.Concat(c.partition, c.clustering, c.others).any((*restriction).isIndexed)
	c.indexed = hasIndex && (c.keyRange || len(c.filters) > 0)

	if read.StaticOnly && c.HasClustering() {
		return nil, cqlerr.Invalid("Cannot restrict clustering columns when selecting only static columns")
	}
	if !read.AllowFiltering && !hasIndex {
		if err := c.checkKeyOnly(); err != nil {
			return nil, err
		}
	}
	if c.indexed && c.KeyIn() {
		return nil, cqlerr.Invalid("Select on indexed columns and with IN clause for the PRIMARY KEY are not supported")
	}
	return c, nil
}

// checkKeyOnly refuses any filter, with the most telling reason.
func (c *Clause) checkKeyOnly() error {
	switch {
	case c.keyRange && len(c.partition) > 0:
		return errNeedsFiltering()
	case c.clustering.any((*restriction).isContains):
		return cqlerr.Invalid("Clustering columns can only be restricted with CONTAINS with a secondary index or filtering")
	}
	if err := c.checkNoGap(); err != nil || len(c.others) == 0 {
		return err
	}
	return errNeedsFiltering()
}

// CheckUnfiltered returns the client's error if the clause needs ALLOW FILTERING:
// if its cost need not follow the number of rows that match.
func (c *Clause) CheckUnfiltered() error {
	if !c.keyRange && !c.indexed {
		return nil
	}
	// Once an index is used, it must answer all but a whole partition key.
	var rest restrictions
	if c.keyRange {
		rest = c.partition
	}
	// A scan that token() bounds may take a slice of each partition that an index finds.
	sliced := !c.keyRange || len(c.token) > 0 && len(c.partition) == 0 && len(c.others) > 0 && !c.clustering.any((*restriction).isIndexed)
	if !sliced || len(c.unsliced()) > 0 {
		rest = slices.Concat(rest, c.clustering)
	}
	if rest = slices.Concat(rest, c.others); !rest.answeredByIndexes() {
		return errNeedsFiltering()
	}
	return nil
}

// IsKeyRange reports whether the clause scans a range of partitions, which
// KeyRange gives. Otherwise Keys names them.
func (c *Clause) IsKeyRange() bool { return c.keyRange }

// UsesIndex reports whether a secondary index finds the rows.
func (c *Clause) UsesIndex() bool { return c.indexed }

// RestrictsRows reports whether a clustering or a regular column is restricted.
// A partition that has static cells but no rows matches no such clause.
func (c *Clause) RestrictsRows() bool {
	return c.HasClustering() || c.others.any(func(r *restriction) bool { return r.first().Kind == schema.RegularColumn })
}

// Fixes reports whether = gives a primary key column its one value.
func (c *Clause) Fixes(column *schema.Column) bool {
	return slices.Concat(c.partition, c.clustering).any(func(r *restriction) bool {
		return r.op == syntax.Equal && slices.Contains(r.columns, column)
	})
}

// FilteredColumns returns the columns that the filters read.
func (c *Clause) FilteredColumns() []*schema.Column { return c.filters.columns() }
