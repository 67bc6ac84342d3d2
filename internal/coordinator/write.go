package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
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

// Begin is Write that stops short of waiting for the disk and for other nodes.
func (c *Coordinator) Begin(ctx context.Context, level Consistency, m row.Mutation) (Pending, error) {
	if err := checkWriteLevel(level); err != nil || len(m) == 0 {
		return Pending{}, err
	}
	if err := c.admit(level, m[0].Table); err != nil {
		return Pending{}, err
	}
	c.traceRoute(ctx, "Write", level, m[0].Table, m[0].Key)
	var w plannedWrite
	if err := c.planWrite(&w, level, m); err != nil {
		return Pending{}, err
	}
	pending, err := c.begin(ctx, level, WriteSimple, &w)
	if err != nil && errors.Is(err, rpc.ErrStale) {
		return Pending{}, c.writeAgain(ctx, level, m)
	}
	return pending, err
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

// begin applies a write on this node, if that is a replica, and sends it to the others.
func (c *Coordinator) begin(ctx context.Context, level Consistency, kind WriteType, w *plannedWrite) (Pending, error) {
	if w.quorum != nil {
		d := c.newDelivery(w.state, level, w.quorum, rpc.EncodeWrite(rpc.AwaitMode, w.mutation))
		d.start(ctx, w.mutation, w.Write)
		return Pending{c: c, delivery: d, level: level}, nil
	}
	position, err := c.replica.Apply(ctx, w.mutation)
	switch {
	case err != nil:
		return Pending{}, soleOutcome(err, level, kind)
	case !c.epochHolds(&w.route):
		return Pending{}, rpc.ErrStale
	case c.replica.Store().Durable(position):
		return Pending{}, nil
	}
	return Pending{c: c, position: position, level: level}, nil
}

// writeAgain follows an attempt that was routed by a placement since given up.
func (c *Coordinator) writeAgain(ctx context.Context, level Consistency, m row.Mutation) error {
	return unknownOutcome(c.writeAll(ctx, level, WriteSimple, m), level, WriteSimple)
}

// writeAll writes mutations side by side, each at level.
func (c *Coordinator) writeAll(ctx context.Context, level Consistency, kind WriteType, mutations ...row.Mutation) error {
	return rerouting(level, kind, func() error {
		plan, err := c.planWrites(level, mutations)
		if err != nil {
			return err
		}
		// Writes begin before any is waited for, so that they share round trips and fsyncs.
		inFlight := make([]Pending, 0, 4)
		for i := range plan {
			pending, err := c.begin(ctx, level, kind, &plan[i])
			if err != nil && i > 0 {
				return unknownOutcome(err, level, kind)
			}
			if err != nil {
				return err
			}
			if !pending.Done() {
				inFlight = append(inFlight, pending)
			}
			if len(inFlight) == maxWritesInFlight {
				if err := awaitAll(ctx, kind, inFlight); err != nil {
					return err
				}
				inFlight = inFlight[:0]
			}
		}
		return awaitAll(ctx, kind, inFlight)
	})
}

func awaitAll(ctx context.Context, kind WriteType, writes []Pending) error {
	for _, pending := range writes {
		if err := pending.await(ctx, kind); err != nil {
			return err
		}
	}
	return nil
}
