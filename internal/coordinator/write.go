package coordinator

import (
	"context"
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// maxWritesInFlight is how many mutations of one request await their replicas at once.
const maxWritesInFlight = 128

// Write applies a mutation on its replicas, and returns once level of them have it.
// It keeps no reference to m.
func (c *Coordinator) Write(ctx context.Context, level Consistency, m row.Mutation) error {
	pending, err := c.Begin(ctx, level, m)
	if err != nil {
		return err
	}
	return pending.Wait(ctx)
}

func checkWriteLevel(level Consistency) error {
	switch {
	case !level.Valid():
		return &Invalid{fmt.Sprintf("Unknown %s", level)}
	case level.IsSerial():
		return &Invalid{"You must use conditional updates for serializable writes"}
	}
	return nil
}

// A plannedWrite is a mutation whose replicas have been found available.
type plannedWrite struct {
	route
	mutation row.Mutation
	quorum   quorum // nil if this node is the sole replica
}

func (c *Coordinator) planWrite(w *plannedWrite, level Consistency, m row.Mutation) (err error) {
	w.mutation = m
	if w.route, err = c.route(m[0].Table, m.Token()); err != nil || w.sole(level) {
		return err
	}
	w.quorum = w.writeQuorum(level)
	if level == Any && len(w.Read) > 0 && c.keepsHints(w.table) {
		return nil
	}
	return c.available(level, w.quorum)
}

func (c *Coordinator) planWrites(level Consistency, mutations []row.Mutation) ([]plannedWrite, error) {
	plan := make([]plannedWrite, len(mutations))
	for i, m := range mutations {
		if err := c.planWrite(&plan[i], level, m); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// deliver sends a write that has a quorum on its way.
func (c *Coordinator) deliver(ctx context.Context, level Consistency, w *plannedWrite) *delivery {
	d := c.newDelivery(w.state, level, w.quorum, rpc.EncodeWrite(rpc.AwaitMode, w.mutation))
	d.start(ctx, w.mutation, w.Write)
	return d
}

// writeAll writes mutations side by side, each at level.
func (c *Coordinator) writeAll(ctx context.Context, level Consistency, kind WriteType, mutations ...row.Mutation) error {
	return rerouting(level, kind, func() error {
		plan, err := c.planWrites(level, mutations)
		if err != nil {
			return err
		}
		begun := false
		for window := range slices.Chunk(plan, maxWritesInFlight) {
			if err := c.writeWindow(ctx, level, kind, window); err != nil {
				if begun {
					return unknownOutcome(err, level, kind)
				}
				return err
			}
			begun = true
		}
		return nil
	})
}

// writeWindow sends every write before it waits for any, so that they share round trips and fsyncs.
func (c *Coordinator) writeWindow(ctx context.Context, level Consistency, kind WriteType, window []plannedWrite) error {
	deliveries := make([]*delivery, 0, 4)
	var last storage.Position
	var wroteAlone bool
	for i := range window {
		w := &window[i]
		if w.quorum != nil {
			deliveries = append(deliveries, c.deliver(ctx, level, w))
			continue
		}
		var err error
		if last, err = c.replica.Apply(ctx, w.mutation); err != nil {
			if i > 0 {
				err = unknownOutcome(err, level, kind)
			}
			return soleOutcome(err, level, kind)
		}
		if wroteAlone = true; !c.epochHolds(&w.route) {
			return rpc.ErrStale
		}
	}
	for _, d := range deliveries {
		if err := d.wait(ctx, kind); err != nil {
			return err
		}
	}
	if wroteAlone {
		return soleOutcome(c.replica.Store().Wait(ctx, last), level, kind)
	}
	return nil
}
