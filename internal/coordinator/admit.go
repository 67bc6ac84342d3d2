package coordinator

import (
	"errors"
	"time"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// admit returns Unavailable unless this node is fit to coordinate a request on a table.
// One whose disk is sick is: it uses the other replicas.
func (c *Coordinator) admit(level Consistency, table row.TableID) error {
	var reason error
	switch condition := c.cluster.Condition(c.self); {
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
	if t := state.Schema.Stored(id); t != nil && c.Now().Before(time.Unix(storedMark(state, t).started, 0).Add(-clock.MaxSkew)) {
		return errors.New("this node reaches no peer, and its clock is behind the table's latest repair")
	}
	return nil
}

var errOut = errors.New("the replica is starting, stopping or sick: see `anillo status`")

// checkServing refuses to be a replica for a node's requests while this one is not fit to.
func (c *Coordinator) checkServing(from ring.NodeID) error {
	if !c.alive(c.self) || !c.cluster.Vetted(from) {
		return errOut
	}
	return nil
}

// A refusal is a peer's error for which [refused] holds.
type refusal string

func (r refusal) Error() string { return string(r) }

// refused reports whether a replica's error means that it has done nothing, and never will.
func refused(err error) bool {
	_, remote := errors.AsType[refusal](err)
	return remote || errors.Is(err, errOut) || errors.Is(err, replica.ErrIncomplete) || errors.Is(err, replica.ErrBusy) ||
		errors.Is(err, storage.ErrOverloaded) || errors.Is(err, storage.ErrDiskFull)
}
