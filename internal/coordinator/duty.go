package coordinator

import (
	"bytes"
	"slices"

	"github.com/anillodb/anillo/internal/coordinator/repair"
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
		first := slices.IndexFunc(r.Read, c.cluster.FitForDuty)
		if first < 0 || r.Read[first] != c.self {
			continue
		}
		keys := repair.SpanOf(r.Range).Keys()
		last := len(led) - 1
		if last >= 0 && bytes.Equal(led[last].End, keys.Start) {
			led[last].End = keys.End
		} else {
			led = append(led, keys)
		}
	}
	return led
}
