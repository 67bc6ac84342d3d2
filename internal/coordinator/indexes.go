package coordinator

import "github.com/anillodb/anillo/internal/replica/index"

// Indexes returns this node's own indexes, for a front door that derives one.
func (c *Coordinator) Indexes() *index.Set { return c.replica.Indexes() }
