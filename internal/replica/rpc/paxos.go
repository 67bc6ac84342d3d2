package rpc

import (
	"context"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

func (e *Endpoint) handlePaxos() {
	e.Handle(VerbPrepare, e.Fenced(e.servePrepare))
	e.Handle(VerbAccept, e.Fenced(e.serveAccept))
}

// A Vote is an acceptor's answer in any phase of Paxos. Its round's proposal comes only with a promise.
type Vote struct {
	replica.Vote
	// Contended means that proposers were queueing for the subject's turn.
	Contended bool
	// NeedsClassic means that no chained round will do: a witness has other data than the head, or
	// keeps the turn and has a slow disk.
	NeedsClassic bool
	// Read is the reply to the read that came with the request, if that was granted.
	Read []byte
}

// AppendBallot appends what every phase begins with. For VerbPrepare a read request may follow, and for VerbAccept a value.
func AppendBallot(dst []byte, s *replica.Subject, ballot replica.Ballot) []byte {
	return binary.AppendVarint(replica.AppendSubject(dst, s), int64(ballot))
}

func readBallot(r *codec.Reader) (replica.Subject, replica.Ballot) {
	s := replica.ReadSubject(r)
	return s, replica.Ballot(r.Varint())
}

func appendVote(dst []byte, v *replica.Vote) []byte {
	dst = codec.AppendBool(dst, v.Granted)
	dst = binary.AppendVarint(dst, int64(v.Promised))
	dst = binary.AppendVarint(dst, int64(v.Proposed))
	return codec.AppendBytes(dst, v.Proposal)
}

// DecodeVote decodes the reply to one of the verbs of Paxos. The result aliases body.
func DecodeVote(verb transport.Verb, body []byte) (v Vote, err error) {
	r := codec.NewReader(body)
	v.Granted = r.Bool()
	v.Promised = replica.Ballot(r.Varint())
	v.Proposed = replica.Ballot(r.Varint())
	v.Proposal = r.Bytes()
	switch verb {
	case VerbPromise:
		v.Contended = r.Bool()
		v.Applied = r.Bool()
		v.Ballot = replica.Ballot(r.Varint())
	case VerbChoose:
		v.Applied = r.Bool()
	case VerbWitness:
		v.Contended = r.Bool()
		v.NeedsClassic = r.Bool()
	}
	v.Read = r.Rest()
	return v, r.Err()
}

func (e *Endpoint) servePrepare(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	subject, ballot := readBallot(r)
	if r.Err() != nil {
		return Reply{}, r.Err()
	}
	vote, err := e.replica.Prepare(ctx, &subject, ballot)
	if err != nil {
		return Reply{}, err
	}
	if !vote.Granted {
		vote.Proposal = nil
	}
	return e.readAfterPromise(ctx, &vote, r.Rest(), appendVote(body, &vote))
}

// readAfterPromise answers the read, if any, that came with a request for a promise. The page has
// every commit that the vote tells of, because it is read later.
func (e *Endpoint) readAfterPromise(ctx context.Context, vote *replica.Vote, read, body []byte) (Reply, error) {
	if !vote.Granted || len(read) == 0 {
		return Reply{Body: body, After: vote.After}, nil
	}
	reply, err := e.serveRead(ctx, transport.Request{Payload: read}, body)
	reply.After = max(reply.After, vote.After)
	return reply, err
}

func (e *Endpoint) serveAccept(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	r := codec.NewReader(request.Payload)
	subject, ballot := readBallot(r)
	value, err := readValue(r)
	if err != nil {
		return Reply{}, err
	}
	vote, err := e.replica.Accept(ctx, &subject, replica.Proposal{Ballot: ballot, Value: value})
	vote.Proposal = nil
	return Reply{Body: appendVote(body, &vote), After: vote.After}, err
}

// readValue reads the value that ends a message. The store sees only its opaque bytes, so it is validated here.
func readValue(r *codec.Reader) ([]byte, error) {
	value := r.Rest()
	if r.Err() != nil {
		return nil, r.Err()
	}
	return value, row.ValidateEncoded(value)
}
