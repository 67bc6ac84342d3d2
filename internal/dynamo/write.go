package dynamo

import (
	"cmp"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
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

// The values of two enums, in the order that AWS lists them.
var (
	returnValues         = []string{returnAllNew, returnUpdatedOld, returnAllOld, returnNone, returnUpdatedNew}
	conditionalOperators = []string{"OR", "AND"}
)

// A write is the parameters of a write of any kind, alone or in a transaction.
type write struct {
	TableName *string
	Item, Key item.Input
	expr.Placeholders
	ConditionExpression, UpdateExpression *string

	Expected            map[string]expr.Expectation
	ConditionalOperator string
	AttributeUpdates    map[string]expr.AttributeUpdate

	ReturnValuesOnConditionCheckFailure string
}

// subject returns the member that names the item.
func (w *write) subject(kind writeKind) item.Input {
	if kind == putKind {
		return w.Item
	}
	return w.Key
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

// parse checks all that needs no table, which the write is left without.
func (w *write) parse(kind writeKind) (*store.Write, error) {
	subject, invalid := w.subject(kind).Check()
	planned := &store.Write{Key: subject, Delete: kind == deleteKind}
	if kind == putKind {
		if invalid != nil {
			return nil, invalid
		}
		planned.Put = subject
	}
	err := w.checkParameters(kind)
	if err != nil {
		return nil, err
	}
	if kind == updateKind {
		planned.Update = new(expr.Update)
		if *planned.Update, err = w.update(); err != nil {
			return nil, err
		}
	}
	if planned.Condition, err = w.condition(); err != nil {
		return nil, err
	}
	return planned, cmp.Or(w.CheckUsed(), invalid) // a key's faults come after those of expressions
}

// checkSize refuses a write that is too large for any table.
func checkSize(w *store.Write) error {
	if w.Put.Size() > item.MaxSize {
		return catalog.ErrItemTooLarge
	}
	return nil
}

// writeTable returns the table of a write. It leaves it to the caller to checkWrite.
func (c *call) writeTable(w *write, kind writeKind) (*catalog.Table, error) {
	if w.ReturnValuesOnConditionCheckFailure == returnAllOld {
		if err := c.authorise(auth.Select, *w.TableName); err != nil {
			return nil, err
		}
	}
	if kind == checkKind {
		return c.table(*w.TableName, auth.Select)
	}
	return c.table(*w.TableName, auth.Modify)
}

// checkWrite refuses a write that no state of its item would allow, before its condition is tested.
func checkWrite(w *store.Write) error {
	if err := w.Check(); err != nil || w.Update == nil {
		return err
	}
	if w.Update.Size() > item.MaxSize {
		return expr.ErrUpdateTooLarge
	}
	if len(w.Table.Indexes) == 0 {
		return nil
	}
	var constants []item.Attribute
	for name, v := range w.Update.Constants() {
		constants = append(constants, item.Attribute{Name: name, Value: v})
	}
	return cmp.Or(checkScalars(w.Table, w.Update.Paths...), w.Table.CheckAssigned(item.New(constants...)))
}

// withholdItem takes the item out of a failed condition's error, unless it was asked for.
func withholdItem(err error, returns string) {
	if e, ok := errors.AsType[*fault.Error](err); ok && e != nil && e.Type == fault.ConditionFailed && returns != returnAllOld {
		e.Item = nil
	}
}

type writeRequest struct {
	write
	meter
	ReturnValues string
}

func (in *writeRequest) constrain(kind writeKind) error {
	var v constraints
	v.oneOf("conditionalOperator", in.ConditionalOperator, conditionalOperators...)
	v.capacityReport(in.ReturnConsumedCapacity)
	v.table("tableName", in.TableName)
	v.required("item", kind != putKind || in.Item.Present())
	v.oneOf("returnValues", in.ReturnValues, returnValues...)
	v.collectionReport(in.ReturnItemCollectionMetrics)
	v.failureReport("", in.ReturnValuesOnConditionCheckFailure)
	v.required("key", kind == putKind || in.Key.Present())
	return v.err()
}

func (in *writeRequest) returns() string { return cmp.Or(in.ReturnValues, returnNone) }

func (in *writeRequest) parse(kind writeKind) (*store.Write, error) {
	if err := in.constrain(kind); err != nil {
		return nil, err
	}
	if kind != updateKind && in.returns() != returnNone && in.returns() != returnAllOld {
		return nil, fault.Invalid("ReturnValues can only be ALL_OLD or NONE")
	}
	planned, err := in.write.parse(kind)
	if err != nil {
		return nil, err
	}
	if in.hasDeepOperand() {
		return nil, item.ErrTooDeep
	}
	return planned, nil
}

// hasDeepOperand reports whether a value has the one level too many that only a transaction lets pass.
func (in *writeRequest) hasDeepOperand() bool {
	for _, v := range in.ExpressionAttributeValues {
		if v.TooDeep() {
			return true
		}
	}
	for _, e := range in.Expected {
		if e.Value.TooDeep() || slices.ContainsFunc(e.AttributeValueList, item.InputValue.TooDeep) {
			return true
		}
	}
	for _, u := range in.AttributeUpdates {
		if u.Value.TooDeep() {
			return true
		}
	}
	return false
}

func (c *call) putItem(in *writeRequest) (any, error)    { return c.writeItem(in, putKind) }
func (c *call) updateItem(in *writeRequest) (any, error) { return c.writeItem(in, updateKind) }
func (c *call) deleteItem(in *writeRequest) (any, error) { return c.writeItem(in, deleteKind) }

func (c *call) writeItem(in *writeRequest, kind writeKind) (any, error) {
	w, err := in.parse(kind)
	if err != nil {
		return nil, in.reword(err, kind, c.body.Bytes())
	}
	if w.Table, err = c.writeTable(&in.write, kind); err != nil {
		return nil, cmp.Or(checkSize(w), err)
	}
	returns := in.returns()
	if err := cmp.Or(checkWrite(w), c.authoriseReturn(w, returns)); err != nil {
		return nil, err
	}
	o, err := c.writeAlone(&in.meter, w)
	if err != nil {
		withholdItem(err, in.ReturnValuesOnConditionCheckFailure)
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
func returned(w *store.Write, o store.Outcome, returns string) (jsontext.Value, error) {
	switch {
	case returns == returnAllOld:
		return o.Old.JSON(), nil
	case returns == returnAllNew:
		return o.New.JSON(), nil
	case returns == returnUpdatedOld && len(w.Update.Paths) > 0:
		return projectSome(o.Old, w.Update.Paths)
	case returns == returnUpdatedNew && len(w.Update.Paths) > 0: // the element that takes the place of a removed one counts, as on AWS
		return projectSome(o.New, w.Update.Paths)
	}
	return nil, nil
}
