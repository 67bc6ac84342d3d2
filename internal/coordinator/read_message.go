package coordinator

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// maxUndigestedBytes is the size up to which a page is sent in place of its digest. It
	// costs next to nothing, and saves a round trip if the replicas differ.
	maxUndigestedBytes = 256
	// usualPageBytes is the room that a page starts with.
	usualPageBytes = 512
	// maxOpenRounds is how many open rounds a replica reports with one page.
	maxOpenRounds = 256
)

// The flags in the first byte of a read request.
const (
	readDigest byte = 1 << iota
	readRounds
	readSplit // from feature level 2 on
)

// A readRequest asks a replica for one page.
type readRequest struct {
	replica.PageRequest
	digest bool // a hash of the page will do
	rounds bool // report open Paxos rounds, and answer only once what was read is durable
	// buffer, if set, is reused for the page of a sole replica. It is not sent.
	buffer *[]byte
}

func (r *readRequest) encode(dst []byte) []byte {
	var flags byte
	if r.digest {
		flags |= readDigest
	}
	if r.rounds {
		flags |= readRounds
	}
	if r.RowBytes > 0 {
		flags |= readSplit
	}
	const usualSize = 96
	dst = row.AppendQuery(binary.AppendVarint(append(slices.Grow(dst, usualSize), flags), r.PurgeBefore), &r.Query)
	if r.RowBytes > 0 {
		dst = binary.AppendUvarint(dst, uint64(r.RowBytes))
		dst = codec.AppendBytes(codec.AppendBytes(dst, r.Query.From.Clustering), r.Query.From.Path)
	}
	return dst
}

// newReadRequest asks for the page at which a query begins, in terms that every member understands.
func (c *Coordinator) newReadRequest(state *metadata.State, q *row.Query, purgeBefore int64) readRequest {
	r := readRequest{PageRequest: replica.PageRequest{Query: *q, PurgeBefore: purgeBefore}}
	if state.Speaks(metadata.Level2) {
		r.RowBytes = c.cfg.PageRowBytes
	} else {
		r.Query.From = row.Entry{}
	}
	return r
}

func (r *readRequest) decode(payload []byte) error {
	in := codec.NewReader(payload)
	flags := in.Byte()
	r.digest, r.rounds, r.PurgeBefore = flags&readDigest != 0, flags&readRounds != 0, in.Varint()
	row.ReadQuery(&r.Query, in)
	if flags&readSplit != 0 {
		r.RowBytes = int(in.Uvarint())
		r.Query.From = row.Entry{Clustering: in.Bytes(), Path: in.Bytes()}
	}
	return in.Err()
}

// A readReply is one replica's answer to a readRequest.
type readReply struct {
	from   ring.NodeID
	page   []byte // nil if only the digest was sent
	digest uint64
	open   []replica.Subject
}

func (c *Coordinator) serveRead(ctx context.Context, message transport.Request, reply []byte) ([]byte, error) {
	var request readRequest
	if err := request.decode(message.Payload); err != nil {
		return nil, err
	}
	if err := request.Query.Validate(); err != nil {
		return nil, err
	}
	const header = 8 + 4 // the digest and the page's length
	start := len(reply) + header
	reply, end, err := c.replica.AppendPage(ctx, append(slices.Grow(reply, usualPageBytes), make([]byte, header)...), &request.PageRequest)
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint64(reply[start-header:], xxhash.Sum64(reply[start:]))
	if request.digest && len(reply)-start > maxUndigestedBytes {
		reply = reply[:start]
	}
	binary.BigEndian.PutUint32(reply[start-4:], uint32(len(reply)-start))

	open, err := c.roundsBehind(ctx, &request, end)
	for _, s := range open {
		reply = codec.AppendBytes(codec.AppendBytes(reply, s.Key), s.Item)
	}
	return reply, err
}

// roundsBehind does what the rounds flag asks, for a page that was read up to end.
func (c *Coordinator) roundsBehind(ctx context.Context, request *readRequest, end replica.Position) ([]replica.Subject, error) {
	if !request.rounds {
		return nil, nil
	}
	open, err := c.replica.OpenRounds(ctx, &request.Query, end, maxOpenRounds)
	if err != nil {
		return nil, err
	}
	return open, c.await(ctx, awaitMode, c.replica.Store().Tail())
}

func decodeReadReply(from ring.NodeID, table row.TableID, body []byte) (readReply, error) {
	in := codec.NewReader(body)
	reply := readReply{from: from, digest: in.Uint64()}
	if size := in.Uint32(); size > 0 {
		reply.page = in.Fixed(int(size))
	}
	for in.Len() > 0 && in.Err() == nil {
		reply.open = append(reply.open, replica.Subject{Table: table, Key: in.Bytes(), Item: in.Bytes()})
	}
	return reply, in.Err()
}

// agreedPage returns the page that all the replies have, if they agree and one has sent it.
func agreedPage(replies []readReply) (page []byte, ok bool) {
	for _, reply := range replies {
		if reply.digest != replies[0].digest {
			return nil, false
		}
		if reply.page != nil {
			page = reply.page
		}
	}
	return page, page != nil
}

// openRounds returns each subject that any reply has an open round for.
func openRounds(replies []readReply) (open []replica.Subject) {
	for _, reply := range replies {
		for _, s := range reply.open {
			if !slices.ContainsFunc(open, func(o replica.Subject) bool { return o.Hash() == s.Hash() }) {
				open = append(open, s)
			}
		}
	}
	return open
}
