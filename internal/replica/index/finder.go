package index

import (
	"bytes"
	"context"
	"slices"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// A finder's batches start at the size that the query's limit suggests, and double.
	minBatchBytes = 8 << 10
	maxBatchBytes = 2 << 20
	// candidateBytes is the memory of a candidate, beside its posting's clustering.
	candidateBytes = 96
	// maxInlinePostings is how many postings are read before leaving the connection's reader.
	maxInlinePostings = 64
)

// finder yields the candidates of a query in the table's order, a batch at a time.
//
// The postings of one term are in that order already. Those of a range of terms are not, so each
// batch takes a pass over the bucket's postings in the range, keeping the earliest that fit.
type finder struct {
	set   *Set
	index *index
	query *row.Query
	term  []byte // if the query asks for just one

	bucket, lastBucket int
	after, before      []byte // the places that are left lie between these; before is nil for no end
	budget             int
	scanned            int
	batch              []candidate
}

func (s *Set) newFinder(x *index, q *row.Query) finder {
	f := finder{set: s, index: x, query: q, lastBucket: buckets - 1}
	f.budget = min(max(min(q.Limit, maxBatchBytes)*2*candidateBytes, minBatchBytes), maxBatchBytes)
	start, end := q.Lookup.Terms.Start, q.Lookup.Terms.End
	if n := len(start) - 1; n > 0 && len(end) == len(start) && bytes.Equal(start[:n], end[:n]) && !q.Lookup.Terms.Empty() {
		f.term = start[:n]
	}
	keys := q.Range
	if q.Key != nil {
		keys = row.KeyRange{Start: q.Key, End: q.Key.Next()}
	}
	if f.bucket = bucketOf(keys.Start); len(keys.Start) > 0 {
		resume := q.Resume
		if x.column.OfPartition() || row.IsHead(resume) {
			resume = []byte{row.Before}
		}
		f.after = appendPlace(nil, keys.Start, resume)
	}
	if len(keys.End) > 0 {
		f.lastBucket, f.before = bucketOf(keys.End), appendPlace(nil, keys.End, []byte{row.Before})
	}
	return f
}

// peek returns some of the next candidates, and none only at the end.
func (f *finder) peek(ctx context.Context) ([]candidate, error) {
	for len(f.batch) == 0 && f.bucket <= f.lastBucket {
		if err := f.fill(ctx); err != nil {
			return nil, err
		}
	}
	return f.batch, nil
}

// take consumes the first n of the candidates that peek returned.
func (f *finder) take(n int) (taken []candidate) {
	taken, f.batch = f.batch[:n], f.batch[n:]
	return taken
}

// skipPartition drops what is left of the candidates of a partition.
func (f *finder) skipPartition(key row.Key) {
	for len(f.batch) > 0 && bytes.Equal(f.batch[0].key, key) {
		f.take(1)
	}
	if len(f.batch) == 0 {
		if end := appendPlace(nil, key, []byte{row.After}); bytes.Compare(end, f.after) > 0 {
			f.after = end
		}
	}
}

func (f *finder) fill(ctx context.Context) error {
	slice := f.query.Lookup.Terms
	if f.term != nil && f.after != nil {
		slice.Start = slices.Concat(f.term, boundAfter(f.after))
	}
	if f.term != nil && f.before != nil {
		slice.End = slices.Concat(f.term, f.before)
	}
	size, before, full := 0, f.before, false
	err := f.set.scan(ctx, f.index, f.bucket, slice, func(p posting) bool {
		if f.scanned++; f.scanned == maxInlinePostings {
			inline.Leave(ctx)
		}
		if bytes.Compare(p.place(), f.after) <= 0 || before != nil && bytes.Compare(p.place(), before) >= 0 {
			return true
		}
		p.clustering = bytes.Clone(p.clustering)
		f.batch = append(f.batch, candidate{posting: p})
		if size += candidateBytes + len(p.clustering); f.term != nil {
			full = size >= f.budget
			return !full
		}
		if size >= 2*f.budget {
			size, full = f.trim(), true
			before = f.batch[len(f.batch)-1].place()
		}
		return true
	})
	if f.sort(); full {
		f.after, f.budget = f.batch[len(f.batch)-1].place(), min(2*f.budget, maxBatchBytes)
	} else {
		f.bucket++
	}
	f.resolve()
	return err
}

// boundAfter returns a bound that passes over a place, which may be a bound itself.
func boundAfter(place []byte) []byte {
	if row.IsBound(place) {
		return place
	}
	return row.AppendBound(nil, place, row.After)
}

func (f *finder) sort() {
	slices.SortFunc(f.batch, func(a, b candidate) int { return bytes.Compare(a.place(), b.place()) })
}

// trim keeps the earliest candidates that fill the budget, and returns their size.
func (f *finder) trim() (size int) {
	f.sort()
	n := 0
	for ; size < f.budget; n++ {
		size += candidateBytes + len(f.batch[n].clustering)
	}
	f.batch = slices.Delete(f.batch, n, len(f.batch))
	return size
}

// resolve decodes the batch's places, and drops rows outside the query's slices.
func (f *finder) resolve() {
	for i := range f.batch {
		c := &f.batch[i]
		c.key, c.row = parsePlace(c.place())
	}
	if selected := f.query.Slices; selected != nil && !f.index.column.OfPartition() {
		f.batch = slices.DeleteFunc(f.batch, func(c candidate) bool {
			return !slices.ContainsFunc(selected, func(s row.Slice) bool { return holds(s, c.row) })
		})
	}
}
