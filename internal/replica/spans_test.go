package replica

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

func TestSpansAreSetsOfTokens(t *testing.T) {
	tokens := []int64{math.MinInt64, math.MinInt64 + 1, -2, -1, 0, 1, 2, 3, math.MaxInt64 - 1, math.MaxInt64}
	rng := rand.New(rand.NewPCG(1, 0))
	draw := func() (s Spans) {
		for range rng.IntN(4) {
			a, b := tokens[rng.IntN(len(tokens))], tokens[rng.IntN(len(tokens))]
			s = s.Union(Spans{{min(a, b), max(a, b)}})
		}
		return s
	}
	has := func(s Spans, token int64) bool {
		return slices.ContainsFunc(s, func(span Span) bool { return span.First <= token && token <= span.Last })
	}
	for range 1000 {
		a, b := draw(), draw()
		for _, token := range tokens {
			inA, inB := has(a, token), has(b, token)
			got := []bool{has(a.Union(b), token), has(a.Intersect(b), token), has(a.Without(b), token), has(a.Complement(), token)}
			if want := []bool{inA || inB, inA && inB, inA && !inB, !inA}; !slices.Equal(got, want) {
				t.Fatalf("%v and %v at %d: got %v, want %v", a, b, token, got, want)
			}
		}
		// Only sets whose spans ascend and do not touch are decoded.
		list := AddExtent(AddExtent(nil, row.TableID{1}, a.Union(b)), row.TableID{2}, a.Without(b))
		if got, err := ReadExtents(codec.NewReader(AppendExtents(nil, list...))); err != nil || !reflect.DeepEqual(got, list) {
			t.Fatalf("got %v, %v; want %v", got, err, list)
		}
	}
}
