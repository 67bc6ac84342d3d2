package item

import (
	"encoding/base64"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON appends the item as the API spells it.
func (it Item) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for i := range it {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = it[i].appendJSON(dst)
	}
	return append(dst, '}')
}

func (a *Attribute) appendJSON(dst []byte) []byte {
	return a.Value.AppendJSON(append(appendString(dst, a.Name), ':'))
}

// AppendJSON appends the value as the API spells it.
func (v Value) AppendJSON(dst []byte) []byte {
	dst = append(append(append(dst, `{"`...), v.Type...), `":`...)
	return append(v.appendContent(dst), '}')
}

func (v Value) appendContent(dst []byte) []byte {
	switch v.Type {
	case String, Number:
		return appendString(dst, v.Text)
	case Binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(v.Text)), '"')
	case Bool, Null:
		return append(dst, v.Text...)
	case Map:
		return v.Map.AppendJSON(dst)
	}
	dst = append(dst, '[')
	for i, member := range v.List {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.Type == List {
			dst = member.AppendJSON(dst)
		} else {
			dst = member.appendContent(dst)
		}
	}
	return append(dst, ']')
}

func appendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // only invalid UTF-8 fails, and decoding refused that
	return dst
}

// MarshalJSON implements json.Marshaler.
func (it Item) MarshalJSON() ([]byte, error) { return it.AppendJSON(nil), nil }

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// String describes the value as AWS's error messages do.
func (v Value) String() string { return fmt.Sprintf("{%s:%s}", v.Type, v.spelling()) }

// spelling returns a scalar's text as a request gives it.
func (v Value) spelling() string {
	if v.Type == Binary {
		return base64.StdEncoding.EncodeToString([]byte(v.Text))
	}
	return v.Text
}
