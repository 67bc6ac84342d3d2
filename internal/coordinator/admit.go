package coordinator

import (
	"errors"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/row"
)

// admit returns Unavailable unless this node is fit to coordinate a request on a table.
// One whose disk is sick is: it uses the other replicas.
func (c *Coordinator) admit(level Consistency, table row.TableID) error {
	var reason error
	condition := c.cluster.Condition(c.self)
	switch {
	case condition.Has(cluster.Skewed), condition.Has(cluster.Out) && c.cluster.Err() != nil:
		reason = c.cluster.Health()
	case !c.cluster.Clock().Checked:
		reason = c.checkClockAlone(table)
	}
	if reason == nil {
		return nil
	}
	return &Unavailable{Consistency: level, Required: 1, Reason: reason.Error()}
}

// Backlogged reports whether this node's storage has so many writes waiting that clients should be held back.
func (c *Coordinator) Backlogged() bool { return c.replica.Store().Backlogged() }

// checkClockAlone is for a node that has reached no peer since it started. Its tombstones must not pass for repaired ones.
func (c *Coordinator) checkClockAlone(id row.TableID) error {
	state := c.cluster.State()
	if t := state.Schema.Stored(id); t != nil && c.Now().Before(repair.LastStarted(state, t).Add(-clock.MaxSkew)) {
		return errors.New("this node reaches no peer, and its clock is behind the table's latest repair")
	}
	return nil
}
