package patch

import (
	"math"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// MaxRanges bounds the ranges that a [Recorder] gives.
const MaxRanges = 8192

// A Recorder is an iterator that remembers the tokens of its partitions. Of too many, it joins the nearest.
type Recorder struct {
	row.Iterator
	spans []replica.Span
	gap   uint64 // spans that lie no further apart are joined
}

// NextPartition implements row.Iterator.
func (r *Recorder) NextPartition() row.Key {
	key := r.Iterator.NextPartition()
	if key == nil {
		return nil
	}
	r.add(replica.Span{First: key.Token(), Last: key.Token()})
	for len(r.spans) > MaxRanges {
		r.gap = min(r.gap, math.MaxUint64/2)*2 + 1
		fine := r.spans
		r.spans = r.spans[:0]
		for _, span := range fine {
			r.add(span)
		}
	}
	return key
}

func (r *Recorder) add(span replica.Span) {
	last := len(r.spans) - 1
	if last >= 0 && uint64(span.First-r.spans[last].Last) <= r.gap {
		r.spans[last].Last = span.Last
	} else {
		r.spans = append(r.spans, span)
	}
}

// Keys returns ranges that hold every partition so far.
func (r *Recorder) Keys() (keys row.KeyRanges) {
	for _, span := range r.spans {
		keys = append(keys, span.Keys())
	}
	return keys
}
