package coordinator

import (
	"bytes"
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// Led returns, in order, the ranges of a keyspace of which this node is the first live
// replica. Background work is shared out by them. While nodes disagree on who is alive a range
// may have two leaders or none, so such work must be idempotent and come round again.
func (c *Coordinator) Led(keyspace string) (led []row.KeyRange) {
	placement := c.cluster.State().Placement(keyspace)
	if placement == nil {
		return nil
	}
	for _, r := range placement.Ranges() {
		if first := slices.IndexFunc(r.Read, c.cluster.Alive); first < 0 || r.Read[first] != c.self {
			continue
		}
		keys := spanOf(r.Range).Keys()
		if last := len(led) - 1; last >= 0 && bytes.Equal(led[last].End, keys.Start) {
			led[last].End = keys.End
		} else {
			led = append(led, keys)
		}
	}
	return led
}

// Outwait returns once every compare-and-set that was decided before the present metadata has
// been proposed or given up. Among several nodes, that is when they have all timed out.
func (c *Coordinator) Outwait(ctx context.Context) error {
	if len(c.cluster.State().Nodes) > 1 && wait.Sleep(ctx, 2*c.cfg.WriteTimeout) != nil {
		return ctx.Err()
	}
	return c.replica.Drain(ctx)
}
