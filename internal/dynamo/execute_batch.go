package dynamo

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/testcontrol"
)

func constrainStatements(v *constraints, field string, all []statementRequest, limit int) {
	v.count(field, all != nil, len(all), 1, limit)
	for i := range min(len(all), limit) {
		all[i].constrain(v, fmt.Sprintf("%s.%d.member.", field, i+1))
	}
}

// mixed reports whether some statements read and others write. Any may be nil.
func mixed(statements []*statement) bool {
	reads := func(s *statement) bool { return s != nil && s.Kind == partiql.Select }
	writes := func(s *statement) bool { return s != nil && s.Kind != partiql.Select }
	return slices.ContainsFunc(statements, reads) && slices.ContainsFunc(statements, writes)
}

type statementResponse struct {
	TableName string // only of a statement that ran
	Item      jsontext.Value
	Error     *reason
}

func (c *call) batchExecuteStatement(in *struct {
	Statements []statementRequest
	meter
}) (any, error) {
	var v constraints
	constrainStatements(&v, "statements", in.Statements, maxBatchWrites)
	in.constrain(&v)
	if v != nil {
		return nil, v.err()
	}
	statements := make([]*statement, len(in.Statements))
	refused := make([]error, len(statements))
	named := make([][]testcontrol.Access, len(statements))
	for i := range statements {
		statements[i], refused[i] = c.planBatched(&in.Statements[i])
		named[i] = c.injection.named
		c.injection.named = nil
		if fault.Is(refused[i], fault.Serialization) {
			return nil, refused[i]
		}
	}
	if err := checkBatched(statements); err != nil {
		return nil, err
	}
	if err := c.strikeStatements(statements, named, refused); err != nil {
		return nil, err
	}
	responses := make([]statementResponse, len(statements))
	errs := c.each(len(statements), func(i int) (err error) {
		if refused[i] != nil {
			return refused[i]
		}
		responses[i].TableName = statements[i].Table
		responses[i].Item, err = statements[i].runBatched(c, &in.meter)
		return err
	})
	if slices.Contains(errs, nil) {
		if err := c.applied(); err != nil {
			return nil, err
		}
	}
	for i, err := range errs {
		if err != nil {
			responses[i].Error = reasonOf(exception(err))
		}
	}
	return struct {
		Responses        []statementResponse
		ConsumedCapacity []*consumedCapacity
	}{responses, in.consumed()}, nil
}

// planBatched returns a statement with its table and key, or else nil.
func (c *call) planBatched(in *statementRequest) (*statement, error) {
	s, err := in.open(c)
	if err != nil {
		return nil, err
	}
	if _, err := s.Source(s.table); err != nil {
		return nil, err
	}
	switch err := s.findKey(); {
	case s.Index != "", s.Kind == partiql.Select && errors.Is(err, partiql.ErrNoKey):
		return nil, errNoLookup("BatchExecuteStatement")
	case err != nil:
		return nil, err
	}
	return s, nil
}

func checkBatched(statements []*statement) error {
	if mixed(statements) {
		return fault.Invalid("Read and write requests together in the same batch is not supported.")
	}
	seen := distinct{}
	for _, s := range statements {
		if s != nil && s.table.Keys.CheckKey(s.key) == nil && !seen.add(s.table, s.key) {
			return errDuplicateKeys
		}
	}
	return nil
}

func (s *statement) runBatched(c *call, m *meter) (jsontext.Value, error) {
	if s.Kind != partiql.Select {
		return s.runWrite(func(w *store.Write) (store.Outcome, error) { return m.apply(c, w) })
	}
	if err := s.table.Keys.CheckKey(s.key); err != nil {
		return nil, err
	}
	found, err := m.read(c, s.lookup(), s.request.ConsistentRead)
	if err != nil {
		return nil, err
	}
	if err := c.fitDecoded(found); err != nil {
		return nil, err
	}
	return s.selected(found)
}
