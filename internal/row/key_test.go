package row

import (
	"bytes"
	"math"
	"testing"
)

func TestTokenIsCassandras(t *testing.T) {
	for raw, want := range map[string]int64{
		"123":                              -7468325962851647638,
		"\xfe\xfe\xfe\xfe\xfe\xfe\xfe\xfe": -8927430733708461935,
		"":                                 math.MinInt64,
	} {
		if got := AppendKey(nil, []byte(raw)).Token(); got != want {
			t.Errorf("token of %q = %d, want %d", raw, got, want)
		}
	}
}

func TestKeysSortByToken(t *testing.T) {
	tokens := []int64{math.MinInt64, -1, 0, 1, math.MaxInt64}
	for i := 1; i < len(tokens); i++ {
		if bytes.Compare(TokenKey(tokens[i-1]).Next(), TokenKey(tokens[i])) >= 0 {
			t.Errorf("token %d does not sort before %d", tokens[i-1], tokens[i])
		}
	}
}

func TestKeyRange(t *testing.T) {
	r := KeyRange{Start: TokenKey(0)}.Intersect(KeyRange{End: TokenKey(10)})
	for token, want := range map[int64]bool{-1: false, 0: true, 9: true, 10: false} {
		if r.Contains(TokenKey(token)) != want {
			t.Errorf("Contains(%d) = %v", token, !want)
		}
	}
	if r.Empty() || !r.Intersect(KeyRange{Start: TokenKey(10)}).Empty() {
		t.Error("Empty is wrong")
	}
}
