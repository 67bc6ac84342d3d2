package item

import (
	"bytes"
	"cmp"
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
)

func TestNumbersKeepTheirValueAndOrder(t *testing.T) {
	spellings := rapid.StringMatching(`[-+]?0?[019]{1,4}(\.[019]{0,4})?(e-?[0-9]{1,2})?`)
	rapid.Check(t, func(t *rapid.T) {
		var values [2]Value
		var exact [2]big.Rat
		for i := range values {
			text := spellings.Draw(t, "number")
			exact[i].SetString(text)
			var err error
			values[i], err = ParseNumber(text)
			if got, ok := new(big.Rat).SetString(values[i].Text); err != nil || !ok || got.Cmp(&exact[i]) != 0 {
				t.Fatalf("%s became %q, %v", text, values[i].Text, err)
			}
		}
		want := exact[0].Cmp(&exact[1])
		byKey := bytes.Compare(AppendKey(nil, values[0]), AppendKey(nil, values[1]))
		if cmp.Compare(Compare(values[0], values[1]), 0) != want || byKey != want || values[0].Equal(values[1]) != (want == 0) {
			t.Fatalf("%v and %v do not compare as %d", values[0], values[1], want)
		}
	})
}

func TestNumberLimits(t *testing.T) {
	for text, valid := range map[string]bool{
		"1e-130": true, "9e-131": false, strings.Repeat("9", 38) + "e88": true, "1e126": false,
		"0e125": true, "0e126": true, "-0.0e-130": true, "0e-131": true, "10e9223372036854775807": false, ".01e-9223372036854775808": false,
		strings.Repeat("1", 39): false, "": false, ".": false, "1e": false, "1 ": false, "NaN": false, "1.2.3": false, "--1": false,
	} {
		if _, err := ParseNumber(text); (err == nil) != valid {
			t.Errorf("%q: error %v", text, err)
		}
	}
}

func TestNumberSizes(t *testing.T) {
	for text, want := range map[string]int{"0": 1, "7": 2, "-7": 3, "70": 2, "707": 3, "7.7": 3, "0.77": 2, "700.7": 4, "7e120": 2, "7.0707": 4} {
		if v, err := ParseNumber(text); err != nil || v.Size() != want {
			t.Errorf("%s: size %d and error %v, want %d", text, v.Size(), err, want)
		}
	}
}

// Requests cannot give a map an empty name, but earlier builds stored such maps.
func TestStoredMapWithEmptyNameReads(t *testing.T) {
	const text = `{"m":{"M":{"":{"S":"x"}}}}`
	if it, err := Stored("\x00\x00\x00\x06" + text).Item(); err != nil || it.Get("m").Map.Get("").Text != "x" {
		t.Errorf("read %v, error %v", it, err)
	}
	var in Input
	if err := json.Unmarshal([]byte(text), &in); err != nil {
		t.Fatal(err)
	}
	if _, err := in.Check(); !errors.Is(err, errEmptyName) {
		t.Errorf("a request's item: error %v", err)
	}
}

func TestDepthLimit(t *testing.T) {
	for depth, valid := range map[int]bool{MaxDepth: true, MaxDepth + 1: false, 100_000: false} {
		var v Value
		nested := strings.Repeat(`{"L":[`, depth-1) + `{"S":""}` + strings.Repeat(`]}`, depth-1)
		if err := json.Unmarshal([]byte(nested), &v); (err == nil) != valid {
			t.Errorf("depth %d: error %.100v", depth, err)
		}
	}
}

// Items at rest are a format: the size, and then the JSON.
func TestStoredFormat(t *testing.T) {
	const frozen = "\x00\x00\x00\x0f" + `{"m":{"M":{"b":{"B":"AA=="}}},"n":{"N":"-1.5"},"s":{"S":"é"}}`
	it, err := Stored(frozen).Item()
	if got := Store(it); err != nil || string(got) != frozen {
		t.Errorf("stored again as %q, error %v", got, err)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":{"L":[{"N":"1.50"},{"M":{"b":{"BS":["AQ==","AA=="]}}},{"NULL":true}]},"c":{"S":"\u0000"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var in Input
		if json.Unmarshal([]byte(text), &in) != nil {
			return
		}
		it, err := in.Check()
		if err != nil {
			return
		}
		if again, err := Store(it).Item(); err != nil || !again.Equal(it) {
			t.Fatalf("%s was stored as %s: %v", text, Store(it).JSON(), err)
		}
	})
}
