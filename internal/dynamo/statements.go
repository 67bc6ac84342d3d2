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
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// A statement is PartiQL with its parameters.
type statement struct {
	Statement                           *string
	Parameters                          []item.Value
	ConsistentRead                      bool
	ReturnValuesOnConditionCheckFailure string
}

func (s *statement) parse() (*partiql.Statement, error) {
	var v constraints
	v.required("statement", s.Statement != nil)
	if s.Parameters != nil {
		v.count("parameters", true, len(s.Parameters), 1, unbounded)
	}
	if v.oneOf("returnValuesOnConditionCheckFailure", s.ReturnValuesOnConditionCheckFailure, returnAllOld, returnNone); v != nil {
		return nil, v.err()
	}
	return partiql.Parse(*s.Statement, s.Parameters)
}

// keyOf returns the one item that a WHERE clause names.
func keyOf(t *catalog.Table, where *expr.Condition) (key item.Item, err error) {
	for _, term := range where.Conjuncts() {
		if name, test, err := keyTest(term); err == nil && test.Operator == expr.Equal && t.Keys.Has(name) {
			key = key.With(name, test.Values[0])
		}
	}
	if len(key) < len(t.Keys) {
		return nil, fault.Invalid("Where clause does not contain a mandatory equality on all key attributes")
	}
	return key, t.Keys.CheckKey(key)
}

// planStatement turns anything but a SELECT into a write.
func (c *call) planStatement(in *statement, s *partiql.Statement) (*store.Write, error) {
	needed := auth.Modify
	if s.Kind == partiql.Exists {
		needed = auth.Select
	}
	t, err := c.table(s.Table, needed)
	if err == nil && (s.Returning != "" || in.ReturnValuesOnConditionCheckFailure == returnAllOld) {
		err = c.authorise(auth.Select, s.Table)
	}
	if err != nil {
		return nil, err
	}
	w := &store.Write{Table: t, Condition: s.Where, Delete: s.Kind == partiql.Delete}
	missing := expr.Test(expr.NotExists, expr.Attribute(t.Keys[0].Name))
	switch s.Kind {
	case partiql.Insert:
		w.Key, w.Put, w.Condition = s.Item, s.Item, missing
		return w, w.Check()
	case partiql.Update:
		w.Update = &s.Update
	case partiql.Delete:
		w.Condition = expr.Join(expr.Or, missing, s.Where)
	}
	if w.Key, err = keyOf(t, s.Where); err != nil {
		return nil, err
	}
	return w, w.Check()
}

var errDuplicateItem = fault.New(fault.DuplicateItem, "Duplicate primary key exists in table")

// runWrite returns what the statement's RETURNING clause asks for.
func (c *call) runWrite(in *statement, s *partiql.Statement, m *meter) (jsontext.Value, error) {
	if s.Kind == partiql.Exists {
		return nil, fault.Invalid("EXISTS can only be used in ExecuteTransaction write requests")
	}
	w, err := c.planStatement(in, s)
	if err != nil {
		return nil, err
	}
	o, err := m.apply(c, w)
	if s.Kind == partiql.Insert && fault.Is(err, fault.ConditionFailed) {
		return nil, errDuplicateItem
	}
	if withholdItem(err, in.ReturnValuesOnConditionCheckFailure); err != nil {
		return nil, err
	}
	return returned(w, o, s.Returning)
}

func (c *call) executeStatement(in *struct {
	statement
	meter
	Limit     *int
	NextToken []byte
}) (any, error) {
	var v constraints
	in.constrain(&v)
	v.between("limit", in.Limit, 1, unbounded)
	s, err := in.parse()
	if err := cmp.Or(v.err(), err); err != nil {
		return nil, err
	}
	out := struct {
		NextToken        []byte
		ConsumedCapacity *consumedCapacity
	}{}
	err = c.addItems(func() (err error) {
		if s.Kind == partiql.Select {
			p := &page{Selection: store.Selection{Consistent: in.ConsistentRead, Limit: *cmp.Or(in.Limit, new(0))}}
			out.NextToken, err = c.runSelect(s, p, in.NextToken, &in.meter)
			return err
		}
		attributes, err := c.runWrite(&in.statement, s, &in.meter)
		c.reply = append(c.reply, attributes...)
		return err
	})
	out.ConsumedCapacity = sole(in.consumed())
	return out, err
}

// parseAll parses the statements of a batch or transaction, which must all read or all write.
func parseAll(field string, all []statement, limit int, m *meter) (parsed []*partiql.Statement, errs []error, reads bool, err error) {
	var v constraints
	m.constrain(&v)
	if v.count(field, all != nil, len(all), 1, limit); v != nil {
		return nil, nil, false, v.err()
	}
	parsed, errs = make([]*partiql.Statement, len(all)), make([]error, len(all))
	writes := false
	for i := range all {
		if parsed[i], errs[i] = all[i].parse(); errs[i] == nil {
			reads, writes = reads || parsed[i].Kind == partiql.Select, writes || parsed[i].Kind != partiql.Select
		}
	}
	if reads && writes {
		err = fault.Invalid("Read and write statements cannot be mixed in one request")
	}
	return parsed, errs, reads, err
}

type statementResponse struct {
	TableName string
	Item      jsontext.Value
	Error     *reason
}

func (c *call) batchExecuteStatement(in *struct {
	Statements []statement
	meter
}) (any, error) {
	parsed, malformed, reads, err := parseAll("statements", in.Statements, maxBatchWrites, &in.meter)
	if err != nil {
		return nil, err
	}
	responses := make([]statementResponse, len(parsed))
	run := c.runWrite
	if reads {
		run = c.runLookup
	}
	for i, s := range parsed { // in turn, since two may name one item
		r, err := &responses[i], malformed[i]
		if err == nil {
			r.TableName = s.Table
			r.Item, err = run(&in.Statements[i], s, &in.meter)
		}
		if err != nil {
			r.Error = reasonOf(exception(err))
		}
	}
	return struct {
		Responses        []statementResponse
		ConsumedCapacity []*consumedCapacity
	}{responses, in.consumed()}, nil
}

func (c *call) executeTransaction(in *struct {
	TransactStatements []statement
	idempotent
	meter
}) (any, error) {
	var v constraints
	in.idempotent.constrain(&v)
	parsed, malformed, reads, err := parseAll("transactStatements", in.TransactStatements, maxTransactionItems, &in.meter)
	if err := cmp.Or(v.err(), err, cmp.Or(malformed...)); err != nil {
		return nil, err
	}
	responses := []itemResponse{}
	if reads {
		responses, err = c.readStatements(parsed, &in.meter)
	} else {
		err = c.writeStatements(in.TransactStatements, parsed, in.ClientRequestToken, &in.meter)
	}
	return struct {
		Responses        []itemResponse
		ConsumedCapacity []*consumedCapacity
	}{responses, in.consumed()}, err
}

func (c *call) writeStatements(all []statement, parsed []*partiql.Statement, token *string, m *meter) (err error) {
	writes, returns := make([]*store.Write, len(all)), make([]string, len(all))
	for i, s := range parsed {
		if s.Returning != "" {
			return fault.Invalid("RETURNING clause is not supported in ExecuteTransaction")
		}
		if writes[i], err = c.planStatement(&all[i], s); err != nil {
			return err
		}
		returns[i] = all[i].ReturnValuesOnConditionCheckFailure
	}
	err = m.transact(c, writes, returns, token)
	cancelled, ok := errors.AsType[*fault.Error](err)
	if !ok || cancelled.Reasons == nil {
		return err
	}
	reasons := slices.Clone(cancelled.Reasons)
	for i, r := range reasons {
		if r != nil && r.Type == fault.ConditionFailed && parsed[i].Kind == partiql.Insert {
			reasons[i] = errDuplicateItem
		}
	}
	return store.Cancel(reasons)
}
