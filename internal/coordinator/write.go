package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
)

// The mutations of one request that await their replicas at once end at this many, or this size.
const (
	maxWritesInFlight = 128
	maxBytesInFlight  = 2 << 20
)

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
	pending, err := w.path.beginWrite(ctx, w, WriteSimple)
	if errors.Is(err, rpc.ErrStale) {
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
	if err := w.locateAt(c, level, m[0].Table, m.Token()); err != nil {
		return err
	}
	w.quorum, err = w.path.planWrite(w.route)
	return err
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

func (p quorumPath) planWrite(r route) (quorum, error) {
	q := r.writeQuorum(r.level)
	if r.level == Any && len(r.Read) > 0 && p.c.keepsHints(r.table) {
		return q, nil
	}
	return q, p.c.available(r.level, q)
}

func (p quorumPath) beginWrite(ctx context.Context, w plannedWrite, _ WriteType) (Pending, error) {
	d := p.c.newDelivery(w.state, w.level, w.quorum, rpc.EncodeWrite(rpc.AwaitMode, w.mutation))
	d.start(ctx, w.mutation, w.Write)
	return Pending{c: p.c, delivery: d, level: w.level}, nil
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
		inFlight, size := make([]Pending, 0, 4), 0
		for i, w := range plan {
			pending, err := w.path.beginWrite(ctx, w, kind)
			if err != nil && i > 0 {
				return unknownOutcome(err, level, kind)
			}
			if err != nil {
				return err
			}
			if !pending.Done() {
				inFlight = append(inFlight, pending)
				size += w.mutation.Size()
			}
			if i+1 < len(plan) && (len(inFlight) == maxWritesInFlight || size >= maxBytesInFlight) {
				if err := awaitAll(ctx, kind, inFlight); err != nil {
					return err
				}
				clear(inFlight)
				inFlight, size = inFlight[:0], 0
				// The copies for a replica that lags would otherwise pile up.
				if err := c.cfg.Budget.Clients.AwaitSolvent(ctx); err != nil {
					return err
				}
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
