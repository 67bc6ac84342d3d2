package replica

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

// Spans is a set of tokens: spans that ascend and do not touch. None of its methods changes it.
type Spans []Span

// Union returns the tokens of either set.
func (s Spans) Union(other Spans) Spans {
	if len(s) == 0 {
		return other
	}
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b Span) int { return cmp.Compare(a.First, b.First) })
	union := all[:1]
	for _, next := range all[1:] {
		last := &union[len(union)-1]
		if touches(*last, next) {
			last.Last = max(last.Last, next.Last)
		} else {
			union = append(union, next)
		}
	}
	return union
}

// Intersect returns the tokens of both sets.
func (s Spans) Intersect(other Spans) (both Spans) {
	for len(s) > 0 && len(other) > 0 {
		shared := Span{max(s[0].First, other[0].First), min(s[0].Last, other[0].Last)}
		if shared.First <= shared.Last {
			both = append(both, shared)
		}
		if s[0].Last < other[0].Last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

// Complement returns all other tokens.
func (s Spans) Complement() (rest Spans) {
	next := int64(math.MinInt64)
	for _, span := range s {
		if span.First > next {
			rest = append(rest, Span{next, span.First - 1})
		}
		if span.Last == math.MaxInt64 {
			return rest
		}
		next = span.Last + 1
	}
	return append(rest, Span{next, math.MaxInt64})
}

// Without returns the tokens that another set lacks.
func (s Spans) Without(other Spans) Spans {
	if len(s) == 0 || len(other) == 0 {
		return s
	}
	return s.Intersect(other.Complement())
}

// Keys returns the keys that have the set's tokens.
func (s Spans) Keys() []row.KeyRange {
	keys := make([]row.KeyRange, len(s))
	for i, span := range s {
		keys[i] = span.Keys()
	}
	return keys
}

// An Extent is the same tokens of several tables.
type Extent struct {
	Tables []row.TableID
	Spans  Spans
}

// AddExtent appends some tokens of a table to a list, where they join the last extent if they can.
func AddExtent(list []Extent, table row.TableID, tokens Spans) []Extent {
	last := len(list) - 1
	switch {
	case len(tokens) == 0:
	case last >= 0 && slices.Equal(list[last].Spans, tokens):
		list[last].Tables = append(list[last].Tables, table)
	default:
		list = append(list, Extent{Tables: []row.TableID{table}, Spans: tokens})
	}
	return list
}

// AppendExtents appends encoded extents.
func AppendExtents(dst []byte, list ...Extent) []byte {
	for _, extent := range list {
		dst = binary.AppendUvarint(dst, uint64(len(extent.Spans)))
		for _, span := range extent.Spans {
			dst = binary.AppendVarint(dst, span.First)
			dst = binary.AppendVarint(dst, span.Last)
		}
		dst = binary.AppendUvarint(dst, uint64(len(extent.Tables)))
		for _, table := range extent.Tables {
			dst = append(dst, table[:]...)
		}
	}
	return dst
}

// ReadExtents reads extents up to the reader's end.
func ReadExtents(in *codec.Reader) (list []Extent, err error) {
	for in.Len() > 0 && in.Err() == nil {
		s := make(Spans, in.Count())
		for i := range s {
			s[i] = Span{in.Varint(), in.Varint()}
			if s[i].First > s[i].Last || i > 0 && touches(s[i-1], s[i]) {
				return nil, codec.ErrMalformed
			}
		}
		tables := make([]row.TableID, in.Count())
		for i := range tables {
			tables[i] = in.ID()
		}
		list = append(list, Extent{Tables: tables, Spans: s})
	}
	return list, in.Err()
}
