package expr

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// maxPlaceholderSize is AWS's limit on a placeholder.
const maxPlaceholderSize = 255

// Placeholders are a request's substitutions. Its expressions are parsed through
// them, because each must be used by some expression.
type Placeholders struct {
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues map[string]item.InputValue

	used map[string]bool
}

// Check validates the placeholders before any parsing. The arguments say
// whether the request has an expression that could use each kind, and why not for values.
func (p *Placeholders) Check(usesNames, usesValues bool, whyNot string) error {
	switch {
	case p.ExpressionAttributeNames != nil && !usesNames:
		return fault.Invalid("ExpressionAttributeNames can only be specified when using expressions")
	case p.ExpressionAttributeValues != nil && !usesValues:
		const message = "ExpressionAttributeValues can only be specified when using expressions"
		return fault.WithOlder(fault.Invalid(message), message+": "+whyNot)
	}
	return cmp.Or(
		checkEntries("ExpressionAttributeNames", '#', p.ExpressionAttributeNames, checkName),
		checkEntries("ExpressionAttributeValues", ':', p.ExpressionAttributeValues, checkValue))
}

func checkName(key, name string) error {
	if err := item.CheckName(name); err != nil {
		return fault.Invalid("ExpressionAttributeNames contains invalid value: %v for key %s", err, key)
	}
	return nil
}

func checkValue(key string, v item.InputValue) error {
	if _, err := v.Check(); err != nil {
		return fault.WithOlder(err, fmt.Sprintf("ExpressionAttributeValues contains invalid value: %v for key %s", fault.Older(err), key))
	}
	return nil
}

// checkEntries returns the error of the least key that has one, so that a request always gets the same.
func checkEntries[V any](parameter string, sigil byte, m map[string]V, check func(key string, v V) error) (first error) {
	if m != nil && len(m) == 0 {
		return fault.Invalid("%s must not be empty", parameter)
	}
	var firstKey string
	for key, v := range m {
		if first != nil && key > firstKey {
			continue
		}
		if err := cmp.Or(checkKey(parameter, sigil, key), check(key, v)); err != nil {
			first, firstKey = err, key
		}
	}
	return first
}

func checkKey(parameter string, sigil byte, key string) error {
	switch {
	case len(key) > maxPlaceholderSize:
		return fault.Invalid("%s contains invalid key: The expression attribute map contains a key that is too long; size of key: %d", parameter, len(key))
	case len(key) < 2 || key[0] != sigil || wordEnd(key, 1) != len(key):
		return fault.Invalid("%s contains invalid key: Syntax error; key: %q", parameter, key)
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
