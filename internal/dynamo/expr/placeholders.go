package expr

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// maxPlaceholderSize is AWS's limit on a placeholder.
const maxPlaceholderSize = 255

// Placeholders are a request's substitutions. Its expressions are parsed through
// them, because each must be used by some expression.
type Placeholders struct {
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues Values

	used map[string]bool
}

// Values are the values that stand behind placeholders.
type Values map[string]item.Value

// UnmarshalJSONFrom decodes the values, and names the one that is invalid.
func (v *Values) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	depth := d.StackDepth()
	err := json.UnmarshalDecode(d, (*map[string]item.Value)(v))
	if e, ok := errors.AsType[*fault.Error](err); ok && e.Type == fault.Validation {
		key := slices.Collect(d.StackPointer().Tokens())[depth]
		return fault.Invalid("ExpressionAttributeValues contains invalid value: %s for key %s", e.Message, key)
	}
	return err
}

// Check validates the placeholders before any parsing. The arguments say
// whether the request has an expression that could use each kind, and why not for values.
func (p *Placeholders) Check(usesNames, usesValues bool, whyNot string) error {
	switch {
	case p.ExpressionAttributeNames != nil && !usesNames:
		return fault.Invalid("ExpressionAttributeNames can only be specified when using expressions")
	case p.ExpressionAttributeValues != nil && !usesValues:
		return fault.Invalid("ExpressionAttributeValues can only be specified when using expressions: %s", whyNot)
	}
	if err := checkKeys("ExpressionAttributeNames", '#', p.ExpressionAttributeNames); err != nil {
		return err
	}
	for key, name := range p.ExpressionAttributeNames {
		if err := item.CheckName(name); err != nil {
			return fault.Invalid("ExpressionAttributeNames contains invalid value: %v for key %s", err, key)
		}
	}
	return checkKeys("ExpressionAttributeValues", ':', p.ExpressionAttributeValues)
}

func checkKeys[V any](parameter string, sigil byte, m map[string]V) error {
	if m != nil && len(m) == 0 {
		return fault.Invalid("%s must not be empty", parameter)
	}
	for key := range m {
		if len(key) > maxPlaceholderSize {
			return fault.Invalid("%s contains invalid key: The expression attribute map contains a key that is too long; size of key: %d", parameter, len(key))
		}
		if len(key) < 2 || key[0] != sigil || wordEnd(key, 1) != len(key) {
			return fault.Invalid("%s contains invalid key: Syntax error; key: %q", parameter, key)
		}
	}
	return nil
}

// CheckUsed refuses placeholders that no parsed expression has used.
func (p *Placeholders) CheckUsed() error {
	if len(p.used) == len(p.ExpressionAttributeNames)+len(p.ExpressionAttributeValues) {
		return nil
	}
	isUsed := func(key string) bool { return p.used[key] }
	parameter, unused := "ExpressionAttributeNames", slices.DeleteFunc(slices.Sorted(maps.Keys(p.ExpressionAttributeNames)), isUsed)
	if len(unused) == 0 {
		parameter, unused = "ExpressionAttributeValues", slices.DeleteFunc(slices.Sorted(maps.Keys(p.ExpressionAttributeValues)), isUsed)
	}
	return fault.Invalid("Value provided in %s unused in expressions: keys: {%s}", parameter, strings.Join(unused, ", "))
}

func (p *Placeholders) use(key string) {
	if p.used == nil {
		p.used = map[string]bool{}
	}
	p.used[key] = true
}
