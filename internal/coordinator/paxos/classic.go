package paxos

import (
	"slices"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

func (p *Proposer) won() bool { return p.plan.Quorum.MetBy(p.granted) }

func (p *Proposer) lost() bool { return !p.plan.Quorum.MetBy(slices.Concat(p.granted, p.awaited)) }

func (p *Proposer) prepared(a *Answer) {
	if a.Err == nil && a.Vote.Granted {
		p.promises = append(p.promises, *a)
	}
	switch {
	case p.refused || stale(a):
		p.status = Rejected
	case p.won():
		p.recoverOrDecide()
	case p.lost():
		p.status = NoQuorum
	}
}

// recoverOrDecide finishes an open proposal, whose cells keep their timestamps, before any other is made.
func (p *Proposer) recoverOrDecide() {
	latest := p.latest()
	if !latest.Open() {
		p.status = Deciding
		return
	}
	p.recovering = true
	// An earlier release may have accepted a malformed value, but no replica can have applied it.
	if row.ValidateEncoded(latest.Proposal) == nil {
		p.value = latest.Proposal
	}
	p.askToAccept()
}

// latest returns the round with the latest proposal, as settled if anyone knows it to be.
func (p *Proposer) latest() replica.Round {
	latest := p.promises[0].Vote.Round
	for i := range p.promises {
		round := p.promises[i].Vote.Round
		if round.Proposed > latest.Proposed || round.Proposed == latest.Proposed && !round.Open() {
			latest = round
		}
	}
	return latest
}

// PagesAreCurrent reports whether the pages that came with the promises were all read after the
// latest chosen value had been applied: by a quorum, or else by the head, which passes it on.
func (p *Proposer) PagesAreCurrent() bool {
	if p.plan.Head != 0 {
		return true
	}
	first := p.promises[0].Vote.Proposed
	return !slices.ContainsFunc(p.promises, func(a Answer) bool { return a.Vote.Open() || a.Vote.Proposed != first })
}

func (p *Proposer) askToAccept() {
	p.begin(Accept)
	p.ask(Accept, p.plan.Acceptors...)
}

func (p *Proposer) accepted(a *Answer) {
	refusal := a.Err == nil && !a.Vote.Granted
	// An acceptor with a proposal from this ballot on may have taken ours from a repeated message.
	if !refusal || a.Vote.Proposed >= p.ballot {
		p.mayBeAccepted = true
	}
	switch {
	case p.won() && p.recovering:
		p.status = Recovered
	case p.won():
		p.status = Chosen
	case stale(a):
		p.misrouted()
	case !p.lost():
	case len(p.awaited) > 0 && len(p.value) > 0 && !p.recovering && !p.mayBeAccepted:
		// If the rest refuse too, the requests can be decided again.
	case p.refused:
		p.fail(Rejected)
	default:
		p.fail(NoQuorum)
	}
}

func (p *Proposer) misrouted() {
	p.status = Rejected
	if p.outcomeUnknown() {
		p.status = Misrouted
	}
}

// Reroute goes on from Misrouted among the acceptors of a later placement. Promises move with
// their range, so the ballot is as good there. Answers to earlier messages must not be received.
func (p *Proposer) Reroute(quorum Quorum, acceptors []ring.NodeID) {
	p.plan.Quorum = quorum
	p.plan.Acceptors = acceptors
	if quorum.MetBy(acceptors) {
		p.askToAccept()
	} else {
		p.fail(NoQuorum)
	}
}
