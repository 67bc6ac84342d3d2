package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// The first byte of an outbox message's payload tells its kind and format.
const (
	effectsMessage = 1
	finishMessage  = 2
)

// effects are what a change of an item has in other partitions.
type effects struct {
	entries []row.Update // of global indexes, each under its own token
	stream  row.TableID
	record  []byte

	// previous is the item's version before the change, or zero if it had none. It is not stored.
	previous int64
}

func (e *effects) encode() []byte {
	const overhead = 32 // of each entry, and of the record
	b := make([]byte, 0, row.Mutation(e.entries).Size()+len(e.record)+overhead*(len(e.entries)+1))
	b = append(b, effectsMessage)
	b = row.AppendMutation(b, e.entries)
	b = append(b, e.stream[:]...)
	return codec.AppendBytes(b, e.record)
}

func decodeEffects(payload []byte) (*effects, error) {
	r := codec.NewReader(payload)
	if r.Byte() != effectsMessage {
		return nil, codec.ErrMalformed
	}
	return &effects{entries: row.ReadMutation(nil, r), stream: r.ID(), record: r.Bytes(), previous: unknownVersion}, r.Err()
}

func (p place) message(version int64, payload []byte) *handoff.Message {
	return &handoff.Message{Key: p.key, Subject: append(p.table[:], p.clustering...), Version: version, Payload: payload}
}

// send delivers a message that this node has just posted. The write stands whether or not that works.
func (s *Store) send(ctx context.Context, m *handoff.Message, deliver handoff.Deliverer) {
	if err := s.outbox.Send(context.WithoutCancel(ctx), m, deliver); err != nil {
		s.logger.Debug("delivery is left to the message's replicas", "error", err)
	}
}

// deliver is the handoff.Deliverer of the messages that their writers have left behind.
func (s *Store) deliver(ctx context.Context, d *handoff.Delivery) error {
	switch d.Payload[0] {
	case effectsMessage:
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

func (s *Store) deliverEffects(ctx context.Context, d *handoff.Delivery, e *effects) {
	d.Write(ctx, e.entries...)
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

// unlessDropped forgives a failure to write to what no longer exists.
func unlessDropped(err error) error {
	if errors.Is(err, storage.ErrNoTable) || errors.Is(err, catalog.ErrNoTable) {
		return nil
	}
	return err
}
