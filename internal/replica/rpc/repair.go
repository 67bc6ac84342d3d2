package rpc

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

func (e *Endpoint) handleRepairs() {
	e.Handle(VerbApply, e.Fenced(e.serveApply))
	e.Handle(VerbHash, e.Fenced(e.serveHash))
	e.Handle(VerbRaiseFloor, e.IfServing(e.serveRaiseFloor))
	e.Handle(VerbSurvey, e.Fenced(e.serveSurvey))
	e.Handle(VerbHashSince, e.Fenced(e.serveHashSince))
	e.Handle(VerbFetchSince, e.Fenced(e.serveFetchSince))
}

// SyncAll is for background work, which is more patient with the disk than a client's request.
func (e *Endpoint) SyncAll(ctx context.Context) error {
	return e.replica.Store().Sync(ctx, e.replica.Store().Tail())
}

// serveApply applies a run of mutations, from hints or a repair, and syncs them.
func (e *Endpoint) serveApply(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	var m row.Mutation
	for r := codec.NewReader(request.Payload); r.Len() > 0; {
		m = row.ReadMutation(m[:0], r)
		if r.Err() != nil {
			return Reply{}, r.Err()
		}
		if err := e.applyCopy(ctx, m); err != nil && !errors.Is(err, storage.ErrNoTable) {
			return Reply{}, err
		}
	}
	return Reply{Body: body}, e.SyncAll(ctx)
}

func (e *Endpoint) applyCopy(ctx context.Context, m row.Mutation) error {
	for i := range m {
		if !mayBePending(e.cluster.State(), &m[i]) {
			continue
		}
		if err := e.replica.AdoptRounds(ctx, &m[i]); err != nil {
			return err
		}
	}
	_, err := e.replica.ApplyShared(ctx, m)
	return err
}

// mayBePending reports whether an update is of Paxos state whose open rounds may be pending
// commits. Those arise only where two are a quorum of all the replicas.
func mayBePending(state *metadata.State, u *row.Update) bool {
	const maxReplicas = 3
	table := state.Schema.Stored(replica.RoundsTable(u.Table))
	if table == nil || !state.Speaks(metadata.Level4) || !u.Key.Valid() {
		return false
	}
	placement := state.Placement(table.Keyspace)
	return placement != nil && len(placement.For(u.Key.Token()).Read) <= maxReplicas
}

// EncodeHashRequest returns the payload of VerbHash.
func EncodeHashRequest(request *replica.HashRequest) []byte {
	return appendHashRequest(make([]byte, 0, 64), request)
}

func appendHashRequest(dst []byte, request *replica.HashRequest) []byte {
	dst = append(dst, request.Table[:]...)
	for _, field := range []int64{request.Span.First, request.Span.Last, request.From, request.Now, request.PurgeBefore} {
		dst = binary.AppendVarint(dst, field)
	}
	return dst
}

func readHashRequest(r *codec.Reader) (request replica.HashRequest, valid bool) {
	request = replica.HashRequest{Table: r.ID(), Span: readSpan(r), From: r.Varint(), Now: r.Varint(), PurgeBefore: r.Varint()}
	return request, r.Err() == nil && request.Span.First <= request.From && request.From <= request.Span.Last
}

func appendSpan(dst []byte, s replica.Span) []byte {
	return binary.AppendVarint(binary.AppendVarint(dst, s.First), s.Last)
}

func readSpan(r *codec.Reader) replica.Span { return replica.Span{First: r.Varint(), Last: r.Varint()} }

func appendHash(dst []byte, h replica.Hash) []byte {
	dst = binary.AppendVarint(dst, h.First)
	dst = binary.BigEndian.AppendUint64(dst, h.Sum)
	return binary.AppendUvarint(dst, h.Bytes)
}

func readHash(r *codec.Reader) replica.Hash {
	return replica.Hash{First: r.Varint(), Sum: r.Uint64(), Bytes: r.Uvarint()}
}

// DecodeHashes decodes the reply to VerbHash. More means that the replica stopped early.
func DecodeHashes(body []byte) (hashes []replica.Hash, more bool, err error) {
	r := codec.NewReader(body)
	more = r.Bool()
	for r.Len() > 0 && r.Err() == nil {
		hashes = append(hashes, readHash(r))
	}
	return hashes, more, r.Err()
}

func (e *Endpoint) serveHash(ctx context.Context, message transport.Request, body []byte) (Reply, error) {
	request, valid := readHashRequest(codec.NewReader(message.Payload))
	if !valid {
		return Reply{}, codec.ErrMalformed
	}
	inline.Leave(ctx)
	hashes, more, err := e.replica.Hashes(ctx, &request)
	if err != nil {
		return Reply{}, err
	}
	body = codec.AppendBool(body, more)
	for _, h := range hashes {
		body = appendHash(body, h)
	}
	// What counts as repaired must outlast a power cut, in any sync mode.
	return Reply{Body: body}, e.SyncAll(ctx)
}

// EncodeFloor returns the payload of VerbRaiseFloor.
func EncodeFloor(floor replica.Ballot) []byte { return binary.AppendVarint(nil, int64(floor)) }

// DecodeFloor decodes the request or the reply of VerbRaiseFloor.
func DecodeFloor(b []byte) replica.Ballot { return replica.Ballot(codec.NewReader(b).Varint()) }

func (e *Endpoint) serveRaiseFloor(ctx context.Context, request transport.Request, body []byte) (Reply, error) {
	highest, err := e.replica.RaiseFloor(ctx, DecodeFloor(request.Payload))
	return Reply{Body: append(body, EncodeFloor(highest)...)}, err
}
