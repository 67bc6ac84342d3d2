package item

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// ErrTooDeep refuses a value nested beyond MaxDepth.
var ErrTooDeep = fault.Invalid("Nesting Levels have exceeded supported limits: Attributes in the item have nested levels beyond supported limit")

// ErrNoType refuses a value that has none of the types.
var ErrNoType = fault.Invalid("Supplied AttributeValue is empty, must contain exactly one of the supported datatypes")

var (
	errManyTypes = fault.Invalid("Supplied AttributeValue has more than one datatypes set, must contain exactly one of the supported datatypes")
	errFalseNull = fault.Parameter("Null attribute value types must have the value of true")
)

// UnmarshalJSONFrom decodes and validates an item.
func (it *Item) UnmarshalJSONFrom(from *jsontext.Decoder) (err error) {
	if from.PeekKind() == 'n' {
		return from.SkipValue()
	}
	d := decoder{Decoder: from, maxDepth: MaxDepth}
	*it, err = d.item(1)
	return cmp.Or(d.invalid, err)
}

// UnmarshalJSONFrom decodes and validates a value.
func (v *Value) UnmarshalJSONFrom(from *jsontext.Decoder) (err error) {
	if from.PeekKind() == 'n' {
		return from.SkipValue()
	}
	d := decoder{Decoder: from, maxDepth: MaxDepth}
	*v, err = d.value(1)
	return cmp.Or(d.invalid, err)
}

// A decoder returns the errors of JSON that has the wrong shape. It notes the first
// invalid value and reads on, so that the rest of a request can be decoded.
type decoder struct {
	*jsontext.Decoder
	maxDepth int
	invalid  error
	// badName is apart from invalid, since stored items may have maps with any names.
	badName error
}

// refuse notes an error, which may be nil.
func (d *decoder) refuse(err error) {
	if d.invalid == nil {
		d.invalid = err
	}
}

func (d *decoder) expect(kinds string, want fault.Shape) (jsontext.Token, error) {
	token, err := d.ReadToken()
	if err == nil && strings.IndexByte(kinds, byte(token.Kind())) < 0 {
		err = fault.WrongType(token.Kind(), token.String(), want)
	}
	return token, err
}

// each calls member for each member of the object or array that opens with kind.
func (d *decoder) each(kind string, want fault.Shape, member func() error) error {
	if _, err := d.expect(kind, want); err != nil {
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

func (d *decoder) item(depth int) (Item, error) {
	attributes := make([]Attribute, 0, 4)
	err := d.each("{", fault.Map, func() error {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		a := Attribute{Name: token.String()}
		if a.Name == "" {
			d.badName = errEmptyName
		}
		a.Value, err = d.value(depth)
		attributes = append(attributes, a)
		return err
	})
	return New(attributes...), err
}

func (d *decoder) value(depth int) (v Value, err error) {
	switch {
	case depth > d.maxDepth:
		d.refuse(ErrTooDeep)
		return v, d.SkipValue()
	case d.PeekKind() == 'n':
		d.refuse(ErrNoType)
		return v, d.SkipValue()
	}
	err = d.each("{", fault.AttributeValue, func() error {
		name, err := d.ReadValue()
		if err != nil {
			return err
		}
		known := slices.IndexFunc(Types, func(t Type) bool { return string(name[1:len(name)-1]) == string(t) })
		if known < 0 || d.PeekKind() == 'n' {
			return d.SkipValue()
		}
		if v.Exists() {
			d.refuse(errManyTypes)
		}
		v, err = d.content(Types[known], depth)
		return err
	})
	if err == nil && !v.Exists() {
		d.refuse(ErrNoType)
	}
	return v, err
}

func (d *decoder) content(t Type, depth int) (v Value, err error) {
	v.Type = t
	switch t {
	case String, Number, Binary:
		return d.scalar(t)
	case Bool, Null:
		var token jsontext.Token
		if token, err = d.expect("tf", fault.Boolean); err != nil {
			return v, err
		}
		v.Text = token.String()
		if t == Null && !token.Bool() {
			d.refuse(errFalseNull)
		}
	case Map:
		v.Map, err = d.item(depth + 1)
	case List:
		err = d.each("[", fault.List, func() error {
			member, err := d.value(depth + 1)
			v.List = append(v.List, member)
			return err
		})
	default:
		return d.set(t)
	}
	return v, err
}

func (d *decoder) set(t Type) (Value, error) {
	var members []Value
	err := d.each("[", fault.List, func() error {
		member, err := d.scalar(t.Member())
		members = append(members, member)
		return err
	})
	if err != nil || d.invalid != nil {
		return Value{Type: t}, err
	}
	set, err := NewSet(t, members)
	d.refuse(err)
	return set, nil
}

func (d *decoder) scalar(t Type) (Value, error) {
	want := fault.String
	if t == Binary {
		want = fault.Blob
	}
	token, err := d.expect(`"`, want)
	if err != nil {
		return Value{}, err
	}
	text := token.String()
	switch t {
	case Number:
		number, err := ParseNumber(text)
		d.refuse(err)
		text = number.Text
	case Binary:
		raw, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return Value{}, fault.Base64(text)
		}
		text = string(raw)
	}
	return Value{Type: t, Text: text}, nil
}
