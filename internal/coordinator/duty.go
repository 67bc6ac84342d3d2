package coordinator

import (
	"bytes"
	"slices"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/row"
)

// Led returns, in order, the ranges of a keyspace of which this node is the first fit
// replica. Background work is shared out by them. While nodes disagree on who is alive a range
// may have two leaders or none, so such work must be idempotent and come round again.
func (c *Coordinator) Led(keyspace string) (led []row.KeyRange) {
	placement := c.cluster.State().Placement(keyspace)
	if placement == nil {
		return nil
	}
	for _, r := range placement.Ranges() {
		if first := slices.IndexFunc(r.Read, c.fitForDuty); first < 0 || r.Read[first] != c.self {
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

// fitForDuty reports whether a node may do background work that goes by the time.
func (c *Coordinator) fitForDuty(id ring.NodeID) bool {
	return c.alive(id) && !c.cluster.Condition(id).Has(cluster.Skewed) && (id != c.self || c.cluster.Clock().Checked)
}
