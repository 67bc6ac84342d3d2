package item

import (
	"fmt"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// NewSet returns a set of type t, whose members must be some, and distinct.
func NewSet(t Type, members []Value) (Value, error) {
	set := Union(Value{Type: t, List: members}, Value{})
	switch {
	case len(members) == 0 && t == StringSet:
		return set, fault.Parameter("An string set  may not be empty")
	case len(members) == 0 && t == NumberSet:
		return set, fault.Parameter("An number set  may not be empty")
	case len(members) == 0:
		return set, fault.Parameter("Binary sets should not be empty")
	case len(set.List) < len(members):
		return set, duplicates(t, members)
	}
	return set, nil
}

// duplicates refuses a set that repeats a member.
func duplicates(t Type, members []Value) error {
	if t == NumberSet {
		return fault.WithOlder(fault.Parameter("Input collection contains duplicates."), "Input collection contains duplicates")
	}
	separator, suffix := ", ", ""
	if t == BinarySet {
		separator, suffix = ",", "of type BS"
	}
	const format = "Input collection [%s]%s contains duplicates."
	older := fault.Parameter(format, listed(members, "%s", ", "), suffix)
	return fault.WithOlder(fault.Parameter(format, listed(sortedToRepeat(members), "%q", separator), suffix), older.Error())
}

// sortedToRepeat returns the members with those before the first repeat in order, as AWS lists them.
func sortedToRepeat(members []Value) []Value {
	seen := map[string]bool{}
	for _, member := range members {
		if seen[member.Text] {
			break
		}
		seen[member.Text] = true
	}
	members = slices.Clone(members)
	slices.SortFunc(members[:len(seen)], Compare)
	return members
}

func listed(members []Value, format, separator string) string {
	texts := make([]string, len(members))
	for i, member := range members {
		texts[i] = fmt.Sprintf(format, member.spelling())
	}
	return strings.Join(texts, separator)
}

// Has reports whether a set holds the member.
func (v Value) Has(member Value) bool {
	_, found := slices.BinarySearchFunc(v.List, member, Compare)
	return found
}

// Union returns the members of either of two sets of one type.
func Union(a, b Value) Value {
	members := slices.Concat(a.List, b.List)
	slices.SortFunc(members, Compare)
	return Value{Type: a.Type, List: slices.CompactFunc(members, Value.Equal)}
}

// Difference returns the members of set a that b lacks, or no value if there are none.
func Difference(a, b Value) Value {
	a.List = slices.DeleteFunc(slices.Clone(a.List), b.Has)
	if len(a.List) == 0 {
		return Value{}
	}
	return a
}
