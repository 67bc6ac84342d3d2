package coordinator

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A delivery takes one mutation to its replicas. It outlives the request that waits for
// it: each replica ends up with the mutation, or with a hint for it on some node.
type delivery struct {
	poll
	payload  []byte // of rpc.VerbWrite
	targets  []ring.NodeID
	hintable bool

	// This node's share, which start applies and wait waits for: its own copy, and the
	// hints for replicas that are known to be down.
	position storage.Position
	applied  bool
	hinted   []ring.NodeID
}

// errRelayed stands for the answer of a replica that a relay has taken charge of.
var errRelayed = errors.Join(errors.New("the relay replied before this replica"), transport.ErrTimeout)

func (c *Coordinator) newDelivery(state *metadata.State, level Consistency, q quorum, payload []byte) *delivery {
	d := &delivery{payload: payload}
	d.init(c, state, level, q, c.cfg.WriteTimeout)
	return d
}

// start sends the mutation to the targets, once to each other datacenter.
func (d *delivery) start(ctx context.Context, m row.Mutation, targets []ring.NodeID) {
	c := d.c
	d.targets = targets
	d.hintable = c.keepsHints(d.state.Schema.Stored(m[0].Table))
	var local bool
	var down []ring.NodeID
	var abroad map[string][]ring.NodeID
	home := c.cluster.Node()
	for _, id := range targets {
		switch n := d.state.Node(id); {
		case id == c.self && c.alive(id):
			local = true
		case n == nil || !c.alive(id):
			down = append(down, id)
		case n.DC == home.DC:
			d.waiting = append(d.waiting, id)
			d.send(id)
		default:
			if abroad == nil {
				abroad = map[string][]ring.NodeID{}
			}
			d.waiting, abroad[n.DC] = append(d.waiting, id), append(abroad[n.DC], id)
		}
	}
	for _, nodes := range abroad {
		d.relay(nodes, m.Token())
	}
	for _, id := range down {
		d.storeHint(ctx, id)
	}
	if local {
		d.applyLocally(ctx, m)
	}
}

func (d *delivery) send(to ring.NodeID) {
	d.c.cluster.Transport().Go(transport.Message{To: to, Verb: rpc.VerbWrite, Epoch: d.state.Epoch, Payload: d.payload}, d.timeout, d)
}

// Receive implements transport.Receiver.
func (d *delivery) Receive(from ring.NodeID, reply []byte, err error) {
	if _, err = rpc.CutStatus(reply, err); err != nil && d.hintable {
		d.c.hintLater(from, d.payload)
	}
	d.inbox.post(answer{from: from, err: err})
}

func (d *delivery) storeHint(ctx context.Context, target ring.NodeID) {
	if !d.hintable {
		return
	}
	if !d.c.alive(d.c.self) {
		d.c.hintLater(target, d.payload) // the disk may have stalled
		return
	}
	if position, err := d.c.storeHint(ctx, target, d.payload); err == nil {
		d.position, d.hinted = position, append(d.hinted, target)
	}
}

func (d *delivery) applyLocally(ctx context.Context, m row.Mutation) {
	d.waiting = append(d.waiting, d.c.self)
	position, err := d.c.replica.ApplyShared(ctx, m)
	if err == nil && !d.c.cluster.State().Admits(d.state.Epoch) {
		err = rpc.ErrStale
	}
	if err != nil {
		d.Receive(d.c.self, nil, err)
		return
	}
	d.position, d.applied = position, true
}

// wait returns once the delivery's quorum has the mutation. It may be called again with
// another quorum.
func (d *delivery) wait(ctx context.Context, kind WriteType) error {
	d.watchDisk()
	for !d.won() {
		if d.lost() {
			return d.fallShort(ctx, kind)
		}
		a, err := d.next(ctx, nil)
		switch {
		case err != nil:
			return err
		case a.err == nil:
			d.grant(a.from)
		case errors.Is(a.err, errRelayed) && d.quorum.wants(a.from, d.hasGranted):
			d.waiting = append(d.waiting, a.from)
			d.send(a.from)
		}
	}
	return nil
}

// notify is [Pending.Notify].
func (d *delivery) notify(f func(succeeded bool)) {
	if d.lost() {
		f(false)
		return
	}
	d.watchDisk()
	d.inbox.watch(d.quorum, f)
}

// watchDisk has this node's own copy answer when it is durable, as any other replica would.
func (d *delivery) watchDisk() {
	store := d.c.replica.Store()
	switch wanted := rpc.Durability(d.payload[0]); {
	case !d.applied:
	case wanted == rpc.AwaitNothing, wanted == rpc.AwaitMode && store.Durable(d.position):
		d.synced(true)
	default:
		store.Notify(d.position, d.synced)
	}
	d.applied = false
}

// settle waits for the replicas that a quorum has left behind, and returns once each has the
// mutation, or a durable hint.
func (d *delivery) settle(ctx context.Context) error {
	for len(d.waiting) > 0 {
		a, err := d.next(ctx, nil)
		if err != nil {
			return err
		}
		if a.err == nil {
			d.grant(a.from)
		}
	}
	if !d.hintable || len(d.granted) == len(d.targets) {
		return nil
	}
	for _, id := range d.targets {
		if d.hasGranted(id) || slices.Contains(d.hinted, id) {
			continue
		}
		if _, err := d.c.storeHint(ctx, id, d.payload); err != nil && !errors.Is(err, errHintsFull) {
			return err
		}
	}
	if d.c.handingOver() {
		return errHandingOver
	}
	return d.c.replica.Store().Await(ctx, d.c.replica.Store().Tail())
}

// synced answers for this node's own copy.
func (d *delivery) synced(ok bool) {
	a := answer{from: d.c.self}
	if !ok {
		a.err = rpc.ErrNotSynced
	}
	d.inbox.post(a)
}

// fallShort ends a delivery that too few replicas acknowledged. At ANY a durable hint will do.
func (d *delivery) fallShort(ctx context.Context, kind WriteType) error {
	if d.level == Any && len(d.hinted) == 0 {
		d.storeHint(ctx, d.quorum[0].members[0])
	}
	if d.level == Any && len(d.hinted) > 0 {
		return d.c.replica.Store().Wait(ctx, d.position)
	}
	return d.shortfall(kind, false)
}

// relay sends the mutation to one node of another datacenter, which passes it on to the rest.
func (d *delivery) relay(nodes []ring.NodeID, spread int64) {
	if len(nodes) == 1 {
		d.send(nodes[0])
		return
	}
	need := majority(len(nodes))
	if d.level == All {
		need = len(nodes)
	}
	payload := append(appendNodes(binary.AppendUvarint(nil, uint64(need)), nodes), d.payload...)
	m := transport.Message{To: nodes[uint64(spread)%uint64(len(nodes))], Verb: rpc.VerbForward, Epoch: d.state.Epoch, Payload: payload}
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
	for _, id := range acknowledged {
		d.inbox.post(answer{from: id})
	}
	for _, id := range nodes {
		if !slices.Contains(acknowledged, id) {
			d.inbox.post(answer{from: id, err: errRelayed})
		}
	}
}

// serveForward relays a write within this datacenter, and replies with those who have
// acknowledged it once enough have. Hints for the rest are this node's to keep.
func (c *Coordinator) serveForward(ctx context.Context, request transport.Request, body []byte) (rpc.Reply, error) {
	r := codec.NewReader(request.Payload)
	need, nodes, payload := int(r.Uvarint()), readNodes(r), slices.Clone(r.Rest())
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
	d.start(ctx, m, nodes)
	if err := d.wait(ctx, WriteSimple); err != nil && len(d.granted) == 0 {
		return rpc.Reply{}, err
	}
	return rpc.Reply{Body: appendNodes(body, d.granted)}, nil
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
