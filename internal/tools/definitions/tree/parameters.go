package tree

import (
	"maps"
	"slices"
)

// Parameters are the values that a user gives for what files leave open. They remember which were asked for.
type Parameters struct {
	values map[string]string
	used   map[string]bool
}

// NewParameters takes values by name.
func NewParameters(values map[string]string) *Parameters {
	return &Parameters{values: values, used: map[string]bool{}}
}

// Lookup returns the value of the first name that has one, as a string at a position, or nil.
func (p *Parameters) Lookup(at Position, names ...string) *Node {
	for _, name := range names {
		if value, ok := p.values[name]; ok {
			p.used[name] = true
			return at.Scalar(String, value)
		}
	}
	return nil
}

// Require is like Lookup, but without a value it returns an unknown one, which says why and how to give it.
func (p *Parameters) Require(at Position, name, why string) *Node {
	if value := p.Lookup(at, name); value != nil {
		return value
	}
	return at.Unknown("%s: give --init-param %s=VALUE", why, name)
}

// Unused returns the names that nothing has asked for, in order.
func (p *Parameters) Unused() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.values)), func(name string) bool { return p.used[name] })
}
