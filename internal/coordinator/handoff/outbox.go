package handoff

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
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

// A Handler knows what the messages mean that their writers leave behind.
type Handler struct {
	Deliver Deliverer
	// Size returns about how many bytes the delivery of a message holds.
	Size func(*Message) int
}

// An Outbox makes sure that what must follow a compare-and-set elsewhere does follow it, whoever
// dies in between.
//
// A message is a row written in the same proposal, under the same token, so it is replicated,
// moved and repaired with the data. Its writer sends it at once, and deletes it once it has been
// delivered. Each replica notes the messages that it holds, and sends those that are overdue.
type Outbox struct {
	service *Service
	table   row.TableID
	handler Handler
	tasks   *wait.Tasks
	logger  *slog.Logger

	inFlight *semaphore.Weighted
	writes   *Batcher[struct{}, write]

	queue *queue
	notes notes
	// noted says that no message is without its note, as it may be until a scan has ended.
	noted atomic.Bool
}

// NewOutbox returns the outbox of a table, which is in the keyspace of the writes that post to
// it and need not exist yet. A Service has one.
func (s *Service) NewOutbox(table row.TableID) *Outbox {
	o := &Outbox{service: s, table: table, tasks: wait.NewTasks(), logger: s.cfg.Logger, inFlight: semaphore.NewWeighted(maxInFlightBytes)}
	o.writes = NewBatcher(o, Pace{Next: writePace}, write.size, o.flushWrites)
	o.queue = s.newQueue("outbox", o.tasks, overdueInterval)
	o.queue.scan = o.scan
	o.queue.read = o.notes.read
	o.queue.deliver = o.resendOverdue
	o.notes.init(o.queue, s.cfg.NextID)
	s.outbox.Store(o)
	return o
}

// Start comes before the first post. Until Close, what writers leave behind is delivered.
func (o *Outbox) Start(h Handler) {
	o.handler = h
	o.service.replica.Observe(o.table, o.observe)
	o.queue.start()
}

// Close ends the deliveries that are under way. Their messages stay with the replicas.
func (o *Outbox) Close() { o.tasks.Close() }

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

// Flush returns once every wanted message that was posted before it, anywhere, has been delivered.
func (o *Outbox) Flush(ctx context.Context, wanted func(*Message) bool) error {
	var running []*Delivery
	var failure error
	size := 0
	await := func() {
		for _, d := range running {
			failure = cmp.Or(failure, d.wait(ctx))
		}
		running = nil
		size = 0
	}
	err := o.each(ctx, &row.Query{}, func(m *Message) bool {
		if !wanted(m) {
			return true
		}
		d, err := o.resend(ctx, m)
		if err != nil {
			failure = err
			return false
		}
		running = append(running, d)
		size += len(m.Payload)
		if fullResend(len(running), size) {
			await()
		}
		return failure == nil
	})
	await()
	return cmp.Or(err, failure)
}

// Idle reports whether a lone node is known to hold no message, which spares a read of all their tombstones.
func (o *Outbox) Idle() bool {
	return o.service.alone() && o.noted.Load() && o.notes.backlog().Depth == 0
}

// AwaitPosts returns once a quorum has every message whose writer has been answered. Until then
// one may be only in its proposal, which goes when the table that was written is dropped.
func (o *Outbox) AwaitPosts(ctx context.Context) error {
	if o.service.alone() {
		return nil
	}
	return o.each(ctx, &row.Query{}, func(*Message) bool { return true })
}

// resend starts the delivery of a message that was read from the table.
func (o *Outbox) resend(ctx context.Context, m *Message) (*Delivery, error) {
	// A node that has missed a new table would take it for one that has been dropped.
	if o.service.cluster.Behind() {
		return nil, errSchemaBehind
	}
	d, err := o.begin(ctx, m, o.handler.Size(m))
	if err != nil {
		return nil, err
	}
	o.tasks.Go(func(ctx context.Context) {
		if err := d.run(ctx, o.handler.Deliver); err != nil {
			o.logger.Debug("an outbox message cannot be delivered yet", "error", err)
		}
	})
	return d, nil
}

var errSchemaBehind = errors.New("this node cannot fetch the latest schema")
