package coordinator

import (
	"context"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

// A delivery takes one mutation to its replicas. It outlives the request that waits for
// it: each replica ends up with the mutation, or with a hint for it on some node.
//
// Once it has been started, any number of quorums may be watched or waited for, on any goroutine.
type delivery struct {
	poll
	payload  []byte // of rpc.VerbWrite, for relays and hints
	hintable bool

	// What a replica is sent that needs no relay.
	verb   transport.Verb
	direct []byte

	// unsynced is how far the log must be synced before this node's own copy answers. It is zero
	// once the disk has been asked.
	unsynced atomic.Uint64
	// hintsEnd is where the hints for replicas that were known to be down end in the log, or zero.
	hintsEnd storage.Position
}

func (c *Coordinator) newDelivery(state *metadata.State, level Consistency, q quorum, payload []byte) *delivery {
	d := &delivery{payload: payload, verb: rpc.VerbWrite, direct: payload}
	d.init(c, state, level, q, c.cfg.WriteTimeout)
	return d
}

// sendAs has the replicas, this node's included, sent another message than the plain write, which
// hints still carry. None is then relayed to. It comes before start.
func (d *delivery) sendAs(verb transport.Verb, payload []byte) {
	d.verb = verb
	d.direct = payload
}

// start sends the mutation to the targets, once to each other datacenter.
func (d *delivery) start(ctx context.Context, m row.Mutation, targets []ring.NodeID) {
	unsent := d.sendToPeers(ctx, m, targets)
	d.storeUnsent(ctx, m, unsent)
}

// unsentCopies are those of a delivery that go to this node's own store, which may keep it waiting.
type unsentCopies struct {
	own  bool
	down []ring.NodeID // who get a hint
}

// sendToPeers does not block.
func (d *delivery) sendToPeers(ctx context.Context, m row.Mutation, targets []ring.NodeID) (unsent unsentCopies) {
	c := d.c
	d.token = m.Token()
	d.batch = inline.BatchOf(ctx)
	d.hintable = c.keepsHints(d.state.Schema.Stored(m[0].Table))
	var abroad map[string][]ring.NodeID
	home := c.cluster.Node()
	for _, id := range targets {
		n := d.state.Node(id)
		if !c.alive(id) || n == nil && id != c.self {
			unsent.down = append(unsent.down, id)
			continue
		}
		d.expect(ctx, id)
		switch {
		case id == c.self:
			unsent.own = true
		case n.DC == home.DC, d.verb != rpc.VerbWrite:
			d.send(id)
		default:
			if abroad == nil {
				abroad = map[string][]ring.NodeID{}
			}
			abroad[n.DC] = append(abroad[n.DC], id)
		}
	}
	for _, nodes := range abroad {
		d.relay(nodes)
	}
	d.holdUntilAnswered(len(d.direct))
	return unsent
}

func (d *delivery) storeUnsent(ctx context.Context, m row.Mutation, unsent unsentCopies) {
	for _, id := range unsent.down {
		d.hintDownReplica(ctx, id)
	}
	if unsent.own {
		d.applyLocally(ctx, m)
	}
}

func (d *delivery) send(to ring.NodeID) {
	d.c.cluster.Transport().Go(d.message(to, d.verb, d.direct), d.timeout, d)
}

// Receive implements transport.Receiver.
func (d *delivery) Receive(from ring.NodeID, reply []byte, err error) {
	_, err = rpc.CutStatus(reply, err)
	if err != nil && d.hintable {
		d.c.hintLater(from, d.payload)
	}
	d.record(answer{from: from, err: err})
}

func (d *delivery) hintDownReplica(ctx context.Context, target ring.NodeID) {
	position, stored := d.storeHint(ctx, target)
	if stored {
		d.hintsEnd = position
	}
}

func (d *delivery) storeHint(ctx context.Context, target ring.NodeID) (_ storage.Position, stored bool) {
	if !d.hintable {
		return 0, false
	}
	if !d.c.alive(d.c.self) {
		d.c.hintLater(target, d.payload) // the disk may have stalled
		return 0, false
	}
	position, err := d.c.storeHint(ctx, target, d.payload)
	return position, err == nil
}

// applyLocally writes this node's own copy, which answers when it is durable, as any other would.
func (d *delivery) applyLocally(ctx context.Context, m row.Mutation) {
	var reply rpc.Reply
	var err error
	if d.verb == rpc.VerbWrite {
		reply.After, err = d.c.rpc.Write(ctx, d.state.Epoch, rpc.Durability(d.payload[0]), m)
	} else {
		reply, err = d.c.rpc.Serve(ctx, d.message(d.c.self, d.verb, d.direct))
	}
	switch {
	case err != nil:
		d.Receive(d.c.self, nil, err)
	case reply.After == 0:
		d.synced(true)
	default:
		d.unsynced.Store(uint64(reply.After))
	}
}

// synced answers for this node's own copy.
func (d *delivery) synced(ok bool) {
	a := answer{from: d.c.self}
	if !ok {
		a.err = rpc.ErrNotSynced
	}
	d.record(a)
}

// notify calls f once with whether q has the mutation, on any goroutine and perhaps before it
// returns, so f must not block. After false, wait gives the reason.
func (d *delivery) notify(q quorum, f func(met bool)) {
	// The disk is asked only now, so that the writes that a request begins together share an fsync.
	d.syncOwnCopy()
	d.watch(q, f)
	d.askRelayedAgain()
}

func (d *delivery) syncOwnCopy() {
	position := storage.Position(d.unsynced.Swap(0))
	if position != 0 {
		d.c.replica.Store().Notify(d.batch, position, d.synced)
	}
}

// wait returns once q has the mutation.
func (d *delivery) wait(ctx context.Context, q quorum, kind WriteType) error {
	met, err := d.awaitBy(ctx, q, d.notify)
	if met || err != nil {
		return err
	}
	if d.level != Any {
		return d.shortfall(q, kind, false)
	}
	// At ANY a durable hint will do.
	position, hinted := d.hintsEnd, d.hintsEnd != 0
	if !hinted {
		position, hinted = d.storeHint(ctx, q[0].members[0])
	}
	if !hinted {
		return d.shortfall(q, kind, false)
	}
	return d.c.replica.Store().Wait(ctx, position)
}
