package where

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/schema"
)

// newRestriction checks one relation on its own, and prepares its terms.
func newRestriction(scope *statement.Scope, table *schema.Table, relation syntax.Relation) (*restriction, error) {
	switch relation.Op {
	case syntax.NotEqual:
		return nil, cqlerr.Invalid(`Unsupported "!=" relation: %s`, relation)
	case syntax.IsNotNull:
		return nil, cqlerr.Invalid("Unsupported restriction: %s", relation)
	case syntax.Like:
		return nil, cqlerr.Invalid("LIKE restriction is only supported on properly indexed columns. %s is not valid. "+
			"It needs a SASI index, which Anillo does not support", relation)
	default:
	}
	r := &restriction{subject: relation.Subject, op: relation.Op}
	for _, name := range relation.Columns {
		column, err := Column(table, name)
		if err != nil {
			return nil, err
		}
		r.columns = append(r.columns, column)
	}
	if r.isIn() && len(relation.List) == 1 {
		r.op = syntax.Equal
	}
	receivers, err := r.receivers(scope, table, relation)
	if err != nil {
		return nil, err
	}
	return r, r.prepareOperands(scope, relation, receivers)
}

// receivers checks the subject against the operator, and returns what receives
// each of an operand's values.
func (r *restriction) receivers(scope *statement.Scope, table *schema.Table, relation syntax.Relation) ([]statement.Column, error) {
	receiver := term.For(table, r.first())
	var err error
	switch r.subject {
	case syntax.OfTuple:
		receivers := make([]statement.Column, len(r.columns))
		for i, column := range r.columns {
			receivers[i] = term.For(table, column)
		}
		return receivers, checkTuple(r.columns, relation)
	case syntax.OfToken:
		receiver.Name, receiver.Type = "partition key token", schema.Bigint
		err = checkToken(table, r.columns)
	case syntax.OfElement:
		if err = checkEntry(r.first(), r.op); err == nil {
			r.key, err = term.Prepare(scope, relation.Key, term.KeyOf(receiver))
			receiver = term.ValueOf(receiver)
		}
	case syntax.OfColumn:
		err = r.checkOperator(relation.Op)
		switch {
		case err != nil:
		case r.op == syntax.Contains:
			receiver = term.ValueOf(receiver)
		case r.op == syntax.ContainsKey:
			receiver = term.KeyOf(receiver)
		}
	}
	return []statement.Column{receiver}, err
}

func (r *restriction) checkOperator(written syntax.Operator) error {
	switch name, t := r.first().Name, r.first().Type; {
	case r.isSlice() && t.HasDuration():
		return cqlerr.Invalid("Slice restrictions are not supported on %s", holdersOfDuration(t))
	case r.op == syntax.ContainsKey && t.Kind != schema.KindMap:
		return cqlerr.Invalid("Cannot use CONTAINS KEY on non-map column %s", name)
	case r.op == syntax.Contains && !t.IsCollection():
		return cqlerr.Invalid("Cannot use CONTAINS on non-collection column %s", name)
	case t.Kind == schema.KindUser && t.MultiCell():
		return cqlerr.Invalid("Non-frozen UDT column '%s' (%s) cannot be restricted by any relation", name, t)
	case t.MultiCell() && !r.isContains():
		return cqlerr.Invalid("Collection column '%s' (%s) cannot be restricted by a '%s' relation", name, t, written)
	}
	return nil
}

func holdersOfDuration(t *schema.Type) string {
	switch {
	case t.IsCollection():
		return "collections containing durations"
	case t.Kind == schema.KindTuple:
		return "tuples containing durations"
	case t.Kind == schema.KindUser:
		return "UDTs containing durations"
	}
	return "duration columns"
}

func checkEntry(column *schema.Column, op syntax.Operator) error {
	switch t := column.Type; {
	case t.Kind == schema.KindList:
		return cqlerr.Invalid("Indexes on list entries (%s[index] = value) are not currently supported.", column.Name)
	case t.Kind != schema.KindMap:
		return cqlerr.Invalid("Column %s cannot be used as a map", column.Name)
	case !t.MultiCell():
		return cqlerr.Invalid("Map-entry equality predicates on frozen map column %s are not supported", column.Name)
	case op != syntax.Equal:
		return cqlerr.Invalid("Only EQ relations are supported on map entries")
	}
	return nil
}

func checkTuple(columns []*schema.Column, relation syntax.Relation) error {
	for i, column := range columns {
		switch {
		case column.Kind != schema.ClusteringColumn:
			return cqlerr.Invalid("Multi-column relations can only be applied to clustering columns but was applied to: %s", column.Name)
		case slices.Contains(columns[:i], column):
			return cqlerr.Invalid(`Column "%s" appeared twice in a relation: %s`, column.Name, relation)
		case column.Position != columns[0].Position+i:
			return cqlerr.Invalid("Clustering columns must appear in the PRIMARY KEY order in multi-column relations: %s", relation)
		}
	}
	return nil
}

func checkToken(table *schema.Table, columns []*schema.Column) error {
	given := restrictions{{columns: columns}}
	switch {
	case slices.Equal(columns, table.PartitionKey):
		return nil
	case len(given.missing(table.PartitionKey)) > 0:
		return cqlerr.Invalid("The token() function must be applied to all partition key components or none of them")
	case len(given.columns()) < len(columns):
		return cqlerr.Invalid("The token() function contains duplicate partition key components")
	case len(columns) > len(table.PartitionKey):
		return cqlerr.Invalid("The token() function must contains only partition key components")
	}
	return cqlerr.Invalid("The token function arguments must be in the partition key order: %s", names(table.PartitionKey, ", "))
}

func (r *restriction) prepareOperands(scope *statement.Scope, relation syntax.Relation, receivers []statement.Column) (err error) {
	if relation.Op == syntax.In && relation.Value != nil {
		receiver := term.InList(receivers[0])
		if r.subject == syntax.OfTuple {
			receiver = r.tupleReceiver(receivers)
			receiver.Name, receiver.Type = "in"+receiver.Name, schema.ListOf(receiver.Type).Freeze()
		}
		r.list, err = term.Prepare(scope, relation.Value, receiver)
		return err
	}
	values := relation.List
	if relation.Op != syntax.In {
		values = []syntax.Term{relation.Value}
	}
	r.operands = make([]operand, len(values))
	for i, v := range values {
		if r.operands[i], err = r.prepareOperand(scope, v, receivers); err != nil {
			return err
		}
	}
	return nil
}

func (r *restriction) prepareOperand(scope *statement.Scope, v syntax.Term, receivers []statement.Column) (o operand, err error) {
	fields := []syntax.Term{v}
	if r.subject == syntax.OfTuple {
		literal, ok := v.(*syntax.TupleLiteral)
		if !ok {
			o.tuple, err = term.Prepare(scope, v, r.tupleReceiver(receivers))
			return o, err
		}
		if fields = literal.Elems; len(fields) != len(receivers) {
			return o, cqlerr.Invalid("Expected %d elements in value tuple, but got %d: %s", len(receivers), len(fields), literal)
		}
	}
	o.terms = make([]term.Term, len(fields))
	for i, field := range fields {
		if o.terms[i], err = term.Prepare(scope, field, receivers[i]); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (r *restriction) tupleReceiver(fields []statement.Column) statement.Column {
	types := make([]*schema.Type, len(fields))
	for i, field := range fields {
		types[i] = field.Type
	}
	receiver := fields[0]
	receiver.Name, receiver.Type = "("+names(r.columns, ",")+")", schema.TupleOf(types...)
	return receiver
}
