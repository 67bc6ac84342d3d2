package item

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// ErrTooDeep refuses a value nested beyond MaxDepth.
var ErrTooDeep = fault.Invalid("Nesting Levels have exceeded supported limits: Attributes in the item have nested levels beyond supported limit")

// UnmarshalJSONFrom decodes and validates an item.
func (it *Item) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	if d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	*it, err = decodeItem(d, 1)
	return err
}

// UnmarshalJSONFrom decodes and validates a value.
func (v *Value) UnmarshalJSONFrom(d *jsontext.Decoder) (err error) {
	if d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	*v, err = decodeValue(d, 1)
	return err
}

func expect(d *jsontext.Decoder, kinds string, what Type) (jsontext.Token, error) {
	token, err := d.ReadToken()
	if err == nil && strings.IndexByte(kinds, byte(token.Kind())) < 0 {
		err = fault.New(fault.Serialization, "Unexpected JSON %v in an attribute value where %s was expected", token.Kind(), what)
	}
	return token, err
}

// decodeEach calls member for each member of the object or array that opens with kind.
func decodeEach(d *jsontext.Decoder, kind string, what Type, member func() error) error {
	if _, err := expect(d, kind, what); err != nil {
		return err
	}
	for next := d.PeekKind(); next != '}' && next != ']'; next = d.PeekKind() {
		if err := member(); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

func decodeItem(d *jsontext.Decoder, depth int) (Item, error) {
	attributes := make([]Attribute, 0, 4)
	err := decodeEach(d, "{", Map, func() error {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		a := Attribute{Name: token.String()}
		a.Value, err = decodeValue(d, depth)
		attributes = append(attributes, a)
		return err
	})
	return New(attributes...), err
}

func decodeValue(d *jsontext.Decoder, depth int) (v Value, err error) {
	if depth > MaxDepth {
		return v, ErrTooDeep
	}
	err = decodeEach(d, "{", "an object", func() error {
		name, err := d.ReadValue()
		if err != nil {
			return err
		}
		known := slices.IndexFunc(Types, func(t Type) bool { return string(name[1:len(name)-1]) == string(t) })
		switch {
		case known < 0 || d.PeekKind() == 'n':
			return d.SkipValue()
		case v.Exists():
			return fault.Invalid("Supplied AttributeValue has more than one datatypes set, must contain exactly one of the supported datatypes")
		}
		v, err = decodeContent(d, Types[known], depth)
		return err
	})
	if err == nil && !v.Exists() {
		err = fault.Invalid("Supplied AttributeValue is empty, must contain exactly one of the supported datatypes")
	}
	return v, err
}

func decodeContent(d *jsontext.Decoder, t Type, depth int) (v Value, err error) {
	switch v.Type = t; t {
	case String, Number, Binary:
		return decodeScalar(d, t)
	case Bool, Null:
		var token jsontext.Token
		if token, err = expect(d, "tf", t); err != nil {
			return v, err
		}
		if v.Text = token.String(); t == Null && !token.Bool() {
			err = fault.Parameter("Null attribute value types must have the value of true")
		}
	case Map:
		v.Map, err = decodeItem(d, depth+1)
	case List:
		err = decodeEach(d, "[", t, func() error {
			member, err := decodeValue(d, depth+1)
			v.List = append(v.List, member)
			return err
		})
	default:
		err = decodeEach(d, "[", t, func() error {
			member, err := decodeScalar(d, t.Member())
			v.List = append(v.List, member)
			return err
		})
		if err == nil {
			return NewSet(t, v.List)
		}
	}
	return v, err
}

func decodeScalar(d *jsontext.Decoder, t Type) (Value, error) {
	token, err := expect(d, `"`, t)
	if err != nil {
		return Value{}, err
	}
	text := token.String()
	switch t {
	case Number:
		return ParseNumber(text)
	case Binary:
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return Value{}, fault.New(fault.Serialization, "Invalid Base64 in a binary value: %v", err)
		}
		text = string(raw)
	}
	return Value{Type: t, Text: text}, nil
}

// NewSet returns a set of type t, whose members must be some, and distinct.
func NewSet(t Type, members []Value) (Value, error) {
	set := Union(Value{Type: t, List: members}, Value{})
	switch {
	case len(members) == 0 && t == StringSet:
		return set, fault.Parameter("An string set  may not be empty")
	case len(members) == 0 && t == NumberSet:
		return set, fault.Parameter("An number set  may not be empty")
	case len(members) == 0:
		return set, fault.Parameter("Binary sets should not be empty")
	case len(set.List) == len(members):
		return set, nil
	case t != StringSet:
		return set, fault.Parameter("Input collection contains duplicates")
	}
	texts := make([]string, len(members))
	for i, member := range members {
		texts[i] = member.Text
	}
	return set, fault.Parameter("Input collection [%s] contains duplicates.", strings.Join(texts, ", "))
}
