package row_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

func TestKeyRangesAreSets(t *testing.T) {
	const tokens = 12
	rng := rand.New(rand.NewPCG(1, 2))
	bound := func() row.Key {
		if token := rng.Int64N(tokens); token > 0 {
			return row.TokenKey(token)
		}
		return nil
	}
	some := func() (ranges []row.KeyRange) {
		for range rng.IntN(5) {
			ranges = append(ranges, row.KeyRange{Start: bound(), End: bound()})
		}
		return ranges
	}
	for range 2000 {
		a, b := some(), some()
		union, both := row.Union(a...), row.Union(a...).Intersect(row.Union(b...))
		for token := range int64(tokens) {
			holding := func(ranges []row.KeyRange) int {
				return len(slices.DeleteFunc(slices.Clone(ranges), func(r row.KeyRange) bool { return !r.Contains(row.TokenKey(token)) }))
			}
			if key, in := row.TokenKey(token), holding(a) > 0; union.Contains(key) != in || union.Complement().Contains(key) == in {
				t.Fatalf("token %d: %x has the complement %x", token, union, union.Complement())
			}
			if holding(union) != min(holding(a), 1) || holding(both) != min(holding(a), holding(b), 1) {
				t.Fatalf("token %d: %x and %x give %x and %x", token, a, b, union, both)
			}
		}
	}
}
