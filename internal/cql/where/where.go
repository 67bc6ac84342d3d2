// Package where plans the WHERE clause of SELECT, UPDATE and DELETE.
//
// A Clause is planned once and is then immutable. For each request it yields
// the partitions and the slices of them to visit, and the filters for what the
// primary key cannot answer. Which clauses are refused, and which need ALLOW
// FILTERING, follows Cassandra. Everything returned for a request lives in that
// request's scratch arena.
package where

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	maxRelations    = 1024    // in one clause
	maxCombinations = 1 << 17 // of keys or slices, that its IN lists multiply to
)

// A Clause is a planned WHERE clause.
type Clause struct {
	table *schema.Table

	// Every restriction is in one of these; those on key columns in key order.
	token, partition, clustering, others restrictions

	keyRange bool
	// The clustering restrictions that slices answer: equalities and IN lists on
	// the leading columns, then up to two bounds. A filter answers the rest.
	prefix, bounds restrictions
	filters        restrictions
	indexed        bool
}

// rules are what a kind of statement allows, as far as that matters while the
// restrictions are gathered.
type rules struct {
	filtering bool
	indexes   bool
}

func gather(scope *statement.Scope, table *schema.Table, relations []syntax.Relation, allowed rules) (*Clause, error) {
	if len(relations) > maxRelations {
		return nil, cqlerr.Invalid("A WHERE clause may have at most %d relations", maxRelations)
	}
	c := &Clause{table: table}
	for _, relation := range relations {
		r, err := newRestriction(scope, table, relation)
		if err != nil {
			return nil, err
		}
		if allowed.indexes {
			r.index = r.findIndex(table)
		}
		if err := c.add(r, allowed); err != nil {
			return nil, err
		}
	}
	c.planSlices()
	return c, nil
}

func (c *Clause) add(r *restriction, allowed rules) error {
	group := &c.others
	switch {
	case r.subject == syntax.OfToken:
		group = &c.token
	case r.first().Kind == schema.PartitionKeyColumn:
		group = &c.partition
	case r.first().Kind == schema.ClusteringColumn:
		group = &c.clustering
	}
	for _, earlier := range *group {
		if err := earlier.conflict(r); err != nil {
			return err
		}
	}
	if group == &c.clustering && !allowed.filtering && r.index == nil {
		if err := c.checkAfterSlice(r); err != nil {
			return err
		}
	}
	*group = append(*group, r)
	slices.SortStableFunc(*group, func(a, b *restriction) int { return a.first().Position - b.first().Position })
	return nil
}

// checkAfterSlice refuses a clustering restriction that would leave one column
// restricted after an inequality on another.
func (c *Clause) checkAfterSlice(r *restriction) error {
	if len(c.clustering) == 0 {
		return nil
	}
	const format = `%s column "%s" cannot be restricted (preceding column "%s" is restricted by a non-EQ relation)`
	column, last := r.first(), c.clustering[len(c.clustering)-1]
	if last.isSlice() && column.Position > last.first().Position {
		return cqlerr.Invalid(format, "Clustering", column.Name, last.first().Name)
	}
	for _, later := range c.clustering {
		if r.isSlice() && later.first().Position > column.Position {
			return cqlerr.Invalid(format, "PRIMARY KEY", later.first().Name, column.Name)
		}
	}
	return nil
}

func (c *Clause) planSlices() {
	next := 0
	for _, r := range c.clustering {
		switch {
		case r.first().Position != next || r.isContains():
			return
		case r.isSlice():
			c.bounds = append(c.bounds, r)
		default:
			c.prefix = append(c.prefix, r)
			next += len(r.columns)
		}
	}
}

// unsliced returns the clustering restrictions that slices cannot answer.
func (c *Clause) unsliced() restrictions { return c.clustering[len(c.prefix)+len(c.bounds):] }

// checkNoGap refuses a clause that skips a clustering column.
func (c *Clause) checkNoGap() error {
	if len(c.unsliced()) == 0 {
		return nil
	}
	for i, column := range c.clustering.columns() {
		if skipped := c.table.Clustering[i]; skipped != column {
			return cqlerr.Invalid(`PRIMARY KEY column "%s" cannot be restricted as preceding column "%s" is not restricted`,
				column.Name, skipped.Name)
		}
	}
	return nil
}

// HasClustering reports whether any clustering column is restricted.
func (c *Clause) HasClustering() bool { return len(c.clustering) > 0 }

// SelectsRows reports whether = or IN gives every clustering column its values,
// as it trivially does in a table that has none.
func (c *Clause) SelectsRows() bool { return len(c.prefix.missing(c.table.Clustering)) == 0 }

// KeyIn reports whether the partition key is restricted by IN.
func (c *Clause) KeyIn() bool { return c.partition.any((*restriction).isIn) }

// ClusteringIn reports whether a clustering column is restricted by IN.
func (c *Clause) ClusteringIn() bool { return c.clustering.any((*restriction).isIn) }

// KeyMarkers returns, for each partition key column, the index of the bind marker
// that it equals, or nil if any column has none.
func (c *Clause) KeyMarkers() []int {
	if c.keyRange {
		return nil
	}
	markers := make([]int, len(c.partition))
	for i, r := range c.partition {
		if r.op != syntax.Equal {
			return nil
		}
		var ok bool
		if markers[i], ok = term.MarkerIndex(r.operands[0].terms[0]); !ok {
			return nil
		}
	}
	return markers
}

// Column returns a table's column, or the client's error.
func Column(table *schema.Table, name string) (*schema.Column, error) {
	if column := table.Column(name); column != nil {
		return column, nil
	}
	return nil, cqlerr.Invalid("Undefined column name %s in table %s", syntax.Quote(name), table)
}

func names(columns []*schema.Column, separator string) string {
	all := make([]string, len(columns))
	for i, column := range columns {
		all[i] = column.Name
	}
	return strings.Join(all, separator)
}
