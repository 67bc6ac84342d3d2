package rpc

import (
	"context"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// AppendBallot appends what both phases begin with.
func AppendBallot(dst []byte, s *replica.Subject, ballot replica.Ballot) []byte {
	dst = codec.AppendBytes(codec.AppendBytes(append(dst, s.Table[:]...), s.Key), s.Item)
	return binary.AppendVarint(dst, int64(ballot))
}

func cutBallot(payload []byte) (s replica.Subject, ballot replica.Ballot, rest []byte, err error) {
	r := codec.NewReader(payload)
	s = replica.Subject{Table: r.ID(), Key: r.Bytes(), Item: r.Bytes()}
	return s, replica.Ballot(r.Varint()), r.Rest(), r.Err()
}

func appendVote(dst []byte, granted bool, round replica.Round) []byte {
	dst = binary.AppendVarint(codec.AppendBool(dst, granted), int64(round.Promised))
	return codec.AppendBytes(binary.AppendVarint(dst, int64(round.Proposed)), round.Proposal)
}

func (e *Endpoint) handlePaxos() {
	e.Handle(VerbPrepare, e.Fenced(e.servePrepare))
	e.Handle(VerbAccept, e.Fenced(e.serveAccept))
	e.Handle(VerbTakeTurn, e.IfServing(e.serveTakeTurn))
	e.Handle(VerbEndTurn, e.serveEndTurn)
}

// servePrepare reads after it has promised, so the page has every commit that the round tells of.
func (e *Endpoint) servePrepare(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	subject, ballot, read, err := cutBallot(request.Payload)
	if err != nil {
		return Reply{}, err
	}
	round, promised, err := e.replica.Prepare(ctx, &subject, ballot)
	if !promised {
		round.Proposal = nil
	}
	body = appendVote(body, promised, round)
	if err != nil || !promised || len(read) == 0 {
		return Reply{Body: body}, err
	}
	request.Payload = read
	return e.serveRead(ctx, request, body)
}

func (e *Endpoint) serveAccept(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	subject, ballot, proposal, err := cutBallot(request.Payload)
	if err == nil {
		err = row.ValidateEncoded(proposal) // the store sees only opaque bytes
	}
	if err != nil {
		return Reply{}, err
	}
	round, accepted, err := e.replica.Accept(ctx, &subject, ballot, proposal)
	round.Proposal = nil
	return Reply{Body: appendVote(body, accepted, round)}, err
}
