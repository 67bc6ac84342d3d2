package value

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// JSON is a parsed JSON document. Numbers stay text until their type is known.
type JSON struct {
	// Kind is the first character of the value, or '0' for any number.
	Kind jsontext.Kind
	// Text is a string's content, or how a number or a boolean was written.
	Text string
	// Elems holds an array's elements or an object's values, and Names the
	// names that go with the latter.
	Elems []JSON
	Names []string
}

// ParseJSON parses the first value in text.
func ParseJSON(text []byte) (JSON, error) {
	return readJSON(jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)))
}

// ParsedBytes estimates the memory that ParseJSON takes.
func ParsedBytes[T string | []byte](text T) int {
	const valueBytes = 128 // a JSON, with its share of the spare room in a slice
	values, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return len(text) + valueBytes*values
}

func readJSON(d *jsontext.Decoder) (JSON, error) {
	token, err := d.ReadToken()
	if err != nil {
		return JSON{}, err
	}
	j := JSON{Kind: token.Kind(), Text: token.String()}
	if j.Kind != '[' && j.Kind != '{' {
		return j, nil
	}
	if d.StackDepth() > syntax.MaxDepth {
		return j, fmt.Errorf("nested more than %d deep", syntax.MaxDepth)
	}
	for d.PeekKind() != ']' && d.PeekKind() != '}' {
		elem, err := readJSON(d)
		if err != nil {
			return j, err
		}
		if j.Kind == '{' && len(j.Names) == len(j.Elems) {
			j.Names = append(j.Names, elem.Text)
		} else {
			j.Elems = append(j.Elems, elem)
		}
	}
	_, err = d.ReadToken()
	return j, err
}

// ColumnName returns the column or field that a JSON name stands for: it is
// folded to lower case unless it has quotes of its own.
func ColumnName(jsonName string) string {
	if len(jsonName) > 1 && jsonName[0] == '"' && jsonName[len(jsonName)-1] == '"' {
		return jsonName[1 : len(jsonName)-1]
	}
	return strings.ToLower(jsonName)
}

// Value converts j to a value of type t. A string may hold any type's text, or
// the JSON of a collection.
func (j JSON) Value(t *schema.Type) ([]byte, error) {
	if j.Kind == 'n' {
		return nil, nil
	}
	if t.IsNative() {
		return j.native(t)
	}
	if j.Kind == '"' {
		inner, err := ParseJSON([]byte(j.Text))
		if err != nil {
			return nil, fmt.Errorf("Error decoding JSON string: %w", err)
		}
		j = inner
	}
	var parts [][]byte
	var err error
	switch object := t.Kind == schema.KindMap || t.Kind == schema.KindUser; {
	case object && j.Kind != '{':
		err = j.unexpected("a map")
	case t.Kind == schema.KindMap:
		parts, err = j.entries(t)
	case t.Kind == schema.KindUser:
		parts, err = j.fields(t)
	default:
		parts, err = j.elements(t)
	}
	if err != nil {
		return nil, err
	}
	return Join(t, parts), nil
}

// jsonScalars says what each native type expects, and which kinds of JSON
// value other than a string it takes.
var jsonScalars = [...]struct{ expected, kinds string }{
	schema.KindASCII:     {"an ascii string", ""},
	schema.KindBigint:    {"a bigint value", "0"},
	schema.KindBlob:      {"a valid blob representation", ""},
	schema.KindBoolean:   {"a boolean value", "tf"},
	schema.KindCounter:   {"a bigint value", "0"},
	schema.KindDate:      {"a string representation of a date value", ""},
	schema.KindDecimal:   {"a decimal value", "0"},
	schema.KindDouble:    {"a double value", "0"},
	schema.KindDuration:  {"a string representation of a duration", ""},
	schema.KindFloat:     {"a float value", "0"},
	schema.KindInet:      {"a string representation of an inet value", ""},
	schema.KindInt:       {"an int value", "0"},
	schema.KindSmallint:  {"a short value", "0"},
	schema.KindText:      {"a UTF-8 string", ""},
	schema.KindTime:      {"a string representation of a time value", ""},
	schema.KindTimestamp: {"a long or a datestring representation of a timestamp value", "0"},
	schema.KindTimeUUID:  {"a string representation of a timeuuid", ""},
	schema.KindTinyint:   {"a byte value", "0"},
	schema.KindUUID:      {"a string representation of a uuid", ""},
	schema.KindVarint:    {"a varint value", "0"},
}

func (j JSON) native(t *schema.Type) ([]byte, error) {
	scalar := jsonScalars[t.Kind]
	if j.Kind == '"' {
		v, err := Parse(t, j.Text)
		if err != nil && (t.Kind == schema.KindBlob || t.Kind == schema.KindDecimal || t.Kind == schema.KindVarint) {
			err = fmt.Errorf("Value '%s' is not a valid %s representation: %w", j.Text, t, err)
		}
		return v, err
	}
	if strings.Contains(scalar.kinds, string(j.Kind)) {
		if v, err := Parse(t, j.Text); err == nil {
			return v, nil
		}
	}
	switch t.Kind {
	case schema.KindBlob, schema.KindVarint, schema.KindDecimal:
		return nil, fmt.Errorf("Value '%s' is not a valid %s representation", j.Text, t)
	default:
		return nil, j.unexpected(scalar.expected)
	}
}

func (j JSON) unexpected(expected string) error {
	got := map[jsontext.Kind]string{'"': "String", '0': "Integer", 't': "Boolean", 'f': "Boolean", '[': "List", '{': "Map", 'n': "null"}[j.Kind]
	switch {
	case j.Kind == '[' || j.Kind == '{':
		return fmt.Errorf("Expected %s, but got a %s", expected, got)
	case j.Kind == '0' && !isInteger(j.Text):
		got = "Double"
	}
	return fmt.Errorf("Expected %s, but got a %s: %s", expected, got, j.Text)
}

func (j JSON) elements(t *schema.Type) ([][]byte, error) {
	switch n := len(j.Elems); {
	case j.Kind != '[' && t.Kind == schema.KindSet:
		return nil, j.unexpected("a list (representing a set)")
	case j.Kind != '[' && t.Kind == schema.KindTuple:
		return nil, j.unexpected("a list representation of a tuple")
	case j.Kind != '[':
		return nil, j.unexpected("a list")
	case t.Kind == schema.KindTuple && n > len(t.Elems):
		return nil, fmt.Errorf("Tuple contains extra items (expected %d, got %d)", len(t.Elems), n)
	case t.Kind == schema.KindTuple && n < len(t.Elems):
		return nil, fmt.Errorf("Tuple is missing items (expected %d, got %d)", len(t.Elems), n)
	case t.Kind == schema.KindVector && n != t.Dimension:
		return nil, fmt.Errorf("List had incorrect size: expected %d but given %d", t.Dimension, n)
	}
	parts := make([][]byte, len(j.Elems))
	for i, elem := range j.Elems {
		v, err := elem.Value(t.Elems[i%len(t.Elems)])
		switch {
		case err != nil:
			return nil, err
		case t.Kind == schema.KindVector && (v == nil || len(v) < t.Elems[0].Stride()):
			return nil, errors.New("Invalid null element in list")
		case v == nil && t.Kind != schema.KindTuple:
			return nil, fmt.Errorf("Invalid null element in %s", t.Kind)
		}
		parts[i] = v
	}
	return parts, nil
}

func (j JSON) entries(t *schema.Type) ([][]byte, error) {
	var parts [][]byte
	for i, name := range j.Names {
		key, err := JSON{Kind: '"', Text: name}.Value(t.Elems[0])
		if err != nil {
			return nil, err
		}
		v, err := j.Elems[i].Value(t.Elems[1])
		if err != nil {
			return nil, err
		}
		if v == nil {
			return nil, errors.New("Invalid null value in map")
		}
		parts = append(parts, key, v)
	}
	return parts, nil
}

func (j JSON) fields(t *schema.Type) ([][]byte, error) {
	parts := make([][]byte, len(t.Elems))
	for i, name := range j.Names {
		field := t.Field(ColumnName(name))
		if field < 0 {
			return nil, fmt.Errorf("Unknown field '%s' in value of user defined type %s", ColumnName(name), t.Name)
		}
		var err error
		if parts[field], err = j.Elems[i].Value(t.Elems[field]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}
