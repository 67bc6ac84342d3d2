package item

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON appends the item as the API spells it.
func (it Item) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for i := range it {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = it[i].Value.AppendJSON(append(appendString(dst, it[i].Name), ':'))
	}
	return append(dst, '}')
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

// Stored is an item at rest: its size as AWS counts it, and then its JSON, so
// that a read which neither filters nor projects only copies. Empty stands for
// a missing item.
type Stored []byte

const storedSizeBytes = 4

// Store encodes an item.
func Store(it Item) Stored {
	if it == nil {
		return nil
	}
	const typicalOverhead = 20 // of JSON, for an attribute
	size := it.Size()
	return it.AppendJSON(binary.BigEndian.AppendUint32(make([]byte, 0, size+typicalOverhead*len(it)), uint32(size)))
}

// Size returns the bytes that AWS counts for the item.
func (s Stored) Size() int {
	if len(s) == 0 {
		return 0
	}
	return int(binary.BigEndian.Uint32(s))
}

// JSON returns the item as the API spells it, or nil.
func (s Stored) JSON() jsontext.Value {
	if len(s) == 0 {
		return nil
	}
	return jsontext.Value(s[storedSizeBytes:])
}

// Item decodes the item.
func (s Stored) Item() (it Item, err error) {
	if len(s) > 0 {
		err = json.Unmarshal(s.JSON(), &it, jsontext.AllowDuplicateNames(true))
	}
	return it, err
}
