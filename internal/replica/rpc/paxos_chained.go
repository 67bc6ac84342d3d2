package rpc

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// maxSteps bounds how far one promise may raise a ballot above the earlier ones.
const maxSteps = 1 << 12

const errSlowDisk = refusal("the replica's disk is too slow for a chained round")

func (e *Endpoint) handleChainedRounds() {
	e.Handle(VerbPromise, e.Fenced(e.servePromise))
	e.Handle(VerbWitness, e.serveWitness)
	e.Handle(VerbChoose, e.IfServing(e.serveChoose))
	e.Handle(VerbCommit, e.Fenced(e.serveCommit))
	e.Handle(VerbSettle, e.Fenced(e.serveSettle))
}

// A Chain is what every message of a chained round begins with.
type Chain struct {
	Subject replica.Subject
	Ballot  replica.Ballot
	// ID names the round, and its turn. Its sender never uses one twice.
	ID int64
	// TakeTurn is set for the keeper of the subject's turn, if the round does not hold it yet.
	TakeTurn bool
	// Pending is that of replica.Proposal.
	Pending bool
	// HeadApplied tells a replica that with its commit a quorum has the value.
	HeadApplied bool
	// Dispensable tells an acceptor that others with sound disks are a quorum without it.
	Dispensable bool
}

// Append appends the payload of VerbSettle. For VerbChoose a value follows.
func (c *Chain) Append(dst []byte) []byte {
	dst = AppendBallot(dst, &c.Subject, c.Ballot)
	dst = binary.AppendVarint(dst, c.ID)
	dst = codec.AppendBool(dst, c.TakeTurn)
	dst = codec.AppendBool(dst, c.Pending)
	dst = codec.AppendBool(dst, c.HeadApplied)
	return codec.AppendBool(dst, c.Dispensable)
}

func readChain(r *codec.Reader) (c Chain) {
	c.Subject, c.Ballot = readBallot(r)
	c.ID = r.Varint()
	c.TakeTurn = r.Bool()
	c.Pending = r.Bool()
	c.HeadApplied = r.Bool()
	c.Dispensable = r.Bool()
	return c
}

// AppendPromise appends the payload of VerbPromise, which asks for a ballot no lower than the chain's.
// Steps and yieldAbove are those of replica.Bid.
func (c *Chain) AppendPromise(dst []byte, steps int, yieldAbove replica.Ballot, read []byte) []byte {
	dst = binary.AppendUvarint(c.Append(dst), uint64(steps))
	dst = binary.AppendVarint(dst, int64(yieldAbove))
	return append(dst, read...)
}

// declines reports whether this replica's disk is too slow for a part in a chained round. That waits for
// each of its acceptors in turn, with the subject's other proposers behind it. The replica
// judges for itself, since those that are queued already would hear of it too late.
func (e *Endpoint) declines(chain *Chain) bool {
	return chain.Dispensable && e.replica.Store().SlowToSync()
}

func (e *Endpoint) servePromise(ctx context.Context, request transport.Request, body []byte) (_ Reply, err error) {
	r := codec.NewReader(request.Payload)
	chain := readChain(r)
	steps := r.Uvarint()
	yieldAbove := replica.Ballot(r.Varint())
	if r.Err() != nil || steps == 0 || steps > maxSteps {
		return Reply{}, codec.ErrMalformed
	}
	// A repeat would pick a higher ballot, and outbid the round that it belongs to.
	if request.From != e.self && !e.chained.admit(request.From, chain.ID) {
		return Reply{}, errRepeated
	}
	var waited bool
	if chain.TakeTurn {
		lock := chain.Subject.Hash()
		waited, err = e.turns.of(lock).take(ctx, ticket{request.From, chain.ID}, lock)
		if err != nil {
			return Reply{}, err
		}
	}
	if e.declines(&chain) {
		return Reply{}, errSlowDisk
	}
	least := max(chain.Ballot, replica.Ballot(e.cluster.Now().UnixMicro()))
	vote, err := e.replica.Promise(ctx, &chain.Subject, replica.Bid{Least: least, Steps: int(steps), YieldAbove: yieldAbove})
	if err != nil {
		return Reply{}, err
	}
	if !vote.Granted {
		vote.Proposal = nil
	}
	body = appendVote(slices.Grow(body, 2*UsualPageBytes), &vote)
	body = codec.AppendBool(body, waited)
	body = codec.AppendBool(body, vote.Applied)
	body = binary.AppendVarint(body, int64(vote.Ballot))
	return e.readAfterPromise(ctx, &vote, r.Rest(), body)
}

// A Decision is a value, and what it was decided on.
type Decision struct {
	Value []byte
	// Earliest, YieldAbove and Base are those of replica.ChainedProposal.
	Earliest, YieldAbove replica.Ballot
	Base                 replica.Proposal
	// Read is an encoded ReadRequest, and Digest that of the head's page.
	Read   []byte
	Digest uint64
}

// AppendWitness appends the payload of VerbWitness.
func (c *Chain) AppendWitness(dst []byte, d *Decision) []byte {
	dst = binary.AppendVarint(c.Append(dst), int64(d.Earliest))
	dst = binary.AppendVarint(dst, int64(d.YieldAbove))
	dst = binary.AppendVarint(dst, int64(d.Base.Ballot))
	dst = codec.AppendBytes(dst, d.Base.Value)
	dst = codec.AppendBytes(dst, d.Read)
	dst = binary.BigEndian.AppendUint64(dst, d.Digest)
	return append(dst, d.Value...)
}

func readDecision(r *codec.Reader) (d Decision, err error) {
	d.Earliest = replica.Ballot(r.Varint())
	d.YieldAbove = replica.Ballot(r.Varint())
	d.Base = replica.Proposal{Ballot: replica.Ballot(r.Varint()), Value: r.Bytes()}
	d.Read = r.Bytes()
	d.Digest = r.Uint64()
	d.Value, err = readValue(r)
	if err != nil {
		return d, err
	}
	return d, row.ValidateEncoded(d.Base.Value)
}

// serveWitness has accepted nothing, and never will, unless it grants the request or fails with an
// error that is neither ErrStale nor a refusal.
func (e *Endpoint) serveWitness(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	chain := readChain(r)
	decision, err := readDecision(r)
	if err != nil {
		return Reply{}, err
	}
	// Before any refusal, or a repeat could be accepted after its proposer has decided anew.
	if request.From != e.self && !e.chained.admit(request.From, chain.ID) {
		return Reply{}, errRepeated
	}
	if err := e.checkServing(request.From); err != nil {
		return Reply{}, err
	}
	if e.declines(&chain) {
		if chain.TakeTurn {
			// The next witness would be asked without the turn.
			return Reply{Body: appendWitnessVote(body, &Vote{NeedsClassic: true})}, nil
		}
		return Reply{}, errSlowDisk
	}
	turn := ticket{request.From, chain.ID}
	if chain.TakeTurn {
		lock := chain.Subject.Hash()
		taken, queued := e.turns.of(lock).tryTake(turn, lock)
		if !taken {
			return Reply{Body: appendWitnessVote(body, &Vote{Contended: queued})}, nil
		}
	}
	proposal := replica.ChainedProposal{
		Proposal:   replica.Proposal{Ballot: chain.Ballot, Value: decision.Value, Pending: chain.Pending},
		Earliest:   decision.Earliest,
		YieldAbove: decision.YieldAbove,
		Base:       decision.Base,
	}
	var vote Vote
	vote.Vote, err = e.replica.Witness(ctx, &chain.Subject, &proposal, func() (bool, error) {
		if err := e.checkEpoch(request.Epoch); err != nil {
			return false, err
		}
		same, err := e.hasPage(ctx, &decision, body[len(body):])
		vote.NeedsClassic = !same
		return same, err
	})
	if chain.TakeTurn && (err != nil || !vote.Granted) {
		e.turns.end(turn)
	}
	vote.Proposal = nil
	return Reply{Body: appendWitnessVote(body, &vote), After: vote.After}, err
}

// checkEpoch may come before the work if the subject is locked: a move waits for the locks before it copies anything.
func (e *Endpoint) checkEpoch(epoch uint64) error {
	if !e.cluster.State().Admits(epoch) {
		return ErrStale
	}
	return nil
}

func appendWitnessVote(dst []byte, v *Vote) []byte {
	dst = appendVote(dst, &v.Vote)
	dst = codec.AppendBool(dst, v.Contended)
	return codec.AppendBool(dst, v.NeedsClassic)
}

// hasPage reports whether this replica has the data that a decision was made on.
func (e *Endpoint) hasPage(ctx context.Context, d *Decision, scratch []byte) (bool, error) {
	reply, err := e.serveRead(ctx, transport.Request{Payload: d.Read}, scratch)
	if err != nil {
		return false, err
	}
	own, err := DecodeReadReply(e.self, row.TableID{}, reply.Body)
	return own.Digest == d.Digest, err
}

// serveChoose is the head's accept, after a witness's. If it is granted the value is chosen, so a
// pending one is applied and the turn passed on without another message.
func (e *Endpoint) serveChoose(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	chain := readChain(r)
	value, err := readValue(r)
	if err != nil {
		return Reply{}, err
	}
	proposal := replica.Proposal{Ballot: chain.Ballot, Value: value, Pending: chain.Pending}
	vote, err := e.replica.Choose(ctx, &chain.Subject, proposal, func() error { return e.checkEpoch(request.Epoch) })
	if err != nil {
		return Reply{}, err
	}
	var applied bool
	if vote.Granted && chain.Pending {
		if err := e.replica.Store().Await(ctx, vote.After); err != nil {
			return Reply{}, err
		}
		applied = e.replica.ApplyChosen(ctx, &chain.Subject, proposal) && e.checkEpoch(request.Epoch) == nil
		e.turns.end(ticket{request.From, chain.ID})
	}
	vote.Proposal = nil
	return Reply{Body: codec.AppendBool(appendVote(body, &vote), applied), After: vote.After}, nil
}

// EncodeCommit returns the payload of VerbCommit. It ends with that of a VerbWrite of the same value.
func (c *Chain) EncodeCommit(value []byte) (payload, write []byte) {
	const overhead = 64
	payload = c.Append(make([]byte, 0, overhead+len(c.Subject.Key)+len(c.Subject.Item)+len(value)))
	start := len(payload)
	payload = append(payload, byte(AwaitSync))
	payload = append(payload, value...)
	return payload, payload[start:]
}

// serveCommit applies a pending value that is chosen, and ends its turn.
func (e *Endpoint) serveCommit(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	chain := readChain(r)
	durability := Durability(r.Byte())
	value, err := readValue(r)
	if err != nil {
		return Reply{}, err
	}
	position, err := e.replica.Commit(ctx, &chain.Subject, replica.Proposal{Ballot: chain.Ballot, Value: value}, chain.HeadApplied)
	e.turns.end(ticket{request.From, chain.ID})
	return Reply{Body: body, After: e.SyncTo(durability, position)}, err
}

func (e *Endpoint) serveSettle(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	chain := readChain(r)
	if r.Err() != nil {
		return Reply{}, r.Err()
	}
	err := e.replica.Settle(ctx, &chain.Subject, chain.Ballot)
	e.turns.end(ticket{request.From, chain.ID})
	return Reply{Body: body}, err
}
