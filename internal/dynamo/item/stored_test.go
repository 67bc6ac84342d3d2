package item

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

// texts have what ends a string, a member or a list in JSON, and are now and then long enough to be set aside.
var texts = rapid.Custom(func(t *rapid.T) string {
	text := rapid.StringOf(rapid.SampledFrom([]rune("a\"\\,:{}[]\n\x01é"))).Draw(t, "text")
	return strings.Repeat(text, rapid.SampledFrom([]int{1, 1, 300}).Draw(t, "times"))
})

func drawValue(t *rapid.T, depth int) Value {
	v := Value{Type: rapid.SampledFrom(Types).Draw(t, "type")}
	switch v.Type {
	case String, Binary:
		v.Text = texts.Draw(t, "text")
	case Number:
		v = Int(rapid.Int().Draw(t, "number"))
	case Bool, Null:
		v.Text = "true"
	case Map:
		v.Map = drawItem(t, depth-1)
	case List:
		for range rapid.IntRange(0, max(depth, 0)).Draw(t, "length") {
			v.List = append(v.List, drawValue(t, depth-1))
		}
	case NumberSet:
		v.List = []Value{Int(1), Int(20)}
	default:
		v.List = []Value{{Type: v.Type.Member(), Text: texts.Draw(t, "member")}}
	}
	return v
}

func drawItem(t *rapid.T, depth int) Item {
	attributes := []Attribute{}
	for range rapid.IntRange(0, max(depth, 0)).Draw(t, "attributes") {
		attributes = append(attributes, Attribute{"n" + texts.Draw(t, "name"), drawValue(t, depth)})
	}
	return New(attributes...)
}

func TestAStoredItemDecodesAsARequestsDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		stored := Store(drawItem(t, 4))
		var want Item
		if err := json.Unmarshal(stored.JSON(), &want); err != nil {
			t.Fatal(err)
		}
		if got, err := stored.Item(); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
		cut := rapid.IntRange(storedSizeBytes, len(stored)-1).Draw(t, "cut")
		if _, err := stored[:cut].Item(); err == nil {
			t.Fatalf("%s decodes", stored[:cut].JSON())
		}
	})
}

func TestAChangeToAPartIsOneToTheWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, added := drawItem(t, 4), "n"+texts.Draw(t, "name")
		stored := Store(whole)
		part, rest := stored.Split(func(name string) bool { return name == added })
		it, err := part.Item()
		if err != nil || len(it)+len(rest) != len(whole) {
			t.Fatalf("%d attributes and %d more of %d: %v", len(it), len(rest), len(whole), err)
		}
		got, want := rest.Join(it.With(added, Int(1)), stored.Size()-it.Size()), Store(whole.With(added, Int(1)))
		if !bytes.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestALongListCostsNothingUnlessItIsNeeded(t *testing.T) {
	const length = 10_000
	stored := Store(New(Attribute{"k", Int(1)}, Attribute{"l", Value{Type: List, List: slices.Repeat([]Value{Int(12)}, length)}}))
	part, _ := stored.Split(func(string) bool { return false })
	if got := string(part.JSON()); got != `{"k":{"N":"1"}}` {
		t.Errorf("the part is %.100s", got)
	}
	if allocations := testing.AllocsPerRun(1, func() { _, _ = stored.Item() }); allocations > 10 {
		t.Errorf("decoding it allocates %v times", allocations)
	}
	if got, least := DecodedBytes(stored.JSON()), length*int(reflect.TypeFor[Value]().Size()); got < least || got > 2*least {
		t.Errorf("it is said to take %d bytes, and takes %d", got, least)
	}
}
