package coordinator

import (
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
)

// Required returns how many replicas of a table must be alive for a level, as Unavailable reports it.
func (c *Coordinator) Required(level Consistency, table row.TableID) int {
	r, err := c.route(table, 0)
	if err != nil || r.placement == nil {
		return 1
	}
	_, need := r.readQuorum(level).progress(func(ring.NodeID) bool { return false })
	return need
}
