package store

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// The first byte of an outbox message's payload tells its kind and format.
const (
	effectsMessage        = 1
	finishMessage         = 2
	compactEffectsMessage = 3 // from feature level 4 on
)

// effects are what a change of an item has in other partitions.
type effects struct {
	// The entries of global indexes. An effectsMessage has them as updates instead.
	entries []indexEntry
	updates []row.Update

	stream row.TableID
	record []byte // empty if the table has no stream

	// previous is the item's version before the change, or zero if it had none. It is not stored.
	previous int64
}

// deliverySize counts, beside their message, a value for each entry that has it: a compact message has it once.
func (e *effects) deliverySize(m *handoff.Message) int {
	size := len(m.Payload)
	for _, entry := range e.entries {
		size += len(entry.value)
	}
	return size
}

// encodeEffects returns the payload of an effectsMessage.
func encodeEffects(entries []row.Update, stream row.TableID, record []byte) []byte {
	b := row.AppendMutation([]byte{effectsMessage}, entries)
	b = append(b, stream[:]...)
	return codec.AppendBytes(b, record)
}

// encodeCompact returns the payload of a compactEffectsMessage, which has a value once however many indexes hold it.
func (e *effects) encodeCompact() []byte {
	const overhead = 32 // of each entry, and of the record
	size := len(e.record) + overhead
	values := make([]item.Stored, 0, 2)
	for _, entry := range e.entries {
		size += len(entry.key) + len(entry.clustering) + overhead
		if numberOf(values, entry.value) < 0 {
			values = append(values, entry.value)
			size += len(entry.value)
		}
	}
	b := append(make([]byte, 0, size), compactEffectsMessage)
	b = binary.AppendUvarint(b, uint64(len(values)))
	for _, value := range values {
		b = codec.AppendBytes(b, value)
	}
	b = binary.AppendUvarint(b, uint64(len(e.entries)))
	for _, entry := range e.entries {
		b = append(b, entry.table[:]...)
		b = codec.AppendBytes(b, entry.key)
		b = codec.AppendBytes(b, entry.clustering)
		b = binary.AppendUvarint(b, uint64(numberOf(values, entry.value)))
	}
	b = append(b, e.stream[:]...)
	return codec.AppendBytes(b, e.record)
}

// numberOf returns where a value is among others, or -1.
func numberOf(values []item.Stored, value item.Stored) int {
	return slices.IndexFunc(values, func(other item.Stored) bool { return bytes.Equal(other, value) })
}

// decodeEffects decodes either kind of payload, which the result aliases.
func decodeEffects(payload []byte) (e *effects, err error) {
	e = &effects{previous: unknownVersion}
	r := codec.NewReader(payload)
	switch r.Byte() {
	case effectsMessage:
		e.updates = row.ReadMutation(nil, r)
	case compactEffectsMessage:
		e.entries, err = readEntries(r)
	default:
		err = codec.ErrMalformed
	}
	if err != nil {
		return nil, err
	}
	e.stream = r.ID()
	e.record = r.Bytes()
	return e, r.Err()
}

func readEntries(r *codec.Reader) ([]indexEntry, error) {
	values := make([]item.Stored, r.Count())
	for i := range values {
		values[i] = r.Bytes()
	}
	entries := make([]indexEntry, r.Count())
	for i := range entries {
		entries[i].place = place{table: r.ID(), key: r.Bytes(), clustering: r.Bytes()}
		number := r.Uvarint()
		if number >= uint64(len(values)) {
			return nil, codec.ErrMalformed
		}
		entries[i].value = values[number]
	}
	return entries, r.Err()
}
