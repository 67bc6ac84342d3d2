package dynamo

import (
	"errors"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

func (c *call) executeTransaction(in *struct {
	TransactStatements []statementRequest
	idempotent
	meter
}) (any, error) {
	var v constraints
	constrainStatements(&v, "transactStatements", in.TransactStatements, maxTransactionItems)
	in.idempotent.constrain(&v)
	in.meter.constrain(&v)
	if v != nil {
		return nil, v.err()
	}
	statements, err := parseTransaction(in.TransactStatements)
	if err != nil {
		return nil, err
	}
	if err := c.planTransaction(statements); err != nil {
		return nil, err
	}
	responses := []itemResponse{}
	if statements[0].Kind == partiql.Select {
		responses, err = c.readStatements(statements, &in.meter)
	} else {
		err = c.writeStatements(statements, in.ClientRequestToken, &in.meter)
	}
	return struct {
		Responses        []itemResponse
		ConsumedCapacity []*consumedCapacity
	}{responses, in.consumed()}, err
}

// inStatement says which of a transaction's statements is invalid.
func inStatement(i int, err error) error {
	return fault.Invalid("Validation failed in TransactStatements[%d]: %v", i, err)
}

func parseTransaction(all []statementRequest) ([]*statement, error) {
	statements := make([]*statement, len(all))
	for i := range all {
		parameters, err := all[i].parameters()
		if err != nil {
			return nil, err
		}
		s, err := all[i].parse(parameters)
		switch {
		case err != nil:
		case s.Returning != "":
			err = fault.Invalid("RETURNING clause is not supported in ExecuteTransaction.")
		case s.Index != "":
			err = fault.Invalid("Reads on indices are not supported within transactions.")
		}
		if err != nil {
			return nil, inStatement(i, err)
		}
		statements[i] = s
	}
	if mixed(statements) {
		return nil, fault.Invalid("ExecuteTransaction API does not support both read and write operations in the same request.")
	}
	return statements, nil
}

// planTransaction finds each statement's table and key. A read that names no one
// item is invalid, but any other fault of a key cancels the transaction.
func (c *call) planTransaction(statements []*statement) error {
	errs := make([]error, len(statements))
	for i, s := range statements {
		if err := s.findTable(c); err != nil {
			return err
		}
		if _, err := s.Source(s.table); err != nil {
			return inStatement(i, err)
		}
		err := s.findKey()
		keyless := errors.Is(err, partiql.ErrNoKey)
		switch {
		case s.Kind == partiql.Select && keyless:
			return inStatement(i, errNoLookup("ExecuteTransaction"))
		case s.Kind == partiql.Exists && (keyless || len(s.Where.Conjuncts()) == len(s.key)):
			return inStatement(i, fault.Invalid("EXISTS() must contain a single item read with additional condition"))
		case keyless:
			errs[i] = err
		case err != nil:
			errs[i] = catalog.ErrKeyMismatch
		}
	}
	return refusals(errs)
}

func (c *call) readStatements(statements []*statement, m *meter) ([]itemResponse, error) {
	lookups := make([]store.Lookup, len(statements))
	for i, s := range statements {
		lookups[i] = s.lookup()
	}
	found, err := m.snapshot(c, lookups)
	if err != nil {
		return nil, err
	}
	responses := make([]itemResponse, len(found))
	for i, s := range statements {
		if responses[i].Item, err = s.selected(found[i]); err != nil {
			return nil, err
		}
	}
	return responses, nil
}

func (c *call) writeStatements(statements []*statement, token *string, m *meter) error {
	writes := make([]*store.Write, len(statements))
	returns := make([]string, len(statements))
	for i, s := range statements {
		writes[i] = s.write()
		if s.Kind != partiql.Exists { // whose item AWS never shows
			returns[i] = s.request.ReturnValuesOnConditionCheckFailure
		}
	}
	err := m.transact(c, writes, returns, token)
	cancelled, ok := errors.AsType[*fault.Error](err)
	if !ok || cancelled.Reasons == nil {
		return err
	}
	reasons := slices.Clone(cancelled.Reasons)
	for i, r := range reasons {
		if r != nil && r.Type == fault.ConditionFailed && statements[i].Kind == partiql.Insert {
			reasons[i] = errDuplicateItem
		}
	}
	return store.Cancel(reasons)
}
