package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/coordinator/outbox"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// The first byte of an outbox message's payload tells its kind and format.
const (
	sequelMessage = 1
	finishMessage = 2
)

// A sequel is what must follow a change of an item in other partitions.
type sequel struct {
	entries []row.Update // of global indexes, each under its own token
	stream  row.TableID
	record  []byte
}

func (q sequel) encode() []byte {
	return codec.AppendBytes(append(row.AppendMutation([]byte{sequelMessage}, q.entries), q.stream[:]...), q.record)
}

func decodeSequel(payload []byte) (sequel, error) {
	r := codec.NewReader(payload[1:])
	return sequel{entries: row.ReadMutation(nil, r), stream: r.ID(), record: r.Bytes()}, r.Err()
}

func (p place) message(version int64, payload []byte) *outbox.Message {
	return &outbox.Message{Key: p.key, Subject: append(p.table[:], p.clustering...), Version: version, Payload: payload}
}

// send delivers a message now, so that a client reads its own writes in an index.
// The write stands whether or not that works.
func (s *Store) send(ctx context.Context, m *outbox.Message) {
	if err := s.outbox.Send(context.WithoutCancel(ctx), m); err != nil {
		s.logger.Debug("delivery is left to the sweep", "error", err)
	}
}

func (s *Store) deliver(ctx context.Context, m *outbox.Message) ([]coordinator.Pending, error) {
	switch m.Payload[0] {
	case sequelMessage:
		return s.deliverSequel(ctx, m)
	case finishMessage:
		return nil, s.deliverFinish(ctx, m)
	}
	return nil, fmt.Errorf("an outbox message of kind %d is from a newer release", m.Payload[0])
}

func (s *Store) deliverSequel(ctx context.Context, m *outbox.Message) (writes []coordinator.Pending, err error) {
	q, err := decodeSequel(m.Payload)
	if err != nil {
		return nil, err
	}
	for _, entry := range q.entries {
		write, writeErr := s.writeEntry(ctx, entry)
		if writeErr == nil {
			writes = append(writes, write)
		}
		err = errors.Join(err, unlessDropped(writeErr))
	}
	if q.record != nil {
		err = errors.Join(err, unlessDropped(s.deliverRecord(ctx, m, q)))
	}
	return writes, err
}

// writeEntry writes an entry of a global index to a quorum.
func (s *Store) writeEntry(ctx context.Context, entry row.Update) (coordinator.Pending, error) {
	write, err := s.coordinator.Begin(ctx, coordinator.Quorum, row.Mutation{entry})
	if err == nil {
		err = write.Wait(ctx)
	}
	return write, err
}

// unlessDropped forgives a failure to write to what no longer exists.
func unlessDropped(err error) error {
	if errors.Is(err, storage.ErrNoTable) || errors.Is(err, catalog.ErrNoTable) {
		return nil
	}
	return err
}
