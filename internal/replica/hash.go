package replica

import (
	"cmp"
	"context"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// fanout is the number of children of a node of the Merkle tree.
	fanout = 128
	// maxHashBytes is how much data one request hashes before it stops at a leaf's end.
	maxHashBytes = 16 << 20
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
	From             int64 // the first token of the first child wanted
	Now, PurgeBefore int64
}

// Hashes returns, in order, the hashes of the children that are not empty. It reports whether
// it has stopped early, to keep the request short.
func (r *Replica) Hashes(ctx context.Context, request *HashRequest) (hashes []Hash, more bool, err error) {
	q := row.Query{Table: request.Table, Range: Span{request.From, request.Span.Last}.Keys(), Now: request.Now}
	it, err := r.canonical(ctx, &PageRequest{Query: q, PurgeBefore: request.PurgeBefore})
	if err != nil {
		return nil, false, err
	}
	defer it.Close()
	var (
		digest  xxhash.Digest
		encoded []byte
		total   uint64
	)
	key := it.NextPartition()
	for key != nil && total < maxHashBytes && ctx.Err() == nil {
		child := request.Span.Child(key.Token())
		h := Hash{First: child.First}
		digest.Reset()
		for ; key != nil && key.Token() <= child.Last; key = it.NextPartition() {
			encoded = row.AppendEntry(encoded[:0], &row.Entry{Path: key})
			for e := it.Next(); e != nil; e = it.Next() {
				encoded = row.AppendEntry(encoded, e)
				_, _ = digest.Write(encoded) // a digest takes anything
				h.Bytes += uint64(len(encoded))
				encoded = encoded[:0]
			}
		}
		h.Sum = digest.Sum64()
		hashes = append(hashes, h)
		total += h.Bytes
	}
	return hashes, key != nil, cmp.Or(it.Err(), ctx.Err())
}
