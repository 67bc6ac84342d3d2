package testcontrol

import (
	"context"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Reset forgets the faults, and truncates every table of the cluster in one change.
func (c *Controls) Reset(ctx context.Context, cl *cluster.Cluster) error {
	c.ClearFaults(Scope{})
	return cl.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		var change schema.Change
		for _, t := range state.Schema.Tables() {
			// The database finds its own bookkeeping by fixed ids.
			if t.Storage != schema.FixedID(t.Keyspace, t.Name) {
				change.Tables = append(change.Tables, t.Truncated(func() row.TableID { return row.TableID(uuid.New()) }))
			}
		}
		if change.Empty() {
			return metadata.Change{}, nil
		}
		return metadata.Change{Schema: []schema.Change{change}}, nil
	})
}
