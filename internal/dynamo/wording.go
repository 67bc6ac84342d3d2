package dynamo

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// AWS's current validation layer reports violations of the model in another order and
// other words than the older one, whose are those of type constraints. Both refuse the
// same requests, so this file is reached only once a request has been refused.

// maxCurrentNesting is the depth of JSON beyond which the current layer hands a request
// to the older one, as it does a request that lacks a required member.
const maxCurrentNesting = 127

func nestedTooDeep(body []byte) bool {
	d := jsontext.NewDecoder(bytes.NewReader(body), jsontext.AllowDuplicateNames(true))
	for d.StackDepth() <= maxCurrentNesting {
		if _, err := d.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// tableNameError refuses a name for its length in characters or, failing that, for its pattern.
func tableNameError(name string) error {
	var v constraints
	if name != "" {
		v.length("tableName", name, utf8.RuneCountInString(name), minNameLength, maxNameLength)
	}
	if v == nil {
		v.name("tableName", &name)
	}
	return v.err()
}

// unnamedEnum is the violation of an enum that the current layer reports without its field.
func unnamedEnum(values string) string {
	return "Failed to satisfy constraint: Member must satisfy enum value set: [" + values + "]"
}

func conditionalOperatorError(operator string) error {
	if operator == "" || slices.Contains(conditionalOperators, operator) {
		return nil
	}
	return fault.Invalid("%s", unnamedEnum("ALL, OR")) // AWS does say ALL, and means AND
}

// reword turns what is wrong with a write, before its table is looked up, into what AWS says of it.
func (in *writeRequest) reword(err error, kind writeKind, body []byte) error {
	if in.TableName == nil || !in.subject(kind).Present() || nestedTooDeep(body) {
		return fault.Older(err)
	}
	operator := fault.Enveloped(conditionalOperatorError(in.ConditionalOperator))
	if kind != updateKind {
		return cmp.Or(tableNameError(*in.TableName), operator, fault.Enveloped(err))
	}
	// UpdateItem lists all that is wrong with the name, and reports ReturnValues alone.
	var name, returns constraints
	name.name("tableName", in.TableName)
	if !slices.Contains(returnValues, in.returns()) {
		returns = constraints{unnamedEnum("ALL_OLD, UPDATED_OLD, ALL_NEW, UPDATED_NEW, NONE")}
	}
	return cmp.Or(name.err(), operator, returns.err(), fault.Enveloped(err))
}

// reword turns a GetItem's violations into what AWS says of them.
func (g *get) reword(v constraints) error {
	if g.TableName == nil || !g.Key.Present() {
		return v.err()
	}
	return cmp.Or(tableNameError(*g.TableName), v.err())
}

// reword turns a Query's or Scan's violations into what AWS says of them.
func (in *paging) reword(v constraints) error {
	if in.TableName == nil {
		return v.err()
	}
	return cmp.Or(tableNameError(*in.TableName), conditionalOperatorError(in.ConditionalOperator), v.err())
}
