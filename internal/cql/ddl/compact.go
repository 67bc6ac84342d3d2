package ddl

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

// compactDifference is the warning for WITH COMPACT STORAGE, which old schemas still carry.
const compactDifference = "COMPACT STORAGE has no effect: %s is an ordinary table. A row that INSERT made " +
	"stays when its last value is deleted, and a write must give every clustering column"

// checkCompact refuses the tables that Cassandra cannot store compactly, so that a script which
// runs here runs there too.
func checkCompact(t *schema.Table) error {
	switch {
	case slices.ContainsFunc(t.Columns, func(c *schema.Column) bool { return c.Type.MultiCell() }):
		return cqlerr.Invalid("Non-frozen collections and UDTs are not supported with COMPACT STORAGE")
	case len(t.Static) > 0:
		return cqlerr.Invalid("Static columns are not supported in COMPACT STORAGE tables")
	case len(t.Clustering) == 0 && len(t.Regular) == 0:
		return cqlerr.Invalid("No definition found that is not part of the PRIMARY KEY")
	case len(t.Clustering) > 0 && len(t.Regular) > 1:
		names := make([]string, len(t.Regular))
		for i, c := range t.Regular {
			names[i] = c.Name
		}
		return cqlerr.Invalid("COMPACT STORAGE with composite PRIMARY KEY allows no more than one column "+
			"not part of the PRIMARY KEY (got: %s)", strings.Join(names, ", "))
	}
	return nil
}
