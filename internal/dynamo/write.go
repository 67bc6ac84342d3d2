package dynamo

import (
	"cmp"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

type writeKind int

const (
	putKind writeKind = iota
	updateKind
	deleteKind
	checkKind
)

// The values of ReturnValues.
const (
	returnNone       = "NONE"
	returnAllOld     = "ALL_OLD"
	returnAllNew     = "ALL_NEW"
	returnUpdatedOld = "UPDATED_OLD"
	returnUpdatedNew = "UPDATED_NEW"
)

// A write is the parameters of a write of any kind, alone or in a transaction.
type write struct {
	TableName *string
	Item, Key item.Item
	expr.Placeholders
	ConditionExpression, UpdateExpression *string

	Expected            map[string]expr.Expectation
	ConditionalOperator string
	AttributeUpdates    map[string]expr.AttributeUpdate

	ReturnValuesOnConditionCheckFailure string
}

func (w *write) constrain(v *constraints, kind writeKind) {
	v.table("tableName", w.TableName)
	if kind == putKind {
		v.required("item", w.Item != nil)
	} else {
		v.required("key", w.Key != nil)
	}
	if kind == checkKind {
		v.required("conditionExpression", w.ConditionExpression != nil)
	}
	v.oneOf("conditionalOperator", w.ConditionalOperator, "OR", "AND")
	v.oneOf("returnValuesOnConditionCheckFailure", w.ReturnValuesOnConditionCheckFailure, returnAllOld, returnNone)
}

func (w *write) checkParameters(kind writeKind) error {
	absent := "ConditionExpression is null"
	if kind == updateKind {
		absent = "UpdateExpression and ConditionExpression are null"
	}
	expression := w.ConditionExpression != nil || w.UpdateExpression != nil
	return cmp.Or(
		checkStyle(
			[]parameter{{"AttributeUpdates", w.AttributeUpdates != nil}, {"Expected", w.Expected != nil}, {"ConditionalOperator", w.ConditionalOperator != ""}},
			[]parameter{{"UpdateExpression", w.UpdateExpression != nil}, {"ConditionExpression", w.ConditionExpression != nil}}),
		w.Check(expression, expression, absent))
}

func (w *write) update() (expr.Update, error) {
	if w.AttributeUpdates != nil {
		return expr.TranslateUpdates(w.AttributeUpdates)
	}
	return w.ParseUpdate(w.UpdateExpression)
}

func (w *write) condition() (*expr.Condition, error) {
	if w.ConditionExpression != nil {
		return w.ParseCondition("ConditionExpression", w.ConditionExpression)
	}
	return expr.Translate(w.Expected, expr.Operator(w.ConditionalOperator))
}

// planWrite leaves it to the caller to Check the write against its table.
func (c *call) planWrite(w *write, kind writeKind) (planned *store.Write, err error) {
	if err := w.checkParameters(kind); err != nil {
		return nil, err
	}
	planned = &store.Write{Key: w.Key, Delete: kind == deleteKind}
	switch kind {
	case putKind:
		planned.Key, planned.Put = w.Item, w.Item
	case updateKind:
		planned.Update = new(expr.Update)
		if *planned.Update, err = w.update(); err != nil {
			return nil, err
		}
	}
	if planned.Condition, err = w.condition(); err != nil {
		return nil, err
	}
	if err := w.CheckUsed(); err != nil {
		return nil, err
	}
	needed := auth.Modify
	if kind == checkKind {
		needed = auth.Select
	}
	if w.ReturnValuesOnConditionCheckFailure == returnAllOld {
		err = c.authorise(auth.Select, *w.TableName)
	}
	if err == nil {
		planned.Table, err = c.table(*w.TableName, needed)
	}
	return planned, err
}

// withholdItem takes the item out of a failed condition's error, unless it was asked for.
func withholdItem(err error, returnValues string) {
	if e, ok := errors.AsType[*fault.Error](err); ok && e != nil && e.Type == fault.ConditionFailed && returnValues != returnAllOld {
		e.Item = nil
	}
}

type writeRequest struct {
	write
	meter
	ReturnValues string
}

func (c *call) putItem(in *writeRequest) (any, error)    { return c.writeItem(in, putKind) }
func (c *call) updateItem(in *writeRequest) (any, error) { return c.writeItem(in, updateKind) }
func (c *call) deleteItem(in *writeRequest) (any, error) { return c.writeItem(in, deleteKind) }

func (c *call) writeItem(in *writeRequest, kind writeKind) (any, error) {
	var v constraints
	in.write.constrain(&v, kind)
	in.meter.constrain(&v)
	if v.oneOf("returnValues", in.ReturnValues, returnAllNew, returnUpdatedOld, returnAllOld, returnNone, returnUpdatedNew); v != nil {
		return nil, v.err()
	}
	returns := cmp.Or(in.ReturnValues, returnNone)
	if kind != updateKind && returns != returnNone && returns != returnAllOld {
		return nil, fault.Invalid("ReturnValues can only be ALL_OLD or NONE")
	}
	w, err := c.planWrite(&in.write, kind)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(w.Check(), c.authoriseReturn(w, returns)); err != nil {
		return nil, err
	}
	o, err := in.apply(c, w)
	if withholdItem(err, in.ReturnValuesOnConditionCheckFailure); err != nil {
		return nil, err
	}
	attributes, err := returned(w, o, returns)
	c.add("Attributes", attributes)
	return in.report(w.Table), err
}

// authoriseReturn keeps a role that may only write from reading through its writes.
func (c *call) authoriseReturn(w *store.Write, returns string) error {
	if returns == returnNone {
		return nil
	}
	return c.authorise(auth.Select, w.Table.Name)
}

// returned gives the JSON that ReturnValues asks for, or nil if there is nothing to show.
func returned(w *store.Write, o store.Outcome, returns string) (attributes jsontext.Value, err error) {
	switch {
	case returns == returnAllOld:
		return o.Old.JSON(), nil
	case returns == returnAllNew:
		return o.New.JSON(), nil
	case returns == returnUpdatedOld && len(w.Update.Paths) > 0:
		attributes, err = project(o.Old, w.Update.Paths)
	case returns == returnUpdatedNew && len(w.Update.Assigned()) > 0:
		attributes, err = project(o.New, w.Update.Assigned())
	}
	if string(attributes) == "{}" {
		return nil, err
	}
	return attributes, err
}
