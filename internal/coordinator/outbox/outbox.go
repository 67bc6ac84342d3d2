// Package outbox makes sure that what must follow a compare-and-set elsewhere
// does follow it, whoever dies in between.
//
// A message is a row written in the same proposal, under the same token, so it
// is replicated, moved and repaired with the data. Its writer delivers it at
// once and deletes it. What is left behind is found by the sweep of the range's
// first live replica. Delivery can therefore repeat, and must be idempotent.
package outbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

const payloadColumn row.ColumnID = 1

// maxSettling is how many messages may wait in the background for slow replicas. Beyond that their senders wait.
const maxSettling = 4096

const (
	subjectMarker = 0x40
	versionSize   = 8
)

// A Message is one thing to deliver.
type Message struct {
	Key     row.Key // of the partition that was written
	Subject []byte  // what within it was written; no subject is a prefix of another
	Version int64   // the write's timestamp, which orders a subject's messages
	Payload []byte
}

func (m *Message) clustering(version int64, end byte) []byte {
	b := append(append(make([]byte, 0, len(m.Subject)+versionSize+2), subjectMarker), m.Subject...)
	return append(binary.BigEndian.AppendUint64(b, uint64(version)), end)
}

// An Outbox is a table of messages, in the keyspace of the writes that post them.
type Outbox struct {
	Coordinator *coordinator.Coordinator
	Table       row.TableID
	Now         func() time.Time
	// Deliver returns the plain writes that it has made, which need only have reached a quorum.
	Deliver func(context.Context, *Message) ([]coordinator.Pending, error)

	settling atomic.Int64
}

// Post returns the update that a compare-and-set must include to post m.
func (o *Outbox) Post(m *Message) row.Update {
	return o.update(m, row.Cell{Column: payloadColumn, Timestamp: m.Version, Value: m.Payload})
}

func (o *Outbox) update(m *Message, c row.Cell) row.Update {
	var b row.Builder
	b.Row(m.clustering(m.Version, row.At))
	b.Cell(c)
	return row.Update{Table: o.Table, Key: m.Key, Entries: b.Entries()}
}

// Send delivers a posted message. It is deleted, perhaps later, once every replica of what it
// wrote has that or a durable hint: until then this node alone knows what they lack. On failure it
// stays for a sweep.
func (o *Outbox) Send(ctx context.Context, m *Message) error {
	writes, err := o.Deliver(ctx, m)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(writes, func(w coordinator.Pending) bool { return !w.Settled() }) {
		return o.delete(ctx, m)
	}
	if o.settling.Add(1) > maxSettling {
		defer o.settling.Add(-1)
		return o.settle(ctx, m, writes)
	}
	o.Coordinator.Background(func(ctx context.Context) error {
		defer o.settling.Add(-1)
		return o.settle(ctx, m, writes) // after a failure the message stays for a sweep
	})
	return nil
}

func (o *Outbox) settle(ctx context.Context, m *Message, writes []coordinator.Pending) error {
	for _, w := range writes {
		if err := w.Settle(ctx); err != nil {
			return err
		}
	}
	return o.delete(ctx, m)
}

func (o *Outbox) delete(ctx context.Context, m *Message) error {
	delivered := row.NewTombstone(payloadColumn, row.Deletion{Timestamp: m.Version, DeletedAt: o.Now().Unix()})
	return o.Coordinator.Write(ctx, coordinator.One, row.Mutation{o.update(m, delivered)})
}

// Earlier visits, in order, the undelivered messages of m's subject that are
// later than version after and earlier than m.
func (o *Outbox) Earlier(ctx context.Context, m *Message, after int64, visit func(*Message) error) error {
	between := row.Slice{Start: m.clustering(after, row.After), End: m.clustering(m.Version, row.Before)}
	_, err := o.each(ctx, &row.Query{Key: m.Key, Slices: row.Coalesce([]row.Slice{between})}, visit)
	return err
}

// Sweep sends the messages of a range that are at least minAge old, so as not
// to race their writers. It goes on past those that fail, and returns the first error.
// It also returns how many delivered messages it had to pass over.
func (o *Outbox) Sweep(ctx context.Context, keys row.KeyRange, minAge time.Duration) (passed int, err error) {
	now := o.Now()
	var first error
	passed, err = o.each(ctx, &row.Query{Range: keys}, func(m *Message) error {
		// A message that is dated ahead may be of any age.
		if now.Sub(time.UnixMicro(m.Version)).Abs() >= minAge {
			if err := o.Send(ctx, m); first == nil {
				first = err
			}
		}
		return ctx.Err()
	})
	return passed, errors.Join(first, err)
}

func (o *Outbox) each(ctx context.Context, q *row.Query, visit func(*Message) error) (tombstones int, err error) {
	q.Table, q.Now = o.Table, o.Now().Unix()
	it, err := o.Coordinator.Read(ctx, coordinator.Quorum, q)
	if err != nil {
		return 0, err
	}
	defer it.Close()
	var rows row.Reader
	rows.Reset(it, row.ReadOptions{Now: q.Now})
	for key := rows.NextPartition(); key != nil; key = rows.NextPartition() {
		for r := rows.Next(); r != nil; r = rows.Next() {
			c, subject := r.Cell(payloadColumn), r.Clustering[1:len(r.Clustering)-versionSize-1]
			m := &Message{Key: bytes.Clone(key), Subject: bytes.Clone(subject), Version: c.Timestamp, Payload: bytes.Clone(c.Value)}
			if err := visit(m); err != nil {
				return rows.Tombstones, err
			}
		}
	}
	return rows.Tombstones, rows.Err()
}
