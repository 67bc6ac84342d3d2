package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/storage"
)

// maxPostWaits is how often BeforeDelete tries. One wait may end before a dead writer's round has been finished.
const maxPostWaits = 3

func (p place) message(version int64, payload []byte) *handoff.Message {
	return &handoff.Message{Key: p.key, Subject: append(p.table[:], p.clustering...), Version: version, Payload: payload}
}

// send delivers a message that this node has just posted. The write stands whether or not that works.
func (s *Store) send(ctx context.Context, m *handoff.Message, size int, deliver handoff.Deliverer) {
	if err := s.outbox.Send(context.WithoutCancel(ctx), m, size, deliver); err != nil {
		s.logger.Debug("delivery is left to the message's replicas", "error", err)
	}
}

// deliver is the handoff.Deliverer of the messages that their writers have left behind.
func (s *Store) deliver(ctx context.Context, d *handoff.Delivery) error {
	switch d.Payload[0] {
	case effectsMessage, compactEffectsMessage:
		e, err := decodeEffects(d.Payload)
		if err == nil {
			s.deliverEffects(ctx, d, e)
		}
		return err
	case finishMessage:
		return s.deliverFinish(ctx, d)
	}
	return fmt.Errorf("an outbox message of kind %d is from a newer release", d.Payload[0])
}

// deliverySize is for a message whose effects are not at hand.
func deliverySize(m *handoff.Message) int {
	e, err := decodeEffects(m.Payload)
	if err != nil {
		return len(m.Payload) // it is of another kind
	}
	return e.deliverySize(m)
}

func (s *Store) deliverEffects(ctx context.Context, d *handoff.Delivery, e *effects) {
	d.Write(ctx, e.updates...)
	d.Write(ctx, s.entryUpdates(e.entries, d.Version)...)
	if len(e.record) == 0 {
		return
	}
	stream := s.Catalog.StreamByID(e.stream)
	if stream == nil {
		return // it has been dropped
	}
	shard := shardID{stream: stream.ID, number: int(uint64(d.Key.Token()) % uint64(stream.ShardCount()))}
	s.appends.Add(shard, pendingRecord{
		versionedRecord: versionedRecord{version: d.Version, previous: e.previous, record: e.record},
		message:         d.Message, mark: markClustering(d.Message), end: d.Part(),
	})
}

// DeliverPosted returns once all that follows from the writes acknowledged so far, anywhere, has been delivered.
func (s *Store) DeliverPosted(ctx context.Context) error {
	if s.outbox.Idle() {
		return nil
	}
	// A transaction that is finished here posts the messages of its items, so they come second.
	err := s.outbox.Flush(ctx, func(m *handoff.Message) bool { return m.Payload[0] == finishMessage })
	if err == nil {
		err = s.outbox.Flush(ctx, func(*handoff.Message) bool { return true })
	}
	return unlessDropped(err)
}

// BeforeDelete keeps the records of a table's acknowledged writes for its stream, which outlives it.
// If replicas are out of reach it gives up, so that the table can still be deleted.
func (s *Store) BeforeDelete(ctx context.Context, t *catalog.Table) {
	if t == nil || t.Stream == nil || t.Stream.Closed {
		return
	}
	var err error
	for range maxPostWaits {
		err = s.outbox.AwaitPosts(ctx)
		if err == nil {
			return
		}
	}
	s.logger.Warn("the stream of a table that is being deleted may lack its last records", "table", t.Name, "error", err)
}

// unlessDropped forgives a failure to write to what no longer exists.
func unlessDropped(err error) error {
	if errors.Is(err, storage.ErrNoTable) || errors.Is(err, catalog.ErrNoTable) {
		return nil
	}
	return err
}
