// Package item is DynamoDB's data model: typed values, the items made of them,
// their sizes and order, and their JSON, which is also how items are stored.
//
// Values are immutable and canonical. Numbers are normalised, and the members
// of sets and maps are sorted, so equal values have equal JSON.
package item

import (
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// AWS's limits on an item.
const (
	MaxSize     = 400 << 10
	MaxDepth    = 32
	maxNameSize = 65535
)

// Type is a value's type, spelt as the API spells it.
type Type string

// The types of value.
const (
	String    Type = "S"
	Number    Type = "N"
	Binary    Type = "B"
	Bool      Type = "BOOL"
	Null      Type = "NULL"
	StringSet Type = "SS"
	NumberSet Type = "NS"
	BinarySet Type = "BS"
	List      Type = "L"
	Map       Type = "M"
)

// Types lists every type.
var Types = []Type{String, Number, Binary, Bool, Null, StringSet, NumberSet, BinarySet, List, Map}

// Ordered reports whether values of the type have an order, and so can be keys.
func (t Type) Ordered() bool { return t == String || t == Number || t == Binary }

// IsSet reports whether t is one of the set types.
func (t Type) IsSet() bool { return t == StringSet || t == NumberSet || t == BinarySet }

// Member returns the type of a set's members.
func (t Type) Member() Type { return t[:1] }

// A Value is an attribute's value. The zero Value stands for a missing one.
type Value struct {
	Type Type
	Text string  // a string, a number, raw bytes, or "true" or "false"
	List []Value // the members of a list or set
	Map  Item
}

// Exists reports whether v is a value at all.
func (v Value) Exists() bool { return v.Type != "" }

// Equal reports whether two values have one type and the same content.
func (v Value) Equal(other Value) bool {
	return v.Type == other.Type && v.Text == other.Text &&
		slices.EqualFunc(v.List, other.List, Value.Equal) && v.Map.Equal(other.Map)
}

// Compare orders two values of one ordered type.
func Compare(a, b Value) int {
	if a.Type == Number {
		return split(a.Text).compare(split(b.Text))
	}
	return strings.Compare(a.Text, b.Text)
}

// Size returns the bytes that AWS counts for the value.
func (v Value) Size() (size int) {
	const containerOverhead = 3
	switch v.Type {
	case String, Binary:
		return len(v.Text)
	case Number:
		return split(v.Text).size()
	case Bool, Null:
		return 1
	case Map:
		return containerOverhead + len(v.Map) + v.Map.Size()
	case List:
		size = containerOverhead + len(v.List)
	}
	for _, member := range v.List {
		size += member.Size()
	}
	return size
}

// Depth returns how many levels of lists and maps the value spans, itself included.
func (v Value) Depth() int {
	inner := v.Map.Depth()
	if v.Type == List {
		for _, member := range v.List {
			inner = max(inner, member.Depth())
		}
	}
	return 1 + inner
}

// An Attribute is a named value.
type Attribute struct {
	Name  string
	Value Value
}

var errEmptyName = fault.Invalid("Empty attribute name")

// CheckName refuses a name that no top-level attribute can have.
func CheckName(name string) error {
	switch {
	case name == "":
		return errEmptyName
	case len(name) > maxNameSize:
		return fault.Parameter("Attribute name is too large, must be less than %d bytes", maxNameSize+1)
	}
	return nil
}

// An Item is attributes sorted by name. Nil stands for a missing item.
type Item []Attribute

// New returns the item with these attributes, which it sorts in place. Of two
// with one name, the later is kept.
func New(attributes ...Attribute) Item {
	slices.Reverse(attributes)
	slices.SortStableFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(attributes, func(a, b Attribute) bool { return a.Name == b.Name })
}

func (it Item) find(name string) (int, bool) {
	return slices.BinarySearchFunc(it, name, func(a Attribute, name string) int { return strings.Compare(a.Name, name) })
}

// Get returns an attribute's value, which may be missing.
func (it Item) Get(name string) Value {
	if i, found := it.find(name); found {
		return it[i].Value
	}
	return Value{}
}

// With returns a copy of the item with the attribute set, or removed if v is missing.
func (it Item) With(name string, v Value) Item {
	i, found := it.find(name)
	rest := it[i:]
	if found {
		rest = rest[1:]
	}
	changed := append(make(Item, 0, len(it)+1), it[:i]...)
	if v.Exists() {
		changed = append(changed, Attribute{name, v})
	}
	return append(changed, rest...)
}

// Only returns the attributes that have these names.
func (it Item) Only(names []string) Item {
	kept := make(Item, 0, len(names))
	for _, a := range it {
		if slices.Contains(names, a.Name) {
			kept = append(kept, a)
		}
	}
	return kept
}

// Equal reports whether two items have the same attributes.
func (it Item) Equal(other Item) bool {
	return slices.EqualFunc(it, other, func(a, b Attribute) bool { return a.Name == b.Name && a.Value.Equal(b.Value) })
}

// Size returns the bytes that AWS counts for the item.
func (it Item) Size() (size int) {
	for i := range it {
		size += len(it[i].Name) + it[i].Value.Size()
	}
	return size
}

// Depth returns the depth of the item's deepest value.
func (it Item) Depth() (depth int) {
	for i := range it {
		depth = max(depth, it[i].Value.Depth())
	}
	return depth
}
