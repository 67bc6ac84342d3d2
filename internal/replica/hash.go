package replica

import (
	"bytes"
	"cmp"
	"context"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// fanout is the number of children of a node of the Merkle tree.
	fanout = 128
	// MaxHashBytes is how much data one request hashes before it stops.
	MaxHashBytes = 16 << 20
)

// A Span is the tokens from First to Last, both included.
type Span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Keys returns the keys that have the span's tokens.
func (s Span) Keys() row.KeyRange {
	keys := row.KeyRange{Start: row.TokenKey(s.First)}
	if s.Last < math.MaxInt64 {
		keys.End = row.TokenKey(s.Last + 1)
	}
	return keys
}

// SpanOfQuery returns the tokens that a query may read.
func SpanOfQuery(q *row.Query) Span {
	if q.Key != nil {
		return spanBetween(q.Key, q.Key)
	}
	span := spanBetween(q.Range.Start, q.Range.End)
	if span.First < span.Last && bytes.Equal(q.Range.End, row.TokenKey(span.Last)) {
		span.Last-- // the range ends before the token's first key
	}
	return span
}

func (s Span) childWidth() uint64 { return uint64(s.Last-s.First)/fanout + 1 }

// Child returns the one of the span's fanout equal parts that holds a token.
func (s Span) Child(token int64) Span {
	width := s.childWidth()
	first := token - int64(uint64(token-s.First)%width)
	return Span{first, first + int64(min(width-1, uint64(s.Last-first)))}
}

// A Hash sums up the data of a child that has any.
type Hash struct {
	First      int64 // the child's first token
	Sum, Bytes uint64
}

// A HashRequest asks for one level of a table's Merkle tree. Nothing of the tree is kept:
// whoever finds that a child differs asks for that child's children.
type HashRequest struct {
	Table            row.TableID
	Span             Span
	From             int64 // the first token wanted
	Now, PurgeBefore int64
	// Since leaves out the writes that have an older timestamp. Only [Replica.HashSince] reads it.
	Since int64
}

// Hashes returns, in order, the hashes of the children that are not empty. It reports whether
// it has stopped early, at a child's end, to keep the request short.
func (r *Replica) Hashes(ctx context.Context, request *HashRequest) (hashes []Hash, more bool, err error) {
	q := row.Query{Table: request.Table, Range: Span{request.From, request.Span.Last}.Keys(), Now: request.Now}
	it, err := r.sweep(ctx, &PageRequest{Query: q, PurgeBefore: request.PurgeBefore}, math.MinInt64, math.MaxInt64)
	if err != nil {
		return nil, false, err
	}
	defer it.Close()
	var (
		digest partitionDigest
		total  uint64
	)
	key := it.NextPartition()
	for key != nil && total < MaxHashBytes && ctx.Err() == nil {
		child := request.Span.Child(key.Token())
		h := Hash{First: child.First}
		digest.Reset()
		for ; key != nil && key.Token() <= child.Last; key = it.NextPartition() {
			h.Bytes += digest.addPartition(key, it)
		}
		h.Sum = digest.Sum64()
		hashes = append(hashes, h)
		total += h.Bytes
	}
	return hashes, key != nil, cmp.Or(it.Err(), ctx.Err())
}

// A partitionDigest hashes partitions in their one encoding.
type partitionDigest struct {
	xxhash.Digest
	encoded []byte
}

// addPartition hashes the partition that an iterator is at, and returns its size. One without entries adds nothing.
func (d *partitionDigest) addPartition(key row.Key, it row.Iterator) (size uint64) {
	d.encoded = row.AppendEntry(d.encoded[:0], &row.Entry{Path: key})
	for e := it.Next(); e != nil; e = it.Next() {
		d.encoded = row.AppendEntry(d.encoded, e)
		_, _ = d.Write(d.encoded) // a digest takes anything
		size += uint64(len(d.encoded))
		d.encoded = d.encoded[:0]
	}
	return size
}

// HashedPart is the hashes of the children of a span that are not empty, as far as a replica has come.
type HashedPart struct {
	Hashes []Hash
	// More means that the tokens from Next on have yet to be hashed.
	More bool
	Next int64
}

// HashSince is [Replica.Hashes] from feature level 5 on. It stops once it has read limit bytes, and returns
// how many it has. That may be inside a child, whose hash is the sum of those of its partitions, and so of its parts.
func (r *Replica) HashSince(ctx context.Context, request *HashRequest, limit int64) (part HashedPart, read int64, err error) {
	q := row.Query{Table: request.Table, Range: Span{request.From, request.Span.Last}.Keys(), Now: request.Now}
	it, err := r.sweep(ctx, &PageRequest{Query: q, PurgeBefore: request.PurgeBefore}, request.Since, limit)
	if err != nil {
		return part, 0, err
	}
	defer it.Close()
	var digest partitionDigest
	for key := it.NextPartition(); key != nil && ctx.Err() == nil; key = it.NextPartition() {
		h := Hash{First: request.Span.Child(key.Token()).First}
		digest.Reset()
		h.Bytes = digest.addPartition(key, it)
		h.Sum = digest.Sum64()
		part.Hashes = AddHash(part.Hashes, h)
	}
	if rest := it.source.Rest(); rest != nil {
		part.More = true
		part.Next = rest.Token()
	}
	return part, it.source.BytesRead(), cmp.Or(it.Err(), ctx.Err())
}

// AddHash appends the hash of a child, or adds it to that of an earlier part of the child.
func AddHash(hashes []Hash, h Hash) []Hash {
	last := len(hashes) - 1
	if last < 0 || hashes[last].First != h.First {
		return append(hashes, h)
	}
	hashes[last].Sum += h.Sum
	hashes[last].Bytes += h.Bytes
	return hashes
}
