// Package persistent has a map that never changes. An edit returns a new map that shares nearly
// all of its memory with the old one, so an edit, and the difference between two versions, cost
// about the same however large the map is.
package persistent

import (
	"hash/maphash"
	"iter"
	"slices"
)

const (
	digitBits = 4
	fanOut    = 1 << digitBits
	// maxLeaf is how many entries a leaf holds before it is split.
	maxLeaf = 8
)

var seed = maphash.MakeSeed()

// A Map is a trie of its keys' hashes. The zero value is empty. A key whose value is
// the zero value is absent.
type Map[K, V comparable] struct {
	root *node[K, V]
	size int
}

// A node is a branch if it has children, and else a leaf. Nil is an empty leaf.
type node[K, V comparable] struct {
	children *[fanOut]*node[K, V]
	entries  []entry[K, V]
}

type entry[K, V comparable] struct {
	hash  uint64
	key   K
	value V
}

func digit(hash uint64, shift int) uint64 { return hash >> shift % fanOut }

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.size }

// Get returns a key's value, or the zero value.
func (m Map[K, V]) Get(key K) (value V) {
	if m.size == 0 {
		return value
	}
	return m.root.get(maphash.Comparable(seed, key), 0, key)
}

func (n *node[K, V]) get(hash uint64, shift int, key K) (value V) {
	for ; n != nil && n.children != nil; shift += digitBits {
		n = n.children[digit(hash, shift)]
	}
	if n == nil {
		return value
	}
	for i := range n.entries {
		if e := &n.entries[i]; e.hash == hash && e.key == key {
			return e.value
		}
	}
	return value
}

// With returns the map in which a key has this value.
func (m Map[K, V]) With(key K, value V) Map[K, V] {
	var absent V
	hash := maphash.Comparable(seed, key)
	switch old := m.root.get(hash, 0, key); {
	case old == value:
		return m
	case old == absent:
		m.size++
	case value == absent:
		m.size--
	}
	m.root = m.root.with(0, entry[K, V]{hash, key, value})
	return m
}

// Without returns the map that lacks a key.
func (m Map[K, V]) Without(key K) Map[K, V] {
	var absent V
	return m.With(key, absent)
}

func (n *node[K, V]) with(shift int, e entry[K, V]) *node[K, V] {
	if n != nil && n.children != nil {
		children, i := *n.children, digit(e.hash, shift)
		children[i] = children[i].with(shift+digitBits, e)
		if children == [fanOut]*node[K, V]{} {
			return nil
		}
		return &node[K, V]{children: &children}
	}
	var entries []entry[K, V]
	if n != nil {
		entries = append(make([]entry[K, V], 0, len(n.entries)+1), n.entries...)
		entries = slices.DeleteFunc(entries, func(old entry[K, V]) bool { return old.key == e.key })
	}
	var absent V
	if e.value != absent {
		entries = append(entries, e)
	}
	return build(shift, entries)
}

// build returns the node of some entries whose hashes agree below shift.
func build[K, V comparable](shift int, entries []entry[K, V]) *node[K, V] {
	switch {
	case len(entries) == 0:
		return nil
	case len(entries) <= maxLeaf || shift == 64:
		return &node[K, V]{entries: entries}
	}
	var parts [fanOut][]entry[K, V]
	for _, e := range entries {
		i := digit(e.hash, shift)
		parts[i] = append(parts[i], e)
	}
	var children [fanOut]*node[K, V]
	for i, part := range parts {
		children[i] = build(shift+digitBits, part)
	}
	return &node[K, V]{children: &children}
}

// each reports whether visit has returned true for every entry.
func (n *node[K, V]) each(visit func(*entry[K, V]) bool) bool {
	if n == nil {
		return true
	}
	for i := range n.entries {
		if !visit(&n.entries[i]) {
			return false
		}
	}
	if n.children != nil {
		for _, child := range n.children {
			if !child.each(visit) {
				return false
			}
		}
	}
	return true
}

// All yields the keys and their values, in no order.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		m.root.each(func(e *entry[K, V]) bool { return yield(e.key, e.value) })
	}
}

// Keys yields the keys, in no order.
func (m Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		m.root.each(func(e *entry[K, V]) bool { return yield(e.key) })
	}
}

// Values yields the values, in no order.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.root.each(func(e *entry[K, V]) bool { return yield(e.value) })
	}
}

// Since yields, in no order, the old and the new value of each key whose value is not what it was
// in old. It passes over all that the two maps share.
func (m Map[K, V]) Since(old Map[K, V]) iter.Seq2[V, V] {
	return func(yield func(was, is V) bool) { compare(old.root, m.root, 0, yield) }
}

func compare[K, V comparable](old, next *node[K, V], shift int, yield func(was, is V) bool) bool {
	if old == next {
		return true
	}
	if old != nil && old.children != nil && next != nil && next.children != nil {
		for i := range fanOut {
			if !compare(old.children[i], next.children[i], shift+digitBits, yield) {
				return false
			}
		}
		return true
	}
	var absent V
	changed := func(e *entry[K, V]) bool {
		is := next.get(e.hash, shift, e.key)
		return is == e.value || yield(e.value, is)
	}
	added := func(e *entry[K, V]) bool {
		return old.get(e.hash, shift, e.key) != absent || yield(absent, e.value)
	}
	return old.each(changed) && next.each(added)
}
