package value

import (
	"encoding/binary"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// Split returns the parts of a collection, tuple, user type or vector. A map's
// keys and values alternate.
func Split(t *schema.Type, v []byte) [][]byte {
	var parts [][]byte
	for p := t.Parts(v); p.Next(); {
		parts = append(parts, p.Value)
	}
	return parts
}

// Join is the inverse of Split. It sorts a set or a map, and of equal keys
// keeps the first spelling with the last value.
func Join(t *schema.Type, parts [][]byte) []byte {
	if keyed(t) {
		parts = sortEntries(t, parts)
	}
	return t.AppendValue([]byte{}, parts...)
}

func keyed(t *schema.Type) bool { return t.Kind == schema.KindSet || t.Kind == schema.KindMap }

func sortEntries(t *schema.Type, parts [][]byte) [][]byte {
	compare := func(a, b [][]byte) int { return schema.Compare(t.Elems[0], a[0], b[0]) }
	entries := slices.SortedStableFunc(slices.Chunk(parts, len(t.Elems)), compare)
	sorted := make([][]byte, 0, len(parts))
	for i, entry := range entries {
		if i == 0 || compare(entries[i-1], entry) != 0 {
			sorted = append(sorted, entry...)
		} else if t.Kind == schema.KindMap {
			sorted[len(sorted)-1] = entry[1]
		}
	}
	return sorted
}

// Normalize returns v with every set and map in it sorted, since drivers send
// them in any order. It returns v itself if they already are.
func Normalize(t *schema.Type, v []byte) []byte {
	if normal(t, v) {
		return v
	}
	var parts [][]byte
	for p := t.Parts(v); p.Next(); {
		parts = append(parts, Normalize(p.Type, p.Value))
	}
	return Join(t, parts)
}

func normal(t *schema.Type, v []byte) bool {
	if t.IsNative() || !t.Any(keyed) {
		return true
	}
	var last []byte
	for p := t.Parts(v); p.Next(); {
		if !normal(p.Type, p.Value) {
			return false
		}
		if keyed(t) && p.Index%len(t.Elems) == 0 {
			if schema.Compare(p.Type, last, p.Value) >= 0 {
				return false
			}
			last = p.Value
		}
	}
	return true
}

// Len returns the number of elements or entries in a collection.
func Len(collection []byte) int {
	if len(collection) < 4 {
		return 0
	}
	return int(binary.BigEndian.Uint32(collection))
}

// Part returns the part of v at a position, or null if there is none.
func Part(t *schema.Type, v []byte, index int) []byte {
	for p := t.Parts(v); p.Next(); {
		if p.Index == index {
			return p.Value
		}
	}
	return nil
}

// Element returns a map's value for key, the member of a set that equals key,
// or a list's element at the int key. It returns null if there is none.
func Element(t *schema.Type, collection, key []byte) []byte {
	if t.Kind == schema.KindList {
		return Part(t, collection, int(schema.Int64(key)))
	}
	for p := t.Parts(collection); p.Next(); {
		found := schema.Compare(p.Type, p.Value, key) == 0
		if t.Kind == schema.KindMap {
			p.Next()
		}
		if found {
			return p.Value
		}
	}
	return nil
}

// Slice returns the part of a set or a map with keys from one key to another,
// inclusive. A null or unset bound is open.
func Slice(t *schema.Type, collection, from, to []byte) []byte {
	if collection == nil {
		return nil
	}
	open := func(bound []byte) bool { return bound == nil || IsUnset(bound) }
	var kept [][]byte
	for entry := range slices.Chunk(Split(t, collection), len(t.Elems)) {
		if (open(from) || schema.Compare(t.Elems[0], entry[0], from) >= 0) &&
			(open(to) || schema.Compare(t.Elems[0], entry[0], to) <= 0) {
			kept = append(kept, entry...)
		}
	}
	if len(kept) == 0 && t.MultiCell() {
		return nil
	}
	return t.AppendValue(nil, kept...)
}
