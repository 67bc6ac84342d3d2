package rpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// maxUndigestedBytes is the size up to which a page is sent in place of its digest. It
	// costs next to nothing, and saves a round trip if the replicas differ.
	maxUndigestedBytes = 256
	// UsualPageBytes is the room that a page starts with.
	UsualPageBytes = 512
	// maxOpenRounds is how many open rounds a replica reports with one page.
	maxOpenRounds = 256
	// memoryPatience is how long a peer's request waits for memory.
	memoryPatience = 1500 * time.Millisecond
)

// The flags in the first byte of a read request.
const (
	readDigest byte = 1 << iota
	readRounds
	readSplit   // from feature level 2 on
	readCommits // from feature level 4 on
)

func (e *Endpoint) handleReads() {
	e.Handle(VerbRead, e.Fenced(e.serveRead))
	e.Handle(VerbFetch, e.Fenced(e.serveFetch))
}

// serveFetch answers only with what is synced, so that a round is not copied as settled by a commit that a power cut can undo.
func (e *Endpoint) serveFetch(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	reply, err := e.readWithin(ctx, BulkTimeout/2, request.Payload, body)
	if err != nil {
		return Reply{}, err
	}
	return reply, e.SyncAll(ctx)
}

// A ReadRequest asks a replica for one page.
type ReadRequest struct {
	replica.PageRequest
	Digest bool // a hash of the page will do
	Rounds bool // report open Paxos rounds, and answer only once what was read is durable
	// Commits waits for the replica's pending commits, and reports a round with no key if one is in doubt.
	Commits bool
}

// NewReadRequest asks for the page at which a query begins, in terms that every member understands.
func NewReadRequest(state *metadata.State, q *row.Query, purgeBefore int64, rowBytes int) ReadRequest {
	r := ReadRequest{PageRequest: replica.PageRequest{Query: *q, PurgeBefore: purgeBefore}}
	if state.Speaks(metadata.Level2) {
		r.RowBytes = rowBytes
	} else {
		r.Query.From = row.Entry{}
	}
	return r
}

// Append appends the payload of VerbRead.
func (r *ReadRequest) Append(dst []byte) []byte {
	var flags byte
	if r.Digest {
		flags |= readDigest
	}
	if r.Rounds {
		flags |= readRounds
	}
	if r.Commits {
		flags |= readCommits
	}
	if r.RowBytes > 0 {
		flags |= readSplit
	}
	const usualSize = 96
	dst = append(slices.Grow(dst, usualSize), flags)
	dst = binary.AppendVarint(dst, r.PurgeBefore)
	dst = row.AppendQuery(dst, &r.Query)
	if r.RowBytes > 0 {
		dst = binary.AppendUvarint(dst, uint64(r.RowBytes))
		dst = codec.AppendBytes(dst, r.Query.From.Clustering)
		dst = codec.AppendBytes(dst, r.Query.From.Path)
	}
	return dst
}

// AppendUndigested appends an encoded read request, changed to ask for the page itself.
func AppendUndigested(dst, request []byte) []byte {
	return append(append(dst, request[0]&^readDigest), request[1:]...)
}

func (r *ReadRequest) decode(payload []byte) error {
	in := codec.NewReader(payload)
	flags := in.Byte()
	r.Digest = flags&readDigest != 0
	r.Rounds = flags&readRounds != 0
	r.Commits = flags&readCommits != 0
	r.PurgeBefore = in.Varint()
	row.ReadQuery(&r.Query, in)
	if flags&readSplit != 0 {
		r.RowBytes = int(in.Uvarint())
		r.Query.From = row.Entry{Clustering: in.Bytes(), Path: in.Bytes()}
	}
	return in.Err()
}

// A ReadReply is one replica's answer to a ReadRequest.
type ReadReply struct {
	From   ring.NodeID
	Page   []byte // nil if only the digest was sent
	Digest uint64
	Open   []replica.Subject
}

// A peerRead is a request that is being answered, and its memory.
type peerRead struct {
	ReadRequest
	memory budget.Reservation
}

var peerReads = sync.Pool{New: func() any { return new(peerRead) }}

func (r *peerRead) release() {
	r.ReadRequest = ReadRequest{}
	r.memory.End()
	peerReads.Put(r)
}

func (e *Endpoint) serveRead(ctx context.Context, message transport.Request, body []byte) (Reply, error) {
	return e.readWithin(ctx, memoryPatience, message.Payload, body)
}

// readWithin answers an encoded read request, which may wait for memory for as long as patience.
func (e *Endpoint) readWithin(ctx context.Context, patience time.Duration, payload, body []byte) (reply Reply, err error) {
	request := peerReads.Get().(*peerRead)
	defer request.release()
	if err := request.decode(payload); err != nil {
		return Reply{}, err
	}
	request.memory.Begin(e.memory, patience)
	request.Query.Memory = &request.memory
	err = request.memory.Retry(ctx, func() error {
		reply, err = e.answerRead(ctx, &request.ReadRequest, body)
		return err
	})
	return reply, err
}

// Read is VerbRead on this node's own replica, for a request that is in hand. It appends the reply's body.
func (e *Endpoint) Read(ctx context.Context, epoch uint64, request *ReadRequest, body []byte) (_ []byte, err error) {
	defer func() { panics.Log(e.logger, err) }() // the other replicas may hide it from the door
	defer panics.Catch(&err)
	if err := e.checkServing(e.self); err != nil {
		return nil, err
	}
	reply, err := e.answerRead(ctx, request, body)
	if err != nil {
		return nil, err
	}
	if !e.cluster.State().Admits(epoch) {
		return nil, ErrStale
	}
	return reply.Body, e.replica.Store().Await(ctx, reply.After)
}

func (e *Endpoint) answerRead(ctx context.Context, request *ReadRequest, body []byte) (Reply, error) {
	if err := request.Query.Validate(); err != nil {
		return Reply{}, err
	}
	const header = 8 + 4 // the digest and the page's length
	start := len(body) + header
	body = append(slices.Grow(body, UsualPageBytes), make([]byte, header)...)
	body, page, err := e.AppendPage(ctx, body, request)
	if err != nil {
		return Reply{}, err
	}
	binary.BigEndian.PutUint64(body[start-header:], xxhash.Sum64(body[start:]))
	if request.Digest && len(body)-start > maxUndigestedBytes {
		body = body[:start]
		if cap(body) > maxCopiedReply {
			body = bytes.Clone(body)
		}
	}
	binary.BigEndian.PutUint32(body[start-4:], uint32(len(body)-start))
	for _, s := range page.Open {
		body = codec.AppendBytes(body, s.Key)
		body = codec.AppendBytes(body, s.Item)
	}
	return Reply{Body: body, After: page.After}, nil
}

// A PageState is what a reader must know of a page besides its rows.
type PageState struct {
	// Open has the rounds that must be finished before the page is read again.
	Open []replica.Subject
	// After is how far the log must be synced before the page is shown.
	After storage.Position
}

// AppendPage appends this node's encoded page.
func (e *Endpoint) AppendPage(ctx context.Context, dst []byte, request *ReadRequest) (_ []byte, state PageState, err error) {
	if request.Commits {
		readAgain, err := e.replica.AwaitCommits(ctx, &request.Query)
		if err != nil {
			return dst, state, err
		}
		if readAgain {
			state.Open = []replica.Subject{{}}
		}
	}
	dst, end, err := e.replica.AppendPage(ctx, dst, &request.PageRequest)
	if err != nil || !request.Rounds {
		return dst, state, err
	}
	open, err := e.replica.OpenRounds(ctx, &request.Query, end, maxOpenRounds)
	state.Open = append(state.Open, open...)
	state.After = e.SyncTo(AwaitMode, e.replica.Store().Tail())
	return dst, state, err
}

// DecodeReadReply decodes the reply to a read of a table. The result aliases body.
func DecodeReadReply(from ring.NodeID, table row.TableID, body []byte) (ReadReply, error) {
	in := codec.NewReader(body)
	reply := ReadReply{From: from, Digest: in.Uint64()}
	if size := in.Uint32(); size > 0 {
		reply.Page = in.Fixed(int(size))
	}
	for in.Len() > 0 && in.Err() == nil {
		reply.Open = append(reply.Open, replica.Subject{Table: table, Key: in.Bytes(), Item: in.Bytes()})
	}
	return reply, in.Err()
}
