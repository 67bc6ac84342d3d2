package item

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"
)

// An Input is an item or key as a request gives it. Decoding fails only for JSON of the
// wrong shape. What is wrong with the values waits for Check, because AWS reports some
// other faults of a request first.
type Input struct {
	item Item
	err  error
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (in *Input) UnmarshalJSONFrom(from *jsontext.Decoder) (err error) {
	if from.PeekKind() == 'n' {
		return from.SkipValue()
	}
	d := decoder{Decoder: from, maxDepth: MaxDepth}
	in.item, err = d.item(1)
	in.err = cmp.Or(in.item.checkNames(), d.invalid, d.badName)
	return err
}

// MarshalJSON returns an input that has passed Check as the API spells it.
func (in Input) MarshalJSON() ([]byte, error) { return in.item.AppendJSON(nil), in.err }

// Present reports whether the request has the item at all.
func (in Input) Present() bool { return in.item != nil }

// Check returns the item, which is nil if the request has none, or what is wrong with it.
func (in Input) Check() (Item, error) {
	if in.err != nil {
		return nil, in.err
	}
	return in.item, nil
}

func (it Item) checkNames() error {
	for i := range it {
		if err := CheckName(it[i].Name); err != nil {
			return err
		}
	}
	return nil
}

// maxOperandDepth is the depth that AWS allows a value outside an item, as in a transaction's
// condition. A single write's operands, and what any update makes, are held to MaxDepth.
const maxOperandDepth = MaxDepth + 1

// An InputValue is to an operand of a condition or update what an Input is to an item.
type InputValue struct {
	value Value
	err   error
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (in *InputValue) UnmarshalJSONFrom(from *jsontext.Decoder) (err error) {
	if from.PeekKind() == 'n' {
		return from.SkipValue()
	}
	d := decoder{Decoder: from, maxDepth: maxOperandDepth}
	in.value, err = d.value(1)
	in.err = cmp.Or(d.invalid, d.badName)
	return err
}

// Present reports whether the request has the value at all.
func (in InputValue) Present() bool { return in.value.Exists() || in.err != nil }

// TooDeep reports whether the value has more levels than an item may.
func (in InputValue) TooDeep() bool { return in.value.Depth() > MaxDepth }

// Check returns the value, or what is wrong with it, which may be that there is none.
func (in InputValue) Check() (Value, error) {
	switch {
	case in.err != nil:
		return Value{}, in.err
	case !in.value.Exists():
		return Value{}, ErrNoType
	}
	return in.value, nil
}
