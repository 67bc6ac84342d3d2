package rpc

import (
	"context"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

func (e *Endpoint) handleCounters() { e.Handle(VerbIncrement, e.serveIncrement) }

// EncodeIncrement returns the payload of VerbIncrement. Its sender never uses an id twice.
func EncodeIncrement(id int64, changes row.Update) []byte {
	return row.AppendMutation(binary.AppendVarint(nil, id), row.Mutation{changes})
}

// DecodeTotals decodes the reply to VerbIncrement.
func DecodeTotals(body []byte) (row.Mutation, error) {
	return row.ReadMutation(nil, codec.NewReader(body)), row.ValidateEncoded(body)
}

// serveIncrement checks the epoch only beforehand: a refusal invites a retry, which must
// not count twice. The totals are fenced when they are replicated.
func (e *Endpoint) serveIncrement(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	id := r.Varint()
	m := row.ReadMutation(nil, r)
	switch {
	case r.Err() != nil || len(m) != 1:
		return Reply{}, codec.ErrMalformed
	case m.Validate() != nil:
		return Reply{}, m.Validate()
	case request.From != e.self && !e.increments.admit(request.From, id):
		return Reply{}, errRepeated
	case !e.cluster.State().Admits(request.Epoch):
		return Reply{}, ErrStale
	}
	// Only now, or a repeat of a message that was refused could be applied beside the next leader's.
	if err := e.checkServing(request.From); err != nil {
		return Reply{}, err
	}
	totals, err := e.replica.Increment(ctx, m[0])
	if err != nil {
		return Reply{}, err
	}
	return Reply{Body: row.AppendMutation(body, row.Mutation{totals})}, nil
}
