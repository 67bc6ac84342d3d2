package coordinator

import (
	"bytes"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/storage"
)

// A poll asks nodes and counts their answers toward a quorum. The transport ends every
// call, by its timeout if need be, so a poll needs no timer. One goroutine uses it.
type poll struct {
	c       *Coordinator
	state   *metadata.State
	level   Consistency
	quorum  quorum
	timeout time.Duration
	inbox   inbox

	waiting []ring.NodeID
	granted []ring.NodeID
	failed  []answer // those that answered with an error of their own
	room    [2][usualReplicas]ring.NodeID
}

func (c *Coordinator) newPoll(state *metadata.State, level Consistency, q quorum, timeout time.Duration) *poll {
	p := new(poll)
	p.init(c, state, level, q, timeout)
	return p
}

// init readies a poll that is new, or that waits for nobody.
func (p *poll) init(c *Coordinator, state *metadata.State, level Consistency, q quorum, timeout time.Duration) {
	*p = poll{c: c, state: state, level: level, quorum: q, timeout: timeout, inbox: inbox{mailbox{bell: p.inbox.bell}}}
	p.waiting, p.granted = p.room[0][:0], p.room[1][:0]
}

// An inbox receives replies for a poll.
type inbox struct{ mailbox }

// Receive implements transport.Receiver.
func (in *inbox) Receive(from ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	in.post(answer{from, bytes.Clone(body), err})
}

// ask sends a request to a node. This node answers at once, so ask it last.
func (p *poll) ask(ctx context.Context, to ring.NodeID, v transport.Verb, payload []byte) {
	p.waiting = append(p.waiting, to)
	m := transport.Message{To: to, Verb: v, Epoch: p.state.Epoch, Payload: payload}
	if to != p.c.self {
		p.c.cluster.Transport().Go(m, p.timeout, &p.inbox)
		return
	}
	body, err := p.c.rpc.Call(ctx, m, p.timeout)
	p.inbox.post(answer{to, body, err})
}

// askAll asks each of the nodes, this one last.
func (p *poll) askAll(ctx context.Context, nodes []ring.NodeID, v transport.Verb, payload func(ring.NodeID) []byte) {
	for _, id := range nodes {
		if id != p.c.self {
			p.ask(ctx, id, v, payload(id))
		}
	}
	if slices.Contains(nodes, p.c.self) {
		p.ask(ctx, p.c.self, v, payload(p.c.self))
	}
}

// next waits for an answer. It fails if the answer ends the whole request, or if ctx or
// the alarm, which may be nil, comes first.
func (p *poll) next(ctx context.Context, alarm <-chan time.Time) (a answer, err error) {
	if a, err = p.inbox.take(ctx, alarm); err != nil {
		return a, err
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(id ring.NodeID) bool { return id == a.from })
	p.traceAnswer(ctx, a)
	switch {
	case a.err == nil || rpc.Silent(a.err):
	case errors.Is(a.err, rpc.ErrStale), errors.Is(a.err, storage.ErrNoTable):
		return a, a.err
	default:
		p.failed = append(p.failed, a)
	}
	return a, nil
}

func (p *poll) grant(id ring.NodeID)           { p.granted = append(p.granted, id) }
func (p *poll) hasGranted(id ring.NodeID) bool { return slices.Contains(p.granted, id) }

// mayGrant reports whether a node has granted the request or has yet to answer.
func (p *poll) mayGrant(id ring.NodeID) bool {
	return p.hasGranted(id) || slices.Contains(p.waiting, id)
}

func (p *poll) won() bool  { return p.quorum.met(p.hasGranted) }
func (p *poll) lost() bool { return !p.quorum.met(p.mayGrant) }

// collect waits until a quorum has answered without error.
func (p *poll) collect(ctx context.Context, kind WriteType) error {
	for !p.won() {
		if p.lost() {
			return p.shortfall(kind, false)
		}
		a, err := p.next(ctx, nil)
		if err != nil {
			return err
		}
		if a.err == nil {
			p.grant(a.from)
		}
	}
	return nil
}

// shortfall returns the error of a poll that was lost: a Failure if the replicas' own errors
// decided it, and otherwise a Timeout.
func (p *poll) shortfall(kind WriteType, dataPresent bool) error {
	received, required := p.quorum.progress(p.hasGranted)
	sound := func(id ring.NodeID) bool {
		return p.c.alive(id) && !slices.ContainsFunc(p.failed, func(a answer) bool { return a.from == id })
	}
	if len(p.failed) == 0 || p.quorum.met(sound) {
		return &Timeout{Consistency: p.level, Received: received, Required: required, Write: kind, DataPresent: dataPresent}
	}
	failure := &Failure{Consistency: p.level, Received: received, Required: required, Write: kind, DataPresent: dataPresent, Cause: p.failed[0].err}
	for _, a := range p.failed {
		failure.Failed = append(failure.Failed, addressOf(p.state, a.from))
	}
	return failure
}

// addressOf returns a node's IP address, or the unspecified one if it is known by name.
func addressOf(state *metadata.State, id ring.NodeID) netip.Addr {
	if n := state.Node(id); n != nil {
		if address, err := netip.ParseAddrPort(n.CQLAddress); err == nil {
			return address.Addr()
		}
	}
	return netip.IPv4Unspecified()
}
