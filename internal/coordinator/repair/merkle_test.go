package repair

import (
	"slices"
	"testing"

	"github.com/anillodb/anillo/internal/replica"
)

func TestDifferences(t *testing.T) {
	type (
		hashes = []replica.Hash
		spans  = []replica.Span
	)
	span := replica.Span{First: 0, Last: 1279} // each child has ten tokens
	small := func(first int64, sum uint64) replica.Hash {
		return replica.Hash{First: first, Sum: sum, Bytes: maxLeafBytes}
	}
	large := func(first int64, sum uint64) replica.Hash {
		return replica.Hash{First: first, Sum: sum, Bytes: maxLeafBytes + 1}
	}
	for name, test := range map[string]struct {
		a, b             hashes
		subtrees, leaves spans
	}{
		"equal children are passed over": {a: hashes{small(0, 1), large(10, 2)}, b: hashes{small(0, 1), large(10, 2)}},
		"a small child is read":          {a: hashes{small(10, 1)}, b: hashes{small(10, 2)}, leaves: spans{{First: 10, Last: 19}}},
		"a large child is hashed":        {a: hashes{large(10, 1)}, b: hashes{small(10, 2)}, subtrees: spans{{First: 10, Last: 19}}},
		"a child that one lacks is read": {a: hashes{large(10, 1)}, leaves: spans{{First: 10, Last: 19}}},
		"leaves join across empty children": {
			a: hashes{small(0, 1)}, b: hashes{small(50, 1)},
			leaves: spans{{First: 0, Last: 59}},
		},
		"leaves do not join across an equal child": {
			a: hashes{small(0, 1), small(20, 3)}, b: hashes{small(20, 3), small(50, 1)},
			leaves: spans{{First: 0, Last: 9}, {First: 50, Last: 59}},
		},
	} {
		subtrees, leaves := differences(span, []hashes{test.a, test.b})
		if !slices.Equal(subtrees, test.subtrees) || !slices.Equal(leaves, test.leaves) {
			t.Errorf("%s: got subtrees %v and leaves %v, want %v and %v", name, subtrees, leaves, test.subtrees, test.leaves)
		}
	}
}
