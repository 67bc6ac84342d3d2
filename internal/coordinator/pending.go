package coordinator

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A Pending is a write that has begun and may not be acknowledged yet. A front door can
// keep many of them without a goroutine for each. The zero Pending is a write that is done.
type Pending struct {
	c        *Coordinator
	delivery *delivery        // nil if this node is the sole replica
	position storage.Position // that the sole replica must sync
	level    Consistency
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
	if w.quorum != nil {
		return Pending{c: c, delivery: c.deliver(ctx, level, &w)}, nil
	}
	switch position, err := c.replica.Apply(ctx, m); {
	case err != nil:
		return Pending{}, soleOutcome(err, level, WriteSimple)
	case !c.epochHolds(&w.route):
		return Pending{}, c.writeAgain(ctx, level, m)
	case c.replica.Store().Durable(position):
		return Pending{}, nil
	default:
		return Pending{c: c, position: position, level: level}, nil
	}
}

// writeAgain follows an attempt that was routed by a placement since given up.
func (c *Coordinator) writeAgain(ctx context.Context, level Consistency, m row.Mutation) error {
	return unknownOutcome(c.writeAll(ctx, level, WriteSimple, m), level, WriteSimple)
}

// Done reports whether the write has nothing to wait for.
func (p Pending) Done() bool { return p.c == nil }

// Wait returns what Write would have.
func (p Pending) Wait(ctx context.Context) error {
	switch {
	case p.Done():
		return nil
	case p.delivery == nil:
		return soleOutcome(p.c.replica.Store().Wait(ctx, p.position), p.level, WriteSimple)
	}
	if err := p.delivery.wait(ctx, WriteSimple); !errors.Is(err, rpc.ErrStale) {
		return err
	}
	_, m, err := rpc.DecodeWrite(p.delivery.payload)
	if err != nil {
		return err
	}
	return p.c.writeAgain(ctx, p.delivery.level, m)
}

// Notify calls f once, on any goroutine and perhaps before it returns, so f must not block.
// It passes true once the write has succeeded. False means that the write has met trouble,
// and that Wait must see it through. The write must not be Done.
func (p Pending) Notify(f func(succeeded bool)) {
	if p.delivery == nil {
		p.c.replica.Store().Notify(p.position, f)
	} else {
		p.delivery.notify(f)
	}
}

// Settle follows a successful Wait. It returns once every replica has the write, or will be given it by a durable hint.
func (p Pending) Settle(ctx context.Context) error {
	if p.delivery == nil {
		return nil
	}
	return p.delivery.settle(ctx)
}

// Settled reports whether Settle has nothing to wait for.
func (p Pending) Settled() bool {
	return p.delivery == nil || len(p.delivery.granted) == len(p.delivery.targets)
}
