package item

import (
	"bytes"
	"strings"
	"testing"
)

func storedJSON(text string) Stored { return append(make(Stored, storedSizeBytes), text...) }

func TestNumberFinder(t *testing.T) {
	for _, c := range []struct{ name, item, want string }{
		{"t", `{"a":{"S":"x"},"t":{"N":"12.5"},"z":{"N":"3"}}`, "12.5"},
		{"t", `{"a":{"M":{"t":{"N":"1"}}},"t":{"N":"2"}}`, "2"},
		{"t", `{"a":{"M":{"t":{"N":"1"}}}}`, ""},
		{"t", `{"a":{"S":"\"t\":{\"N\":\"1\"}"}}`, ""},
		{"t", `{"t":{"S":"1"}}`, ""},
		{"t", `{"t":{"NS":["1"]}}`, ""},
		{"t", `{"tt":{"N":"1"}}`, ""},
		{"\"é\n", `{"\"é\n":{"N":"-7"}}`, "-7"},
		{"t", `{"a":{"S":"x`, ""},
		{"t", `["t",{"N":"1"}]`, ""},
		{"t", ``, ""},
	} {
		stored := storedJSON(c.item)
		if got := NumberFinder(c.name)(stored); string(got) != c.want {
			t.Errorf("%q of %s is %q, want %q", c.name, c.item, got, c.want)
		}
		if !bytes.Equal(stored, storedJSON(c.item)) {
			t.Errorf("%s was changed to %s", c.item, stored.JSON())
		}
	}
}

func BenchmarkNumberFinder(b *testing.B) {
	stored := storedJSON(`{"a":{"S":"` + strings.Repeat("x", 200) + `"},"p":{"S":"key"},"t":{"N":"1800000000"}}`)
	find := NumberFinder("t")
	for b.Loop() {
		find(stored)
	}
}
