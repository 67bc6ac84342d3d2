package item

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Stored is an item at rest: its size as AWS counts it, and then its JSON, so
// that a read which neither filters nor projects only copies. Empty stands for
// a missing item.
type Stored []byte

const storedSizeBytes = 4

var errMalformed = errors.New("a stored item is malformed")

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

// Item decodes the item. Its values were checked when they were stored, and are not again.
func (s Stored) Item() (Item, error) {
	if len(s) == 0 {
		return nil, nil
	}
	it := make(Item, 0, 4)
	intact := eachMember(s.JSON(), func(member []byte) bool {
		// Each attribute has a copy of its own, so that a key which is kept does not keep the item.
		r := storedReader{rest: string(member)}
		it = append(it, r.attribute())
		return !r.failed && r.rest == ""
	})
	if !intact {
		return nil, errMalformed
	}
	return it, nil
}

// DecodedBytes estimates the memory of the items and values in some JSON, once they are decoded.
func DecodedBytes(json []byte) int {
	const (
		short      = 2 << 10
		valueBytes = 96 // an Attribute
	)
	if len(json) <= short {
		return len(json)
	}
	values := 0
	for i := 0; i < len(json); i++ {
		switch json[i] {
		case '"':
			i = stringEnd(json, i) - 1
		case ',', '[':
			values++
		}
	}
	return len(json) + valueBytes*values
}

// stringEnd returns the offset after the string that opens at start, or len(json) if it does not end.
func stringEnd[T string | []byte](json T, start int) int {
	for i := start + 1; i < len(json); i++ {
		switch json[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(json)
}

// memberEnd returns the offset of the comma or bracket after the member of an object or array that begins at start.
func memberEnd[T string | []byte](json T, start int) int {
	depth := 0
	for i := start; i < len(json); i++ {
		switch json[i] {
		case '"':
			i = stringEnd(json, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return len(json)
}

// eachMember visits the members of an object. It reports whether that is whole, and visit accepted them all.
func eachMember(object []byte, visit func(member []byte) bool) bool {
	if string(object) == "{}" {
		return true
	}
	for start := 1; start < len(object); {
		end := memberEnd(object, start)
		if end == len(object) || !visit(object[start:end]) {
			return false
		}
		if object[end] != ',' {
			return end == len(object)-1
		}
		start = end + 1
	}
	return false
}

// A storedReader decodes the JSON that AppendJSON writes. The text of its values is part of that JSON.
type storedReader struct {
	rest   string
	failed bool
}

func (r *storedReader) fail() {
	r.rest = ""
	r.failed = true
}

func (r *storedReader) skip(c byte) bool {
	if r.rest == "" || r.rest[0] != c {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

func (r *storedReader) expect(c byte) {
	if !r.skip(c) {
		r.fail()
	}
}

func (r *storedReader) text() string {
	end := stringEnd(r.rest, 0)
	if end < len(`""`) || r.rest[0] != '"' {
		r.fail()
		return ""
	}
	quoted := r.rest[:end]
	r.rest = r.rest[end:]
	if strings.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : end-1]
	}
	text, err := jsontext.AppendUnquote(nil, quoted)
	if err != nil {
		r.fail()
	}
	return string(text)
}

// open begins an object or an array, and returns how many members it has.
func (r *storedReader) open(opening, closing byte) (members int) {
	r.expect(opening)
	if r.rest == "" || r.rest[0] == closing {
		return 0
	}
	for end := memberEnd(r.rest, 0); end < len(r.rest) && r.rest[end] == ','; end = memberEnd(r.rest, end+1) {
		members++
	}
	return members + 1
}

func (r *storedReader) attribute() Attribute {
	name := r.text()
	r.expect(':')
	return Attribute{Name: name, Value: r.value()}
}

func (r *storedReader) value() Value {
	r.expect('{')
	known := slices.Index(Types, Type(r.text()))
	if known < 0 {
		r.fail()
		return Value{}
	}
	r.expect(':')
	v := r.content(Types[known])
	r.expect('}')
	return v
}

func (r *storedReader) content(t Type) Value {
	v := Value{Type: t}
	switch t {
	case String, Number:
		v.Text = r.text()
	case Binary:
		raw, err := base64.StdEncoding.DecodeString(r.text())
		if err != nil {
			r.fail()
		}
		v.Text = string(raw)
	case Bool, Null:
		end := memberEnd(r.rest, 0)
		v.Text, r.rest = r.rest[:end], r.rest[end:]
	case Map:
		v.Map = make(Item, r.open('{', '}'))
		for i := range v.Map {
			v.Map[i] = r.attribute()
			r.skip(',')
		}
		r.expect('}')
	default:
		v.List = r.members(t)
	}
	return v
}

// members decodes those of a list or a set.
func (r *storedReader) members(t Type) (members []Value) {
	if n := r.open('[', ']'); n > 0 {
		members = make([]Value, n)
	}
	for i := range members {
		if t == List {
			members[i] = r.value()
		} else {
			members[i] = r.content(t.Member())
		}
		r.skip(',')
	}
	r.expect(']')
	return members
}

// minSetAside is the length of JSON from which a list, a map or a set is worth not decoding.
const minSetAside = 1 << 10

// A Rest is the attributes that Split has set aside. It aliases the item.
type Rest []storedAttribute

type storedAttribute struct {
	name string
	json []byte // with its name
}

// Split sets aside the long lists, maps and sets that are not needed, so that the others can be decoded
// and changed at a cost of their own. The part still has the size of the whole.
func (s Stored) Split(needed func(name string) bool) (part Stored, rest Rest) {
	if len(s) < minSetAside {
		return s, nil
	}
	var kept [][]byte
	intact := eachMember(s.JSON(), func(member []byte) bool {
		name, isContainer := longContainer(member)
		if isContainer && !needed(name) {
			rest = append(rest, storedAttribute{name, member})
		} else {
			kept = append(kept, member)
		}
		return true
	})
	if !intact || rest == nil {
		return s, nil
	}
	return slices.Concat(s[:storedSizeBytes], []byte("{"), bytes.Join(kept, []byte(",")), []byte("}")), rest
}

// longContainer returns the name of an attribute that is worth setting aside.
func longContainer(member []byte) (name string, ok bool) {
	if len(member) < minSetAside || member[len(member)-2] == '"' {
		return "", false
	}
	r := storedReader{rest: string(member[:stringEnd(member, 0)])}
	name = r.text()
	return name, !r.failed
}

// Join stores an item with the attributes that were set aside from it, which AWS counts as restSize.
func (rest Rest) Join(it Item, restSize int) Stored {
	length := storedSizeBytes + minSetAside
	for _, a := range rest {
		length += len(a.json)
	}
	s := binary.BigEndian.AppendUint32(make([]byte, 0, length), uint32(it.Size()+restSize))
	s = append(s, '{')
	for len(it) > 0 || len(rest) > 0 {
		if len(rest) == 0 || len(it) > 0 && it[0].Name < rest[0].name {
			s = it[0].appendJSON(s)
			it = it[1:]
		} else {
			s = append(s, rest[0].json...)
			rest = rest[1:]
		}
		s = append(s, ',')
	}
	return append(bytes.TrimSuffix(s, []byte(",")), '}')
}
