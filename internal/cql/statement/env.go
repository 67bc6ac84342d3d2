package statement

import (
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Env is the node as statements see it.
type Env struct {
	Coordinator *coordinator.Coordinator
	Virtual     Virtual
	Now         func() time.Time

	// A read that passes over more tombstones than these warns, or fails.
	TombstoneWarn, TombstoneFail int
}

// Virtual is the set of keyspaces whose tables are computed when they are read:
// system, system_schema and the like.
type Virtual interface {
	// Keyspace returns the virtual keyspace with this name, or nil.
	Keyspace(name string) *schema.Keyspace
	// Table returns the virtual table with this name, or nil.
	Table(keyspace, name string) *schema.Table
	// Read answers q from table t as a coordinator would from a stored table.
	Read(req *Request, t *schema.Table, q *row.Query) (row.Iterator, error)
}
