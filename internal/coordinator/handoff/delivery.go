package handoff

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A Delivery is a message on its way. It ends once its Deliverer has returned and each part has ended.
type Delivery struct {
	*Message
	outbox *Outbox
	weight int64 // its share of maxInFlightBytes
	// logged is where the last of its plain writes ends in this node's log.
	logged storage.Position

	parts   atomic.Int32
	failure atomic.Pointer[error] // the first
	ended   chan struct{}
}

// Send runs deliver for a message that has been posted, which holds about size bytes. Only a lone node
// waits for the delivery's parts. After a failure the message stays for its replicas to send.
func (o *Outbox) Send(ctx context.Context, m *Message, size int, deliver Deliverer) error {
	d, err := o.begin(ctx, m, size)
	if err != nil {
		return err
	}
	err = d.run(ctx, deliver)
	if err != nil || !o.service.alone() {
		return err
	}
	if err := d.wait(ctx); err != nil {
		return err
	}
	return o.service.replica.Store().Wait(ctx, d.logged)
}

// begin waits for room, but not for long: a delivery may itself post messages and send them.
func (o *Outbox) begin(ctx context.Context, m *Message, size int) (*Delivery, error) {
	weight := min(max(int64(size), maxInFlightBytes/maxInFlight), maxInFlightBytes)
	if !o.inFlight.TryAcquire(weight) {
		inline.Leave(ctx)
		ctx, cancel := context.WithTimeout(ctx, o.service.cfg.WriteTimeout)
		defer cancel()
		if err := o.inFlight.Acquire(ctx, weight); err != nil {
			return nil, err
		}
	}
	return &Delivery{Message: m, outbox: o, weight: weight, ended: make(chan struct{})}, nil
}

func (d *Delivery) run(ctx context.Context, deliver Deliverer) error {
	end := d.Part()
	err := panics.Survive(d.outbox.logger, func() error { return deliver(ctx, d) })
	end(err)
	return err
}

// wait returns the outcome of the delivery.
func (d *Delivery) wait(ctx context.Context) error {
	inline.Leave(ctx)
	select {
	case <-d.ended:
	case <-ctx.Done():
		return ctx.Err()
	case <-d.outbox.tasks.Context().Done():
		return d.outbox.tasks.Context().Err()
	}
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// Part adds to the delivery something that ends later, when end is called, once.
func (d *Delivery) Part() (end func(error)) {
	d.parts.Add(1)
	return d.endPart
}

func (d *Delivery) endPart(err error) {
	if err != nil {
		d.failure.CompareAndSwap(nil, new(err))
	}
	if d.parts.Add(-1) > 0 {
		return
	}
	defer close(d.ended)
	o := d.outbox
	release := func(error) { o.inFlight.Release(d.weight) }
	if d.failure.Load() != nil {
		release(nil)
		return
	}
	// A replica that misses the deletion learns of it when it finds the message overdue.
	o.write(o.tasks.Context(), row.Mutation{d.deletion(o.table, o.service.cluster.Now().Unix())}, release)
}

// Write adds plain writes, each under its own token, and keeps them. Only the Deliverer may call it.
// If this node is a replica of one, it has that on return. The part ends as [Service.Write] does:
// until then this node alone knows what the replicas lack.
func (d *Delivery) Write(ctx context.Context, updates ...row.Update) {
	for i := range updates {
		position := d.outbox.write(ctx, updates[i:i+1], d.Part())
		d.logged = max(d.logged, position)
	}
}

// write applies a mutation here, if it belongs here, and leaves the other replicas to a batch.
func (o *Outbox) write(ctx context.Context, m row.Mutation, done func(error)) (position storage.Position) {
	s := o.service
	w := write{mutation: m, done: done}
	replicas := replicasOf(s.cluster.State(), m)
	if replicas != nil && slices.Contains(replicas.Write, s.self) && s.cluster.Alive(s.self) {
		var err error
		position, err = s.replica.ApplyShared(ctx, m)
		w.applied = err == nil // if not, the batch tries again
	}
	if w.applied && s.alone() {
		// The message's deletion need not wait for a sync: it comes later in the same log.
		done(nil)
	} else {
		o.writes.Add(struct{}{}, w)
	}
	return position
}

// flushWrites does not wait for its batch, so that a silent replica does not keep the next from the others.
func (o *Outbox) flushWrites(_ context.Context, _ struct{}, batch []write) {
	o.tasks.Go(func(ctx context.Context) {
		err := panics.Survive(o.logger, func() error {
			o.service.writeEverywhere(ctx, batch, majority)
			return nil
		})
		for _, w := range batch {
			w.done(cmp.Or(err, w.err))
		}
	})
}
