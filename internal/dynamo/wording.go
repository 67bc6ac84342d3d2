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

// currentTableName returns the violations of a table's name, which is measured in characters.
func currentTableName(name string) (v constraints) {
	if name == "" {
		v.length("TableName", name, 0, 1, maxNameLength)
		return v
	}
	v.namePattern("tableName", name)
	v.length("tableName", name, utf8.RuneCountInString(name), minNameLength, maxNameLength)
	return v
}

// tableNameError refuses a name for its length or, failing that, for its pattern.
func tableNameError(name string) error {
	v := currentTableName(name)
	return v[max(0, len(v)-1):].err()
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
	name := tableNameError(*in.TableName)
	if kind == updateKind {
		name = currentTableName(*in.TableName).err()
	}
	return cmp.Or(name, fault.Enveloped(conditionalOperatorError(in.ConditionalOperator)), in.currentEnums(kind).err(), fault.Enveloped(err))
}

func (in *writeRequest) currentEnums(kind writeKind) (v constraints) {
	v.capacityReport(in.ReturnConsumedCapacity)
	if in.ReturnValues != "" && !slices.Contains(returnValues, in.ReturnValues) {
		violation := unnamedEnum("ALL_OLD, UPDATED_OLD, ALL_NEW, UPDATED_NEW, NONE")
		if kind == updateKind {
			return constraints{violation}
		}
		v = append(v, violation)
	}
	v.collectionReport(in.ReturnItemCollectionMetrics)
	v.failureReport("", in.ReturnValuesOnConditionCheckFailure)
	return v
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
