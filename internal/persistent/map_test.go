package persistent

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryVersionStaysWhatItWas(t *testing.T) {
	type version struct {
		got  Map[int, int]
		want map[int]int
	}
	rapid.Check(t, func(t *rapid.T) {
		versions := []version{{want: map[int]int{}}}
		// A value is never used twice, and so names its key.
		keyOf := map[int]int{}
		for range rapid.IntRange(1, 12).Draw(t, "versions") {
			v := rapid.SampledFrom(versions).Draw(t, "base")
			v.want = maps.Clone(v.want)
			first, remove := rapid.IntRange(0, 300).Draw(t, "first"), rapid.Bool().Draw(t, "remove")
			for i := range rapid.IntRange(1, 300).Draw(t, "keys") {
				key, value := first+i, len(keyOf)+1
				if remove {
					v.got = v.got.Without(key)
					delete(v.want, key)
					continue
				}
				v.got = v.got.With(key, value)
				v.want[key] = value
				keyOf[value] = key
			}
			versions = append(versions, v)
		}
		old := rapid.SampledFrom(versions).Draw(t, "old")
		for _, v := range versions {
			if all := maps.Collect(v.got.All()); !maps.Equal(all, v.want) || v.got.Len() != len(v.want) {
				t.Fatalf("holds %v, and counts %d; want %v", all, v.got.Len(), v.want)
			}
			for key := range 600 {
				if got := v.got.Get(key); got != v.want[key] {
					t.Fatalf("key %d has %d, want %d", key, got, v.want[key])
				}
			}
			patched := maps.Clone(old.want)
			for was, is := range v.got.Since(old.got) {
				key := keyOf[max(was, is)]
				if was == is || patched[key] != was {
					t.Fatalf("key %d is said to go from %d to %d, and had %d", key, was, is, patched[key])
				}
				patched[key] = is
			}
			maps.DeleteFunc(patched, func(_, value int) bool { return value == 0 })
			if !maps.Equal(patched, v.want) {
				t.Fatalf("the changes lead to %v, want %v", patched, v.want)
			}
		}
	})
}

func TestKeysWithOneHashShareALeaf(t *testing.T) {
	const hash = 7
	var root *node[int, int]
	for key := 1; key <= 3*maxLeaf; key++ {
		root = root.with(0, entry[int, int]{hash, key, -key})
	}
	for key := 1; key <= 3*maxLeaf; key++ {
		if got := root.get(hash, 0, key); got != -key {
			t.Errorf("key %d has %d", key, got)
		}
	}
}
