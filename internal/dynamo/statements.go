package dynamo

import (
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// A statementRequest is PartiQL with its parameters, alone or in a batch or transaction.
type statementRequest struct {
	Statement                           *string
	Parameters                          []jsontext.Value
	ConsistentRead                      bool
	ReturnValuesOnConditionCheckFailure string
}

// constrain is given the statement's place in its request, such as "statements.1.member.".
func (in *statementRequest) constrain(v *constraints, place string) {
	if v.required(place+"statement", in.Statement != nil) {
		v.length(place+"statement", *in.Statement, utf8.RuneCountInString(*in.Statement), 1, partiql.MaxLength)
	}
	if in.Parameters != nil {
		v.count(place+"parameters", true, len(in.Parameters), 1, unbounded)
	}
	v.failureReport(place, in.ReturnValuesOnConditionCheckFailure)
}

func (in *statementRequest) parameters() (values []item.Value, err error) {
	values = make([]item.Value, len(in.Parameters))
	for i, raw := range in.Parameters {
		if values[i], err = partiql.DecodeParameter(raw); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// A statement is one that has been parsed. Its table and key are filled in as they are found.
type statement struct {
	*partiql.Statement
	request    *statementRequest
	parameters []item.Value
	table      *catalog.Table
	key        item.Item // of the one item that it reads or writes
}

func (in *statementRequest) parse(parameters []item.Value) (*statement, error) {
	parsed, err := partiql.Parse(*in.Statement, parameters)
	if err != nil {
		return nil, err
	}
	return &statement{Statement: parsed, request: in, parameters: parameters}, nil
}

// open returns a statement that is not in a transaction, with its table.
func (in *statementRequest) open(c *call) (*statement, error) {
	parameters, err := in.parameters()
	if err != nil {
		return nil, err
	}
	s, err := in.parse(parameters)
	if err != nil {
		return nil, err
	}
	if s.Kind == partiql.Exists {
		return nil, partiql.ErrExists
	}
	return s, s.findTable(c)
}

// findTable also checks that the caller may do all that the statement does.
func (s *statement) findTable(c *call) (err error) {
	needed := auth.Modify
	if s.Kind == partiql.Select || s.Kind == partiql.Exists {
		needed = auth.Select
	}
	if s.Returning != "" || s.request.ReturnValuesOnConditionCheckFailure == returnAllOld {
		if err := c.authorise(auth.Select, s.Table); err != nil {
			return err
		}
	}
	s.table, err = c.table(s.Table, needed)
	return err
}

func (s *statement) findKey() (err error) {
	s.key, err = s.Key(s.table.Keys)
	return err
}

// errNoLookup refuses a SELECT that does not name one item of a table.
func errNoLookup(operation string) error {
	return fault.Invalid("Select statements within %s must specify the primary key in the where clause.", operation)
}

func (s *statement) lookup() store.Lookup { return store.Lookup{Table: s.table, Key: s.key} }

// selected returns what a SELECT shows of the item that it names, or nil.
func (s *statement) selected(found item.Stored) (jsontext.Value, error) {
	switch it, err := found.Item(); {
	case err != nil || !s.Where.Holds(it):
		return nil, err
	case s.Columns != nil:
		return expr.Flatten(s.Columns, it).AppendJSON(nil), nil
	}
	return found.JSON(), nil
}

// write returns the write, not yet checked, that anything but a SELECT comes to.
func (s *statement) write() *store.Write {
	w := &store.Write{Table: s.table, Key: s.key, Condition: s.Where}
	missing := expr.Test(expr.NotExists, expr.Attribute(s.table.Keys[0].Name))
	switch s.Kind {
	case partiql.Insert:
		w.Key, w.Put = s.Item, s.Item
		w.Condition = missing
	case partiql.Update:
		w.Update = &s.Update
	case partiql.Delete:
		w.Delete = true
		w.Condition = expr.Join(expr.Or, missing, s.Where)
	}
	return w
}

// access is for a statement that names one item.
func (s *statement) access(c *call) testcontrol.Access {
	if s.Kind == partiql.Select {
		return c.readAccess(s.table, nil, s.request.ConsistentRead)
	}
	return c.writeAccess(s.write())
}

var errDuplicateItem = fault.New(fault.DuplicateItem, "Duplicate primary key exists in table")

// runWrite returns what the statement's RETURNING clause asks for, or nil if there is nothing to show.
// Apply makes the write.
func (s *statement) runWrite(apply func(*store.Write) (store.Outcome, error)) (jsontext.Value, error) {
	w := s.write()
	if err := checkWrite(w); err != nil {
		return nil, err
	}
	o, err := apply(w)
	if s.Kind == partiql.Insert && fault.Is(err, fault.ConditionFailed) {
		return nil, errDuplicateItem
	}
	withholdItem(err, s.request.ReturnValuesOnConditionCheckFailure)
	if err != nil {
		return nil, err
	}
	switch s.Returning {
	case partiql.AllOld:
		return o.Old.JSON(), nil
	case partiql.AllNew:
		return o.New.JSON(), nil
	case partiql.ModifiedOld:
		return projectSome(o.Old, s.Update.Paths)
	case partiql.ModifiedNew:
		return projectSome(o.New, s.Update.Paths)
	}
	return nil, nil
}
