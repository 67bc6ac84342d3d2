package coordinator

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/coordinator/paxos"
	"github.com/anillodb/anillo/internal/replica/rpc"
)

var phaseVerbs = [...]transport.Verb{
	paxos.Prepare: rpc.VerbPrepare,
	paxos.Accept:  rpc.VerbAccept,
	paxos.Promise: rpc.VerbPromise,
	paxos.Witness: rpc.VerbWitness,
	paxos.Choose:  rpc.VerbChoose,
}

// send sends what the proposer has to, to this node last since that works on this goroutine. It reports
// whether it has asked a peer that another could stand in for.
func (r *round) send(ctx context.Context) (replaceable bool) {
	var own paxos.Send
	for _, s := range r.proposer.Sends() {
		if s.To == r.c.self {
			own = s
			continue
		}
		receiver := &voteReceiver{answer: paxos.Answer{Phase: s.Phase}, answers: r.answers}
		if s.Phase == paxos.Witness || s.Phase == paxos.Choose {
			replaceable = true
			receiver.pace = &r.c.votePace
			receiver.sent = time.Now()
		}
		r.c.cluster.Transport().Go(r.message(s), r.c.cfg.WriteTimeout, receiver)
	}
	if own.To != 0 {
		r.askOwn(ctx, own)
	}
	return replaceable
}

// askOwn has this node's replica answer when its vote is durable, as any other would, so that
// a classic round can go on without it.
func (r *round) askOwn(ctx context.Context, s paxos.Send) {
	reply, err := r.c.rpc.Serve(ctx, r.message(s))
	vote := new(decodeAnswer(s.To, s.Phase, reply.Body, err))
	store, answers := r.c.replica.Store(), r.answers
	if err != nil || reply.After <= store.Synced() {
		answers <- vote
		return
	}
	store.Notify(nil, reply.After, func(synced bool) {
		if !synced {
			*vote = paxos.Answer{From: s.To, Phase: s.Phase, Err: rpc.ErrNotSynced}
		}
		answers <- vote
	})
}

// message returns one that is valid until the next.
func (r *round) message(s paxos.Send) transport.Message {
	chain := r.chain()
	opening := s.Phase == paxos.Promise || s.Phase == paxos.Witness
	chain.TakeTurn = opening && s.To == r.turn.keeper && !r.turn.asked
	if chain.TakeTurn {
		r.turn.asked = true
	}
	chain.Dispensable = opening && r.dispensable(s.To)
	r.payload = r.appendPayload(r.payload[:0], &chain, s)
	return transport.Message{To: s.To, Verb: phaseVerbs[s.Phase], Epoch: r.state.Epoch, Payload: r.payload, Spread: r.turn.spread}
}

func (r *round) appendPayload(dst []byte, chain *rpc.Chain, s paxos.Send) []byte {
	switch s.Phase {
	case paxos.Promise:
		return chain.AppendPromise(dst, len(r.batch), r.yieldAbove, r.decision.Read)
	case paxos.Witness:
		return chain.AppendWitness(dst, &r.decision)
	case paxos.Choose:
		return append(chain.Append(dst), r.proposer.Value()...)
	}
	dst = rpc.AppendBallot(dst, &r.subject, r.proposer.Ballot())
	switch {
	case s.Phase == paxos.Accept:
		return append(dst, r.proposer.Value()...)
	case slices.Contains(r.Read, s.To):
		return append(dst, r.decision.Read...)
	}
	return dst
}

func (r *round) chain() rpc.Chain {
	return rpc.Chain{Subject: r.subject, Ballot: r.proposer.Ballot(), ID: r.turn.id, Pending: r.pending}
}

// A voteReceiver passes on the answer to one message.
type voteReceiver struct {
	answer  paxos.Answer
	answers chan<- *paxos.Answer
	pace    *votePace // if set, it is told how long the answer took
	sent    time.Time
}

// Receive implements transport.Receiver.
func (v *voteReceiver) Receive(from ring.NodeID, reply []byte, err error) {
	body, err := rpc.CutStatus(reply, err)
	if v.pace != nil && err == nil {
		v.pace.observe(time.Since(v.sent))
	}
	v.answer = decodeAnswer(from, v.answer.Phase, bytes.Clone(body), err)
	v.answers <- &v.answer
}

func decodeAnswer(from ring.NodeID, phase paxos.Phase, body []byte, err error) paxos.Answer {
	a := paxos.Answer{From: from, Phase: phase, Err: err}
	if err == nil {
		a.Vote, a.Err = rpc.DecodeVote(phaseVerbs[phase], body)
	}
	return a
}
