package coordinator

import (
	"context"
	"encoding/binary"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// A vote is an acceptor's answer to a prepare or an accept.
type vote struct {
	from             ring.NodeID
	granted, refused bool
	replica.Round           // as it was before; the proposal comes only with a promise
	read             []byte // the reply to the read that came with a prepare
}

// appendBallot appends what both phases begin with.
func appendBallot(dst []byte, s *replica.Subject, ballot replica.Ballot) []byte {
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

func decodeVote(a answer) (vote, error) {
	r := codec.NewReader(a.body)
	v := vote{from: a.from, granted: r.Bool()}
	v.Round = replica.Round{Promised: replica.Ballot(r.Varint()), Proposed: replica.Ballot(r.Varint()), Proposal: r.Bytes()}
	v.refused, v.read = !v.granted, r.Rest()
	return v, r.Err()
}

// servePrepare reads after it has promised, so the page has every commit that the round tells of.
func (c *Coordinator) servePrepare(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	subject, ballot, read, err := cutBallot(request.Payload)
	if err != nil {
		return nil, err
	}
	round, promised, err := c.replica.Prepare(ctx, &subject, ballot)
	if !promised {
		round.Proposal = nil
	}
	if reply = appendVote(reply, promised, round); err != nil || !promised || len(read) == 0 {
		return reply, err
	}
	request.Payload = read
	return c.serveRead(ctx, request, reply)
}

func (c *Coordinator) serveAccept(ctx context.Context, request transport.Request, reply []byte) ([]byte, error) {
	subject, ballot, proposal, err := cutBallot(request.Payload)
	if err == nil {
		err = row.ValidateEncoded(proposal) // the store sees only opaque bytes
	}
	if err != nil {
		return nil, err
	}
	round, accepted, err := c.replica.Accept(ctx, &subject, ballot, proposal)
	round.Proposal = nil
	return appendVote(reply, accepted, round), err
}
