package replica

import (
	"context"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// Fanout is the number of children of a node of the Merkle tree.
	Fanout = 128
	// maxHashBytes is how much data one request hashes before it stops at a leaf's end.
	maxHashBytes = 16 << 20
)

// A Span is the tokens from First to Last, both included.
type Span struct{ First, Last int64 }

// Keys returns the keys that have the span's tokens.
func (s Span) Keys() row.KeyRange {
	keys := row.KeyRange{Start: row.TokenKey(s.First)}
	if s.Last < math.MaxInt64 {
		keys.End = row.TokenKey(s.Last + 1)
	}
	return keys
}

// Children cuts the span into at most Fanout equal parts.
func (s Span) Children() []Span {
	children := make([]Span, 0, Fanout)
	width := uint64(s.Last-s.First)/Fanout + 1
	for first := s.First; ; first += int64(width) {
		if uint64(s.Last-first) < width {
			return append(children, Span{first, s.Last})
		}
		children = append(children, Span{first, first + int64(width) - 1})
	}
}

// A Hash sums up the data of a span. That of an empty span is zero.
type Hash struct {
	Sum   uint64
	Bytes uint64
}

// A HashRequest asks for one level of a table's Merkle tree. Nothing of the tree is kept:
// whoever finds that a child differs asks for that child's children.
type HashRequest struct {
	Table            row.TableID
	Span             Span
	Skip             int // how many of the span's children have been answered for
	Now, PurgeBefore int64
}

// Hashes returns the hashes of the span's next children: at least one, and all if they are small.
func (r *Replica) Hashes(ctx context.Context, request *HashRequest) ([]Hash, error) {
	inline.Leave(ctx)
	children := request.Span.Children()
	children = children[min(request.Skip, len(children)-1):]
	q := &row.Query{Table: request.Table, Range: Span{children[0].First, request.Span.Last}.Keys(), Now: request.Now}
	it, err := r.canonical(ctx, q, request.PurgeBefore)
	if err != nil {
		return nil, err
	}
	defer it.Close()

	var (
		hashes  = make([]Hash, 0, len(children))
		digest  = xxhash.New()
		encoded []byte
		total   uint64
	)
	key := it.NextPartition()
	for _, child := range children {
		var h Hash
		for digest.Reset(); key != nil && key.Token() <= child.Last; key = it.NextPartition() {
			encoded = row.AppendEntry(encoded[:0], &row.Entry{Path: key})
			for e := it.Next(); e != nil && ctx.Err() == nil; e = it.Next() {
				encoded = row.AppendEntry(encoded, e)
				_, _ = digest.Write(encoded) // a digest takes anything
				h.Bytes, encoded = h.Bytes+uint64(len(encoded)), encoded[:0]
			}
			h.Sum = digest.Sum64()
		}
		hashes = append(hashes, h)
		if total += h.Bytes; total > maxHashBytes {
			break
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return hashes, it.Err()
}
