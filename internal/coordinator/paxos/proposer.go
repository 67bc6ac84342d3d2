// Package paxos is the proposer of compare-and-set, with no I/O: answers go in, and messages and a
// status come out. It also has the queue of a key, and decides those who wait there in one batch.
//
// A [Proposer] runs one ballot, in one of two ways. A classic round has the phases of the paper:
//
//	prepare   a quorum promises the ballot, and answers the read
//	accept    a quorum stores the value, even an empty one
//
// A chained round is for quorums of two. It passes through its acceptors one after the other, and
// takes one round trip if the proposer is one of them:
//
//	promise   the head promises a ballot, and answers the read
//	witness   another acceptor promises too, and accepts at once if it has the head's data
//	choose    the head accepts, which makes two
//
// Invariants:
//   - No acceptor accepts a value until a quorum has promised its ballot, and has applied the value before.
//   - A request whose value any acceptor may hold is never decided again.
//
// The caller sends what [Proposer.Sends] returns, and hands every answer to [Proposer.Receive],
// until [Proposer.Status] is no longer Waiting. docs/consistency.md says why this is safe.
package paxos

import (
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

// A Phase is a kind of message to an acceptor.
type Phase uint8

// The phases.
const (
	Prepare Phase = iota
	Accept
	Promise
	Witness
	Choose
)

// A Status is what a proposer needs next, or how its round has ended.
type Status uint8

// The statuses.
const (
	// Waiting needs an answer.
	Waiting Status = iota
	// Deciding needs [Proposer.Propose].
	Deciding
	// Misrouted needs [Proposer.Reroute]. Without that it is Unknown.
	Misrouted
	// Chosen means that the proposed value is chosen, and must be committed.
	Chosen
	// Recovered means that the value of an earlier ballot is chosen. It must be committed before the next round.
	Recovered
	// Rejected means that no acceptor has the proposed value or ever will. Another round may succeed.
	Rejected
	// NoQuorum is Rejected because too few acceptors have answered.
	NoQuorum
	// Unknown means that another proposer may yet find the value, and commit it.
	Unknown
)

// A Quorum says which acceptors are enough.
type Quorum interface {
	MetBy(nodes []ring.NodeID) bool
}

// A Plan says how a round is run.
type Plan struct {
	Quorum Quorum
	// Acceptors are the live ones. Witnesses are tried in this order.
	Acceptors []ring.NodeID
	// Ballot is that of a classic round. A head picks its own, no lower.
	Ballot replica.Ballot
	// Head, if set, makes the round a chained one.
	Head ring.NodeID
	// Together asks all witnesses at once, so that they are a quorum without the head.
	Together bool
}

// A Send is a message that the caller must send.
type Send struct {
	To    ring.NodeID
	Phase Phase
}

// An Answer is an acceptor's vote, or why it gave none.
type Answer struct {
	From  ring.NodeID
	Phase Phase
	Vote  rpc.Vote
	Err   error
}

// A Proposer is the state of one round.
type Proposer struct {
	plan   Plan
	status Status
	phase  Phase // Witness stands for Choose too
	sends  []Send

	ballot     replica.Ballot
	highest    replica.Ballot // of all others that it has heard of
	promises   []Answer
	value      []byte
	recovering bool // the value is an earlier ballot's

	// Of the current phase:
	asked, awaited, granted []ring.NodeID
	refused                 bool // an acceptor has said no
	slow                    bool // an acceptor is late

	mayBeAccepted bool

	room struct {
		sends    [usualAcceptors]Send
		nodes    [3][usualAcceptors]ring.NodeID
		promises [1]Answer
	}
}

const usualAcceptors = 3

// Start begins a round.
func (p *Proposer) Start(plan Plan) {
	*p = Proposer{plan: plan, ballot: plan.Ballot}
	p.sends = p.room.sends[:0]
	p.promises = p.room.promises[:0]
	switch {
	case !plan.Quorum.MetBy(plan.Acceptors):
		p.status = NoQuorum
	case plan.Head != 0:
		p.begin(Promise)
		p.ask(Promise, plan.Head)
	default:
		p.begin(Prepare)
		p.ask(Prepare, plan.Acceptors...)
	}
}

func (p *Proposer) begin(phase Phase) {
	p.status = Waiting
	p.phase = phase
	p.asked = p.room.nodes[0][:0]
	p.awaited = p.room.nodes[1][:0]
	p.granted = p.room.nodes[2][:0]
	p.refused = false
}

func (p *Proposer) ask(phase Phase, nodes ...ring.NodeID) {
	for _, id := range nodes {
		p.sends = append(p.sends, Send{id, phase})
	}
	p.asked = append(p.asked, nodes...)
	p.awaited = append(p.awaited, nodes...)
}

// Sends returns the messages that have come up since it was last called. They are valid until the next answer.
func (p *Proposer) Sends() []Send {
	sends := p.sends
	p.sends = p.sends[:0]
	return sends
}

// Status returns what the proposer needs next, or how its round has ended.
func (p *Proposer) Status() Status { return p.status }

// Ballot returns the round's ballot.
func (p *Proposer) Ballot() replica.Ballot { return p.ballot }

// Highest returns the highest ballot, other than its own, that the proposer has heard of.
func (p *Proposer) Highest() replica.Ballot { return p.highest }

// Promises returns the answers on which the value is to be decided.
func (p *Proposer) Promises() []Answer { return p.promises }

// Value returns what is being proposed.
func (p *Proposer) Value() []byte { return p.value }

// Granted reports whether an acceptor has granted the latest phase.
func (p *Proposer) Granted(id ring.NodeID) bool { return slices.Contains(p.granted, id) }

// Receive takes an answer. It reports false for one that has come too late to count.
func (p *Proposer) Receive(a *Answer) bool {
	current := a.Phase == p.phase || a.Phase == Choose && p.phase == Witness
	i := slices.Index(p.awaited, a.From)
	if p.status != Waiting || !current || i < 0 {
		return false
	}
	p.awaited = slices.Delete(p.awaited, i, i+1)
	switch {
	case a.Err != nil:
	case a.Vote.Granted:
		p.granted = append(p.granted, a.From)
	default:
		p.refused = true
	}
	p.highest = max(p.highest, a.Vote.Highest())
	switch a.Phase {
	case Prepare:
		p.prepared(a)
	case Accept:
		p.accepted(a)
	case Promise:
		p.promised(a)
	case Witness, Choose:
		p.witnessed(a)
	}
	return true
}

// Propose goes on from Deciding with an encoded mutation. One that writes nothing is proposed too:
// otherwise a value that a minority accepted earlier could still take effect after the data has
// been reported without it (CASSANDRA-12126).
func (p *Proposer) Propose(value []byte) {
	p.value = value
	if p.plan.Head != 0 {
		p.askWitnesses()
	} else {
		p.askToAccept()
	}
}

// outcomeUnknown reports whether the round's failure would leave a request's outcome open.
func (p *Proposer) outcomeUnknown() bool { return p.mayBeAccepted && len(p.value) > 0 && !p.recovering }

// fail ends a round that cannot get its quorum.
func (p *Proposer) fail(status Status) {
	p.status = status
	if p.outcomeUnknown() {
		p.status = Unknown
	}
}

func stale(a *Answer) bool { return errors.Is(a.Err, rpc.ErrStale) }
