package schema

import (
	"bytes"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

func TestTermBoundsNeverExcludeAMatch(t *testing.T) {
	long := bytes.Repeat([]byte("x"), 2*maxTermBytes)
	values := [][]byte{{}, {0}, {1}, long[:maxTermBytes-4], long[:maxTermBytes-3], long[:maxTermBytes-1], long, append(long, 0), {0xff}}
	term := func(v []byte) []byte { return new(Index).AppendTerm(nil, Blob, nil, v) }
	for i, bound := range values {
		for j, v := range values {
			at, cut := append(term(v), row.At), len(term(v)) == maxTermBytes && len(term(bound)) == maxTermBytes
			for _, c := range []struct{ lower, inclusive, want bool }{
				{true, true, j >= i}, {true, false, j > i}, {false, true, j <= i}, {false, false, j < i},
			} {
				got := bytes.Compare(TermBound(term(bound), c.lower, c.inclusive), at) < 0 == c.lower
				if got != c.want && (c.want || !cut) {
					t.Errorf("value %d against bound %d, %+v: got %v", j, i, c, got)
				}
			}
		}
	}
}

func TestFold(t *testing.T) {
	for _, c := range []struct{ option, value, in, want string }{
		{"case_sensitive", "true", "Émile", "Émile"},
		{"case_sensitive", "FALSE", "Émile", "émile"},
		{"normalize", "true", "e\u0301", "é"},
		{"ascii", "true", "Łódź Straße æı 東京", "Lodz Strasse aei 東京"},
	} {
		x := &Index{Options: map[string]string{c.option: c.value}}
		if got := x.Fold(Text, []byte(c.in)); string(got) != c.want || x.Folds() != (c.in != c.want) {
			t.Errorf("%s = %s folds %q to %q, want %q", c.option, c.value, c.in, got, c.want)
		}
		if got := x.Fold(Blob, []byte(c.in)); string(got) != c.in {
			t.Errorf("%s = %s changes a blob", c.option, c.value)
		}
	}
}
