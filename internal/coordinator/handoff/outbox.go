package handoff

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// A node has no more messages on their way than these allow. Beyond that their writers wait.
	maxInFlight      = 8192
	maxInFlightBytes = 32 << 20
	// writePace is the least time between two batches of plain writes.
	writePace = 20 * time.Millisecond
)

// A Deliverer starts the delivery of a message. Whatever it leaves running is a [Delivery.Part].
type Deliverer func(context.Context, *Delivery) error

// An Outbox makes sure that what must follow a compare-and-set elsewhere does follow it, whoever
// dies in between.
//
// A message is a row written in the same proposal, under the same token, so it is replicated,
// moved and repaired with the data. Its writer sends it at once, and deletes it once it has been
// delivered. Each replica notes the messages that it holds, and sends those that are overdue.
type Outbox struct {
	service *Service
	table   row.TableID
	deliver Deliverer
	tasks   *tasks

	inFlight *semaphore.Weighted
	writes   *Batcher[struct{}, write]

	queue *queue
	notes notes
}

// NewOutbox returns the outbox of a table, which is in the keyspace of the writes that post to
// it and need not exist yet. A Service has one.
func (s *Service) NewOutbox(table row.TableID) *Outbox {
	o := &Outbox{service: s, table: table, tasks: newTasks(s.cfg.Logger), inFlight: semaphore.NewWeighted(maxInFlightBytes)}
	o.writes = NewBatcher(o, Pace{Next: writePace}, write.size, o.flushWrites)
	o.queue = s.newQueue("outbox", o.tasks, overdueInterval)
	o.queue.scan = o.scan
	o.queue.read = o.notes.read
	o.queue.deliver = o.resendOverdue
	o.notes.init(o.queue, s.cfg.NextID)
	s.outbox.Store(o)
	return o
}

// Start has the messages that their writers leave behind delivered, until Close.
func (o *Outbox) Start(deliver Deliverer) {
	o.deliver = deliver
	o.service.replica.Observe(o.table, o.observe)
	o.queue.start()
}

// Close ends the deliveries that are under way. Their messages stay with the replicas.
func (o *Outbox) Close() { o.tasks.close() }

// A Delivery is a message on its way. It ends once its Deliverer has returned and each part has ended.
type Delivery struct {
	*Message
	outbox *Outbox

	parts   atomic.Int32
	failure atomic.Pointer[error] // the first
	ended   chan struct{}
}

// Send runs deliver for a message that has been posted. In a cluster it does not wait for the
// delivery's parts. After a failure the message stays for its replicas to send.
func (o *Outbox) Send(ctx context.Context, m *Message, deliver Deliverer) error {
	d, err := o.begin(ctx, m)
	if err != nil {
		return err
	}
	err = d.run(ctx, deliver)
	if err != nil || !o.service.alone() {
		return err
	}
	return d.wait(ctx)
}

// weight returns how much of maxInFlightBytes a message takes.
func (m *Message) weight() int64 {
	return min(max(int64(len(m.Payload)), maxInFlightBytes/maxInFlight), maxInFlightBytes)
}

// begin waits for room, but not for long: a delivery may itself post messages and send them.
func (o *Outbox) begin(ctx context.Context, m *Message) (*Delivery, error) {
	if !o.inFlight.TryAcquire(m.weight()) {
		inline.Leave(ctx)
		ctx, cancel := context.WithTimeout(ctx, o.service.cfg.WriteTimeout)
		defer cancel()
		if err := o.inFlight.Acquire(ctx, m.weight()); err != nil {
			return nil, err
		}
	}
	return &Delivery{Message: m, outbox: o, ended: make(chan struct{})}, nil
}

func (d *Delivery) run(ctx context.Context, deliver Deliverer) error {
	end := d.Part()
	err := panics.Survive(d.outbox.tasks.logger, func() error { return deliver(ctx, d) })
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
	case <-d.outbox.tasks.ctx.Done():
		return d.outbox.tasks.ctx.Err()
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
	release := func(error) { o.inFlight.Release(d.weight()) }
	if d.failure.Load() != nil {
		release(nil)
		return
	}
	// A replica that misses the deletion learns of it when it finds the message overdue.
	o.write(o.tasks.ctx, row.Mutation{d.deletion(o.table, o.service.cluster.Now().Unix())}, release)
}

// Write adds plain writes to the delivery, each under its own token, and keeps them. If this node
// is a replica of one, it has that on return. The part ends as [Service.Write] does: until then
// this node alone knows what the replicas lack.
func (d *Delivery) Write(ctx context.Context, updates ...row.Update) {
	for i := range updates {
		d.outbox.write(ctx, updates[i:i+1], d.Part())
	}
}

// write applies a mutation here, if it belongs here, and leaves the other replicas to a batch.
func (o *Outbox) write(ctx context.Context, m row.Mutation, done func(error)) {
	s := o.service
	w := write{mutation: m, done: done}
	replicas := replicasOf(s.cluster.State(), m)
	if replicas != nil && slices.Contains(replicas.Write, s.self) && s.cluster.Alive(s.self) {
		_, err := s.replica.ApplyShared(ctx, m)
		w.applied = err == nil // if not, the batch tries again
	}
	if w.applied && s.alone() {
		// There is no sync to wait for: the message's deletion comes later in the same log.
		done(nil)
		return
	}
	o.writes.Add(struct{}{}, w)
}

// flushWrites does not wait for its batch, so that a silent replica does not keep the next from the others.
func (o *Outbox) flushWrites(_ context.Context, _ struct{}, batch []write) {
	o.tasks.start(func(ctx context.Context) {
		err := panics.Survive(o.tasks.logger, func() error {
			o.service.writeEverywhere(ctx, batch, majority)
			return nil
		})
		for _, w := range batch {
			w.done(cmp.Or(err, w.err))
		}
	})
}

// Undelivered visits, in order and until visit returns false, the messages of m's subject that
// are later than version after and no later than m, and that a quorum has not seen deleted.
func (o *Outbox) Undelivered(ctx context.Context, m *Message, after int64, visit func(*Message) bool) error {
	between := row.Slice{Start: m.clustering(after, row.After), End: m.clustering(m.Version, row.After)}
	return o.each(ctx, &row.Query{Key: m.Key, Slices: row.Coalesce([]row.Slice{between})}, visit)
}

// each visits the messages that a quorum has, until visit returns false.
func (o *Outbox) each(ctx context.Context, q *row.Query, visit func(*Message) bool) error {
	q.Table = o.table
	q.Now = o.service.cluster.Now().Unix()
	it, err := o.service.cfg.Coordinator.ReadQuorum(ctx, q)
	if err != nil {
		return err
	}
	defer it.Close()
	return eachMessageRow(ctx, it, func(key row.Key, clustering, payload []byte) bool {
		m := messageAt(key, clustering)
		m.Payload = bytes.Clone(payload)
		return visit(m)
	})
}

// eachMessageRow visits the rows that hold a message, until visit returns false.
func eachMessageRow(ctx context.Context, it row.Iterator, visit func(key row.Key, clustering, payload []byte) bool) error {
	for key := it.NextPartition(); key != nil && ctx.Err() == nil; key = it.NextPartition() {
		for e := it.Next(); e != nil; e = it.Next() {
			c, live := liveCell(e)
			if live && isMessageRow(e.Clustering) && !visit(key, e.Clustering, c.Value) {
				return nil
			}
		}
	}
	return cmp.Or(it.Err(), ctx.Err())
}

// Flush returns once every message that was posted before it, anywhere, has been delivered.
func (o *Outbox) Flush(ctx context.Context) error {
	var running []*Delivery
	var failure error
	await := func() {
		for _, d := range running {
			failure = cmp.Or(failure, d.wait(ctx))
		}
		running = running[:0]
	}
	err := o.each(ctx, &row.Query{}, func(m *Message) bool {
		d, err := o.resend(ctx, m)
		if err != nil {
			failure = err
			return false
		}
		running = append(running, d)
		if len(running) == maxRunEntries {
			await()
		}
		return failure == nil
	})
	await()
	return cmp.Or(err, failure)
}

// resend starts the delivery of a message that was read from the table.
func (o *Outbox) resend(ctx context.Context, m *Message) (*Delivery, error) {
	// A node that has missed a new table would take it for one that has been dropped.
	if o.service.cluster.Behind() {
		return nil, errSchemaBehind
	}
	d, err := o.begin(ctx, m)
	if err != nil {
		return nil, err
	}
	o.tasks.start(func(ctx context.Context) {
		if err := d.run(ctx, o.deliver); err != nil {
			o.tasks.logger.Debug("an outbox message cannot be delivered yet", "error", err)
		}
	})
	return d, nil
}

var errSchemaBehind = errors.New("this node cannot fetch the latest schema")
