package coordinator

import (
	"bytes"
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/tracing"
)

// A poll asks nodes and counts their answers, on whichever goroutines those arrive. It is the one
// way in which a replicated request completes: the answer that decides a quorum calls whoever
// watches it, and to wait is to watch with a channel. The transport ends every call, by its
// timeout if need be, so a poll needs no timer.
type poll struct {
	c       *Coordinator
	state   *metadata.State
	level   Consistency
	quorum  quorum // that the level demands
	timeout time.Duration
	token   int64         // that the request is about, or zero
	batch   *inline.Batch // of the reader that runs the request, or nil

	mu      sync.Mutex
	trace   *tracing.Trace
	tally   tally
	watches []watch
	fatal   error       // the first answer that ended the request
	hold    budget.Hold // until no peer's answer is awaited
	overdue bool        // watches end at once, though their quorum may yet be met

	answerRoom [usualReplicas]answer
	watchRoom  [1]watch
}

// A watch is told once whether its quorum has granted the request.
type watch struct {
	quorum quorum
	notify func(met bool)
}

func (c *Coordinator) newPoll(state *metadata.State, level Consistency, q quorum, timeout time.Duration) *poll {
	p := new(poll)
	p.init(c, state, level, q, timeout)
	return p
}

// init readies a poll that is new, or that awaits no answer.
func (p *poll) init(c *Coordinator, state *metadata.State, level Consistency, q quorum, timeout time.Duration) {
	*p = poll{c: c, state: state, level: level, quorum: q, timeout: timeout}
	p.tally = p.answerRoom[:0]
	p.watches = p.watchRoom[:0]
}

// expect notes that a node is about to be asked.
func (p *poll) expect(ctx context.Context, id ring.NodeID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trace = tracing.From(ctx)
	p.tally = append(p.tally, answer{from: id, awaited: true})
}

func (p *poll) message(to ring.NodeID, v transport.Verb, payload []byte) transport.Message {
	return transport.Message{To: to, Verb: v, Epoch: p.state.Epoch, Payload: payload, Spread: uint64(p.token), Batch: p.batch}
}

// ask sends a request to a node. This node answers at once, so ask it last.
func (p *poll) ask(ctx context.Context, to ring.NodeID, v transport.Verb, payload []byte) {
	p.expect(ctx, to)
	m := p.message(to, v, payload)
	if to != p.c.self {
		p.c.cluster.Transport().Go(m, p.timeout, p)
		return
	}
	body, err := p.c.rpc.Call(ctx, m, p.timeout)
	p.record(answer{from: to, body: body, err: err})
}

// askAll asks each of the nodes, this one last.
func (p *poll) askAll(ctx context.Context, nodes []ring.NodeID, v transport.Verb, payload []byte) {
	for _, id := range nodes {
		if id != p.c.self {
			p.ask(ctx, id, v, payload)
		}
	}
	if slices.Contains(nodes, p.c.self) {
		p.ask(ctx, p.c.self, v, payload)
	}
}

// Receive implements transport.Receiver.
func (p *poll) Receive(from ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	p.record(answer{from: from, body: bytes.Clone(body), err: err})
}

// record counts the answer of a node that was expected. It does not block.
func (p *poll) record(a answer) {
	p.mu.Lock()
	p.recordAndUnlock(a)
}

func (p *poll) recordAndUnlock(a answer) {
	if p.trace != nil && a.from != p.c.self {
		traceAnswer(p.trace, p.state, &a)
	}
	*p.tally.of(a.from) = a
	if a.err != nil && p.fatal == nil && endsRequest(a.err) {
		p.fatal = a.err
	}
	if !p.awaitsPeer() {
		p.hold.Release()
	}
	p.unlockAndNotify()
}

// holdUntilAnswered counts bytes against the budget for as long as any peer that has been asked
// has yet to answer, which may be long after the request has ended.
func (p *poll) holdUntilAnswered(bytes int) {
	if bytes <= budget.MinHold {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.awaitsPeer() {
		p.hold = p.c.cfg.Budget.Clients.Hold(bytes)
	}
}

// awaitsPeer leaves out this node, whose disk is not asked if the others make the quorum. The caller holds p.mu.
func (p *poll) awaitsPeer() bool {
	for i := range p.tally {
		if a := &p.tally[i]; a.awaited && a.from != p.c.self {
			return true
		}
	}
	return false
}

// watch calls notify once, on any goroutine and perhaps before it returns, so notify must not block.
func (p *poll) watch(q quorum, notify func(met bool)) {
	p.mu.Lock()
	p.watches = append(p.watches, watch{q, notify})
	p.unlockAndNotify()
}

// unlockAndNotify ends the watches that are decided. It does not touch p once it has unlocked it.
func (p *poll) unlockAndNotify() {
	type call struct {
		notify func(met bool)
		met    bool
	}
	due := make([]call, 0, 2)
	open := p.watches[:0]
	for _, w := range p.watches {
		met, decided := p.verdict(w.quorum)
		if decided {
			due = append(due, call{w.notify, met})
		} else {
			open = append(open, w)
		}
	}
	clear(p.watches[len(open):])
	p.watches = open
	p.mu.Unlock()
	for _, c := range due {
		c.notify(c.met)
	}
}

// verdict reports whether q is met, and whether that is final. The caller holds p.mu.
func (p *poll) verdict(q quorum) (met, decided bool) {
	if q.met(p.tally.hasGranted) {
		return true, true
	}
	return false, p.fatal != nil || p.overdue || !q.met(p.tally.mayGrant)
}

// await waits for the verdict on q. It fails if an answer has ended the request, or if ctx ends first.
func (p *poll) await(ctx context.Context, q quorum) (met bool, err error) {
	return p.awaitBy(ctx, q, p.watch)
}

// awaitBy is await for a request that has its own way to start a watch.
func (p *poll) awaitBy(ctx context.Context, q quorum, watch func(quorum, func(met bool))) (met bool, err error) {
	p.mu.Lock()
	met, _ = p.verdict(q)
	p.mu.Unlock()
	if met {
		return true, nil
	}
	verdict := make(chan bool, 1)
	watch(q, func(met bool) { verdict <- met })
	if len(verdict) == 0 {
		inline.Leave(ctx)
	}
	select {
	case met = <-verdict:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if met {
		return true, nil
	}
	return false, p.ended()
}

// ended returns the answer that has ended the request, if one has.
func (p *poll) ended() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fatal
}

// answers returns the tally so far.
func (p *poll) answers() tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.tally)
}

// collect waits until the poll's quorum has answered without error.
func (p *poll) collect(ctx context.Context, kind WriteType) error {
	met, err := p.await(ctx, p.quorum)
	if met || err != nil {
		return err
	}
	return p.shortfall(p.quorum, kind, false)
}

// shortfall returns the error of a quorum that was not met: a Failure if the replicas' own errors
// decided it, and otherwise a Timeout.
func (p *poll) shortfall(q quorum, kind WriteType, dataPresent bool) error {
	answers := p.answers()
	received, required := q.progress(answers.hasGranted)
	failures := answers.failures()
	sound := func(id ring.NodeID) bool { return p.c.alive(id) && !answers.hasFailed(id) }
	if len(failures) == 0 || q.met(sound) {
		return &Timeout{Consistency: p.level, Received: received, Required: required, Write: kind, DataPresent: dataPresent}
	}
	failure := &Failure{Consistency: p.level, Received: received, Required: required, Write: kind, DataPresent: dataPresent, Cause: failures[0].err}
	for _, a := range failures {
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
