package where

import (
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// WriteKind is a statement that writes where a clause says.
type WriteKind string

// The statements that write.
const (
	Update WriteKind = "UPDATE"
	Delete WriteKind = "DELETE"
)

// Write describes an UPDATE or a DELETE.
type Write struct {
	Kind       WriteKind
	StaticOnly bool // it changes and tests static columns and no others
}

// ForWrite plans the clause of a write, which names its partitions and has no filters.
func ForWrite(scope *statement.Scope, table *schema.Table, relations []syntax.Relation, w Write) (*Clause, error) {
	for _, relation := range relations {
		if relation.Op == syntax.Contains || relation.Op == syntax.ContainsKey {
			return nil, cqlerr.Invalid("Cannot use %s with %s", w.Kind, relation.Op)
		}
	}
	c, err := gather(scope, table, relations, rules{})
	if err != nil {
		return nil, err
	}
	if err := c.checkWrittenPartitions(w); err != nil {
		return nil, err
	}
	if err := c.checkWrittenRows(w); err != nil {
		return nil, err
	}
	if len(c.others) > 0 {
		return nil, cqlerr.Invalid("Non PRIMARY KEY columns found in where clause: %s ", names(c.others.columns(), ", "))
	}
	return c, nil
}

func (c *Clause) checkWrittenPartitions(w Write) error {
	switch missing := c.partition.missing(c.table.PartitionKey); {
	case len(c.token) > 0:
		return cqlerr.Invalid("The token function cannot be used in WHERE clauses for %s statements", w.Kind)
	case len(missing) > 0:
		return cqlerr.Invalid("Some partition key parts are missing: %s", names(missing, ", "))
	case c.partition.any((*restriction).isSlice):
		return cqlerr.Invalid("Only EQ and IN relation are supported on the partition key "+
			"(unless you use the token() function) for %s statements", w.Kind)
	}
	return nil
}

func (c *Clause) checkWrittenRows(w Write) error {
	switch missing := c.clustering.missing(c.table.Clustering); {
	case w.StaticOnly && c.HasClustering():
		return cqlerr.Invalid("Invalid restrictions on clustering columns since the %s statement modifies only static columns", w.Kind)
	case w.Kind == Delete:
		return c.checkNoGap()
	case c.clustering.any((*restriction).isSlice):
		return cqlerr.Invalid("Slice restrictions are not supported on the clustering columns in %s statements", w.Kind)
	case !w.StaticOnly && len(missing) > 0:
		return cqlerr.Invalid("Some clustering keys are missing: %s", names(missing, ", "))
	}
	return nil
}
