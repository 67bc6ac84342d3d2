package rpc

import (
	"context"
	"sync"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

func (e *Endpoint) handleWrites() { e.Handle(VerbWrite, e.Fenced(e.serveWrite)) }

// A Durability is what a replica waits for before it acknowledges a write.
type Durability byte

// The durabilities.
const (
	AwaitMode    Durability = iota // what its sync mode demands
	AwaitSync                      // an fsync
	AwaitNothing                   // the write is only an economy
)

// SyncTo returns how far the log must be synced for a write at a position to be so durable.
func (e *Endpoint) SyncTo(d Durability, position storage.Position) storage.Position {
	if d == AwaitNothing || d == AwaitMode && e.replica.Store().Durable(position) {
		return 0
	}
	return position
}

// EncodeWrite returns the payload of VerbWrite.
func EncodeWrite(d Durability, m row.Mutation) []byte {
	const overhead = 32 // of each update: its table and two lengths
	payload := make([]byte, 0, m.Size()+overhead*len(m))
	return row.AppendMutation(append(payload, byte(d)), m)
}

// DecodeWrite undoes EncodeWrite. The mutation aliases the payload.
func DecodeWrite(payload []byte) (Durability, row.Mutation, error) { return decodeWrite(nil, payload) }

func decodeWrite(dst row.Mutation, payload []byte) (Durability, row.Mutation, error) {
	r := codec.NewReader(payload)
	d := Durability(r.Byte())
	m := row.ReadMutation(dst, r)
	if r.Err() != nil || len(m) == 0 {
		return d, nil, codec.ErrMalformed
	}
	return d, m, nil
}

// A mutationRoom holds the usual write while it is applied.
type mutationRoom [2]row.Update

var mutationRooms = sync.Pool{New: func() any { return new(mutationRoom) }}

func (room *mutationRoom) release() {
	*room = mutationRoom{}
	mutationRooms.Put(room)
}

// writeCopies is how often a replica holds a write: in its message, as a record, and framed for the log.
const writeCopies = 3

func (e *Endpoint) serveWrite(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	room := mutationRooms.Get().(*mutationRoom)
	defer room.release()
	d, m, err := decodeWrite(room[:0], request.Payload)
	if err != nil {
		return Reply{}, err
	}
	if len(request.Payload) > budget.Allowance {
		// Writes that storage delays would otherwise pile up. The connection is not read meanwhile.
		var memory budget.Reservation
		memory.Begin(e.memory, memoryPatience)
		defer memory.End()
		if err := memory.Reserve(inline.With(ctx, func() {}), writeCopies*len(request.Payload)); err != nil {
			return Reply{}, err
		}
	}
	position, err := e.replica.ApplyShared(ctx, m)
	return Reply{Body: body, After: e.SyncTo(d, position)}, err
}

// Write is VerbWrite on this node's own replica, for a mutation that is in hand. It returns Reply.After.
func (e *Endpoint) Write(ctx context.Context, epoch uint64, d Durability, m row.Mutation) (storage.Position, error) {
	position, err := e.replica.ApplyShared(ctx, m)
	if err != nil {
		return 0, err
	}
	if !e.cluster.State().Admits(epoch) {
		return 0, ErrStale
	}
	return e.SyncTo(d, position), nil
}
