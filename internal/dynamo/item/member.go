package item

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A skimmer reads a stored item without decoding its values.
type skimmer struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var skimmers = sync.Pool{New: func() any { return new(skimmer) }}

// NumberFinder returns a function that finds an attribute in stored items, at a small part of the cost
// of decoding them. It returns the digits, in the item's memory, or nil if the item has no such number.
func NumberFinder(name string) func(Stored) []byte {
	quoted := appendString(nil, name)
	return func(s Stored) []byte {
		if len(s) <= storedSizeBytes {
			return nil
		}
		digits, isNumber := bytes.CutPrefix(member(s.JSON(), quoted), []byte(`{"N":"`))
		if !isNumber {
			return nil
		}
		return bytes.TrimSuffix(digits, []byte(`"}`))
	}
}

// member returns the value of an object's member, by its name as [appendString] spells it, or nil.
func member(object, quotedName []byte) []byte {
	s := skimmers.Get().(*skimmer)
	defer skimmers.Put(s)
	s.input = *bytes.NewBuffer(object)
	s.decoder.Reset(&s.input, jsontext.AllowDuplicateNames(true))
	if open, err := s.decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	for s.decoder.PeekKind() == '"' {
		name, err := s.decoder.ReadValue()
		if err != nil {
			return nil
		}
		found := bytes.Equal(name, quotedName)
		value, err := s.decoder.ReadValue()
		if err != nil {
			return nil
		}
		if found {
			end := int(s.decoder.InputOffset())
			return object[end-len(value) : end]
		}
	}
	return nil
}
