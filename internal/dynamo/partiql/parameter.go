package partiql

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// DecodeParameter returns the value of a parameter's JSON. It is not decoded with
// its request, because in a batch a bad one fails only its own statement.
func DecodeParameter(raw jsontext.Value) (v item.Value, err error) {
	err = json.Unmarshal(raw, &v, jsontext.AllowDuplicateNames(true))
	if e, ok := errors.AsType[*fault.Error](err); ok {
		err = e // without the decoder's own words
	}
	switch {
	case fault.Is(err, fault.Validation):
		return v, cmp.Or(checkExponents(raw), fault.Older(err))
	case err == nil && !v.Exists():
		return v, item.ErrNoType
	}
	return v, err
}

// checkExponents refuses a parameter whose first bad number has an exponent
// that PartiQL cannot read. Other operations call such a number out of range.
func checkExponents(raw jsontext.Value) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true))
	name := ""
	for d.StackDepth() <= 2*item.MaxDepth { // a value and its list or map are a level each
		t, err := d.ReadToken()
		if err != nil {
			break
		}
		switch container, position := d.StackIndex(d.StackDepth()); {
		case t.Kind() != '"':
		case container == '{' && position%2 == 1:
			name = t.String()
		case name == string(item.Number) || name == string(item.NumberSet):
			if _, ok := scaleOf(t.String()); !ok {
				return fault.Invalid("The parameter cannot be converted to a numeric value: %s", t.String())
			}
			if _, err := item.ParseNumber(t.String()); err != nil {
				return nil
			}
		}
	}
	return nil
}
