package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
)

// The last two verbs of each lane carry a message round a cut link: to a third node, and on from it.
const (
	verbRelay Verb = 1<<laneShift - 2 + iota
	verbRelayed
)

func (v Verb) lane() Verb { return v >> laneShift << laneShift }

// SetRelay has the messages for a peer go through another node, or directly again if via is 0.
func (t *Transport) SetRelay(peer, via ring.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Relay(peer) == via {
		return
	}
	relays := map[ring.NodeID]ring.NodeID{}
	maps.Copy(relays, *t.relays.Load())
	if via == 0 {
		delete(relays, peer)
	} else {
		relays[peer] = via
	}
	t.relays.Store(&relays)
}

// Relay returns the node through which a peer is reached, or 0.
func (t *Transport) Relay(peer ring.NodeID) ring.NodeID { return (*t.relays.Load())[peer] }

// request sends a message, one-way if r is nil. If it returns an error, r is not called.
func (t *Transport) request(m Message, timeout time.Duration, r Receiver) error {
	via := m.Via
	if via == 0 {
		via = t.Relay(m.To)
	}
	if via == 0 || via == m.To {
		return t.conn(m).request(m, timeout, r)
	}
	var millis uint64 // zero for a one-way message
	if r != nil {
		millis = uint64(max(timeout.Milliseconds(), 1))
		r = relayedCall{m.To, r}
	}
	header := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(m.To)), millis)
	m.Payload = append(append(header, byte(m.Verb)), m.Payload...)
	m.To = via
	m.Verb = m.Verb.lane() + verbRelay
	return t.conn(m).request(m, timeout, r)
}

// A relayedCall makes a relay's reply look like the peer's own.
type relayedCall struct {
	peer ring.NodeID
	Receiver
}

func (c relayedCall) Receive(_ ring.NodeID, reply []byte, err error) {
	r := codec.NewReader(reply)
	if err == nil && !r.Bool() {
		err = fmt.Errorf("%w, by its relay either", ErrUnreachable)
	}
	c.Receiver.Receive(c.peer, r.Rest(), err)
}

// serveRelay passes a message on, never through a further node. Its reply begins with whether the peer answered.
func (t *Transport) serveRelay(ctx context.Context, request Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	to, timeout := ring.NodeID(r.Uvarint()), time.Duration(r.Uvarint())*time.Millisecond
	inner := r.Rest()
	if len(inner) == 0 {
		return nil, codec.ErrMalformed
	}
	m := Message{
		To: to, Via: to, Verb: Verb(inner[0]).lane() + verbRelayed, Epoch: request.Epoch,
		Payload: append(binary.AppendUvarint(nil, uint64(request.From)), inner...),
	}
	if timeout == 0 {
		return reply, t.Send(m)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := t.Call(ctx, m)
	if remote, ok := errors.AsType[RemoteError](err); ok {
		return nil, remote
	}
	return append(codec.AppendBool(reply, err == nil), answer...), nil
}

// serveRelayed handles a message as if it had come straight from its sender.
func (t *Transport) serveRelayed(ctx context.Context, request Request, reply []byte) ([]byte, error) {
	r := codec.NewReader(request.Payload)
	request.From = ring.NodeID(r.Uvarint())
	v := Verb(r.Byte())
	request.Payload = r.Rest()
	if r.Err() != nil || t.handlers[v] == nil || v-v.lane() >= verbRelay {
		return nil, codec.ErrMalformed
	}
	return t.handlers[v](ctx, request, reply)
}
