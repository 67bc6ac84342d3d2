package coordinator

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/replica/rpc"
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

// Done reports whether the write has nothing to wait for.
func (p Pending) Done() bool { return p.c == nil }

// Notify calls f once, on any goroutine and perhaps before it returns, so f must not block.
// It passes true once the write has succeeded. False means that the write has met trouble,
// and that Wait must see it through. The write must not be Done.
func (p Pending) Notify(f func(succeeded bool)) {
	if p.delivery == nil {
		p.c.replica.Store().Notify(nil, p.position, f)
	} else {
		p.delivery.notify(p.delivery.quorum, f)
	}
}

// Wait returns what Write would have.
func (p Pending) Wait(ctx context.Context) error {
	err := p.await(ctx, WriteSimple)
	if !errors.Is(err, rpc.ErrStale) {
		return err
	}
	_, m, err := rpc.DecodeWrite(p.delivery.payload)
	if err != nil {
		return err
	}
	return p.c.writeAgain(ctx, p.level, m)
}

// await returns the write's outcome under the route that it began with.
func (p Pending) await(ctx context.Context, kind WriteType) error {
	switch {
	case p.Done():
		return nil
	case p.delivery == nil:
		return soleOutcome(p.c.replica.Store().Wait(ctx, p.position), p.level, kind)
	}
	return p.delivery.wait(ctx, p.delivery.quorum, kind)
}
