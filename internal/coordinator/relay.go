package coordinator

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// errRelayed stands for the answer of a replica that a relay has taken charge of.
var errRelayed = errors.Join(errors.New("the relay replied before this replica"), transport.ErrTimeout)

// relay sends the mutation to one node of another datacenter, which passes it on to the rest.
func (d *delivery) relay(nodes []ring.NodeID) {
	if len(nodes) == 1 {
		d.send(nodes[0])
		return
	}
	need := majority(len(nodes))
	if d.level == All {
		need = len(nodes)
	}
	payload := appendNodes(binary.AppendUvarint(nil, uint64(need)), nodes)
	payload = append(payload, d.payload...)
	relay := nodes[uint64(d.token)%uint64(len(nodes))]
	m := d.message(relay, rpc.VerbForward, payload)
	d.c.cluster.Transport().Go(m, d.timeout, transport.ReceiverFunc(func(relay ring.NodeID, reply []byte, err error) {
		d.relayed(nodes, relay, reply, err)
	}))
}

// relayed accounts for each node that a relay was to reach.
func (d *delivery) relayed(nodes []ring.NodeID, relay ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	if err != nil {
		for _, id := range nodes {
			if id == relay {
				d.Receive(id, nil, err)
			} else {
				d.send(id)
			}
		}
		return
	}
	acknowledged := readNodes(codec.NewReader(body))
	for _, id := range nodes {
		a := answer{from: id}
		if !slices.Contains(acknowledged, id) {
			a.err = errRelayed
		}
		d.record(a)
	}
	d.askRelayedAgain()
}

// askRelayedAgain sends the mutation straight to each replica that a relay did not wait for, and
// that a watched quorum cannot do without so far.
func (d *delivery) askRelayedAgain() {
	var again []ring.NodeID
	d.mu.Lock()
	for i, a := range d.tally {
		wants := func(w watch) bool { return w.quorum.wants(a.from, d.tally.hasGranted) }
		if errors.Is(a.err, errRelayed) && slices.ContainsFunc(d.watches, wants) {
			d.tally[i] = answer{from: a.from, awaited: true}
			again = append(again, a.from)
		}
	}
	d.mu.Unlock()
	for _, id := range again {
		d.send(id)
	}
}

// serveForward relays a write within this datacenter, and replies with those who have
// acknowledged it once enough have. Hints for the rest are this node's to keep.
func (c *Coordinator) serveForward(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	need := int(r.Uvarint())
	nodes := readNodes(r)
	payload := slices.Clone(r.Rest())
	_, m, err := rpc.DecodeWrite(payload)
	if err == nil {
		err = m.Validate()
	}
	if err != nil {
		return rpc.Reply{}, err
	}
	// The sender counts acknowledgements by its placement, so they are asked for under its epoch.
	routed := *c.cluster.State()
	routed.Epoch = request.Epoch
	d := c.newDelivery(&routed, Quorum, quorum{{nodes, need}}, payload)
	unsent := d.sendToPeers(ctx, m, nodes)
	// The others may be enough while this node's own store still has it waiting for room.
	reply := slices.Clone(body)
	d.watch(d.quorum, func(bool) {
		granted := d.answers().granted()
		if len(granted) == 0 {
			c.rpc.Fail(request.Responder, cmp.Or(d.ended(), d.shortfall(d.quorum, WriteSimple, false)))
			return
		}
		request.Responder.Answer(appendNodes(reply, granted), nil)
	})
	d.storeUnsent(ctx, m, unsent)
	d.syncOwnCopy()
	return rpc.Reply{}, transport.ErrAnswerLater
}

func appendNodes(dst []byte, nodes []ring.NodeID) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(nodes)))
	for _, id := range nodes {
		dst = binary.AppendUvarint(dst, uint64(id))
	}
	return dst
}

func readNodes(r *codec.Reader) []ring.NodeID {
	nodes := make([]ring.NodeID, r.Count())
	for i := range nodes {
		nodes[i] = ring.NodeID(r.Uvarint())
	}
	return nodes
}
