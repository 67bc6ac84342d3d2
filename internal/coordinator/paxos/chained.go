package paxos

import (
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

func (p *Proposer) promised(a *Answer) {
	if !p.Granted(a.From) {
		p.status = Rejected
		return
	}
	p.ballot = a.Vote.Ballot
	p.promises = append(p.promises, *a)
	p.status = Deciding
}

func (p *Proposer) askWitnesses() {
	p.begin(Witness)
	for next := p.nextWitness(); next != 0; next = p.nextWitness() {
		p.ask(Witness, next)
		if !p.plan.Together {
			return
		}
	}
}

// nextWitness returns zero if all have been asked.
func (p *Proposer) nextWitness() ring.NodeID {
	for _, id := range p.plan.Acceptors {
		if id != p.plan.Head && !slices.Contains(p.asked, id) {
			return id
		}
	}
	return 0
}

func (p *Proposer) witnessed(a *Answer) {
	switch {
	case a.Phase == Choose && stale(a):
		p.misrouted()
		return
	case stale(a):
		p.refused = true
	case a.Err == nil && !a.Vote.Granted, a.Err != nil && rpc.Refused(a.Err):
		// A witness answers each message once, so it will never accept this one.
	default:
		p.mayBeAccepted = true
	}
	p.extendChain()
}

// Slow tells a proposer that is Waiting that an answer is late, so that it may ask another acceptor.
func (p *Proposer) Slow() {
	if p.status == Waiting && p.phase == Witness {
		p.slow = true
		p.extendChain()
	}
}

// extendChain asks the next acceptor, unless one that has been asked is worth waiting for.
func (p *Proposer) extendChain() {
	next := p.nextWitness()
	switch {
	case p.won():
		p.status = Chosen
	case len(p.awaited) > 0 && !p.slow:
	case len(p.granted) > 0 && !slices.Contains(p.asked, p.plan.Head):
		// Only a witness's acceptance shows that a quorum has promised, so the head is never first.
		p.ask(Choose, p.plan.Head)
	case next != 0 && (p.mayBeAccepted || !p.refused):
		p.ask(Witness, next)
	case len(p.awaited) == 0:
		p.fail(Rejected)
	}
}
