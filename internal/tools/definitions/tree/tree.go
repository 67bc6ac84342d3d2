// Package tree holds JSON and YAML as one kind of tree, in which each value knows its file and line.
//
// A tree is not changed once it is built, so its parts may be shared. What cannot be
// resolved is a value too, of the kind Unknown: it is an error only where it is needed.
package tree

import (
	"fmt"
	"iter"
	"slices"
)

const (
	// MaxDepth bounds the nesting of a file, and of the references within it.
	MaxDepth = 200
	// MaxExpanded bounds the values that aliases or references may multiply a file to.
	MaxExpanded = 2_000_000
	// maxJSONValues bounds the memory of a file's tree, in which a value takes some 120 bytes.
	maxJSONValues = 4_000_000
	// MaxText bounds a string that is put together from others.
	MaxText       = 64 << 10
	bytesPerValue = 32
	// A map with more members than this has an index.
	maxUnindexed = 16
)

// A Position is a line of a file, counted from 1, or with line 0 the whole file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// An Error is a fault at a position.
type Error struct {
	Position
	Err error
}

func (e *Error) Error() string { return e.Position.String() + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [Error].
func (p Position) Errorf(format string, args ...any) error {
	return &Error{p, fmt.Errorf(format, args...)}
}

// A Kind is a type of JSON, YAML's !!binary, or Unknown.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	String
	Number
	Bool
	List
	Map
	Binary
	Unknown
)

func (k Kind) String() string {
	return [...]string{"null", "a string", "a number", "a boolean", "a list", "a map", "binary", "unknown"}[k]
}

// A Node is a value. Nil is one that is absent, and has no members or elements.
type Node struct {
	Position
	Kind Kind
	// Text is a scalar as it is spelt, or why a value is unknown.
	Text   string
	values []*Node
	names  []string
	index  map[string]int
}

// Scalar returns a value that has no parts.
func (p Position) Scalar(kind Kind, text string) *Node {
	return &Node{Position: p, Kind: kind, Text: text}
}

// Unknown returns a value that cannot be resolved, for the reason given.
func (p Position) Unknown(format string, args ...any) *Node {
	return p.Scalar(Unknown, fmt.Sprintf(format, args...))
}

// List returns a list of those elements that are not absent.
func (p Position) List(elements ...*Node) *Node {
	return &Node{Position: p, Kind: List, values: slices.DeleteFunc(elements, func(n *Node) bool { return n == nil })}
}

// Map returns an empty map.
func (p Position) Map() *Node { return &Node{Position: p, Kind: Map} }

// Set adds or replaces a member of a map that is being built, unless the value is absent. It returns the map.
func (n *Node) Set(name string, value *Node) *Node {
	if value == nil {
		return n
	}
	if i := n.find(name); i >= 0 {
		n.values[i] = value
		return n
	}
	n.names = append(n.names, name)
	n.values = append(n.values, value)
	if len(n.names) > maxUnindexed {
		if n.index == nil {
			n.index = map[string]int{}
		}
		for i := len(n.index); i < len(n.names); i++ {
			n.index[n.names[i]] = i
		}
	}
	return n
}

func (n *Node) find(name string) int {
	if n.index == nil {
		return slices.Index(n.names, name)
	}
	if i, ok := n.index[name]; ok {
		return i
	}
	return -1
}

// Without returns a copy of a map that lacks the members named. Any other value is returned as it is.
func (n *Node) Without(names ...string) *Node {
	if !n.Is(Map) {
		return n
	}
	rest := n.Map()
	for name, value := range n.Members() {
		if !slices.Contains(names, name) {
			rest.Set(name, value)
		}
	}
	return rest
}

// Is reports whether the value is present and of a kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// IsScalar reports whether the value is a string, a number or a boolean.
func (n *Node) IsScalar() bool { return n.Is(String) || n.Is(Number) || n.Is(Bool) }

// Missing reports whether the value is absent or null.
func (n *Node) Missing() bool { return n == nil || n.Kind == Null }

// AsText returns the text of a scalar, and otherwise "".
func (n *Node) AsText() string {
	if n.IsScalar() {
		return n.Text
	}
	return ""
}

// Len returns the number of members or elements.
func (n *Node) Len() int {
	if n == nil {
		return 0
	}
	return len(n.values)
}

// Cost is what a value counts toward MaxExpanded, without its parts. A long string counts for several.
func (n *Node) Cost() int {
	if n == nil {
		return 0
	}
	return 1 + len(n.Text)/bytesPerValue
}

// Get follows a path of members' names. All that lies within an unknown value is unknown.
func (n *Node) Get(path ...string) *Node {
	for _, name := range path {
		if n == nil || n.Kind == Unknown {
			return n
		}
		i := n.find(name)
		if i < 0 {
			return nil
		}
		n = n.values[i]
	}
	return n
}

// Members returns those of a map, in the file's order.
func (n *Node) Members() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		for i := 0; n != nil && i < len(n.names); i++ {
			if !yield(n.names[i], n.values[i]) {
				return
			}
		}
	}
}

// Elements returns those of a list.
func (n *Node) Elements() []*Node {
	if n.Is(List) {
		return n.values
	}
	return nil
}

// Find returns the first value that matches, of this one and its parts at any depth, or nil.
func (n *Node) Find(matches func(*Node) bool) *Node {
	if n == nil || matches(n) {
		return n
	}
	for _, part := range n.values {
		if found := part.Find(matches); found != nil {
			return found
		}
	}
	return nil
}

// OneOrMany returns the elements of a list, or else the value itself unless it is missing.
func (n *Node) OneOrMany() []*Node {
	if n.Missing() || n.Is(List) {
		return n.Elements()
	}
	return []*Node{n}
}

// Transform returns a list or a map with each of its values changed, and any other value as it is.
func (n *Node) Transform(change func(*Node) *Node) *Node {
	switch {
	case n.Is(List):
		elements := make([]*Node, len(n.values))
		for i, element := range n.values {
			elements[i] = change(element)
		}
		return n.List(elements...)
	case n.Is(Map):
		changed := n.Map()
		for name, value := range n.Members() {
			changed.Set(name, change(value))
		}
		return changed
	}
	return n
}
