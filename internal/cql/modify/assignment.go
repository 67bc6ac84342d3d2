package modify

import (
	"fmt"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/schema"
)

// checkCompatible refuses to set a column, or a field, that is changed twice.
func checkCompatible(assignments []syntax.Assignment) error {
	type place struct{ column, field string }
	changed, replaced := map[string]bool{}, map[place]bool{}
	for _, a := range assignments {
		replaces := a.Op == syntax.Set && a.Key == nil
		if replaced[place{a.Column, ""}] || replaced[place{a.Column, a.Field}] || replaces && a.Field == "" && changed[a.Column] {
			return cqlerr.Syntax("Multiple incompatible setting of column %s", a.Column)
		}
		changed[a.Column], replaced[place{a.Column, a.Field}] = true, replaces
	}
	return nil
}

// planner plans one operation on a column.
type planner struct {
	scope    *statement.Scope
	receiver statement.Column
	op       operation
}

func newPlanner(scope *statement.Scope, table *schema.Table, name string) (*planner, error) {
	column, err := where.Column(table, name)
	if err != nil {
		return nil, err
	}
	return &planner{scope: scope, receiver: term.For(table, column), op: operation{column: column}}, nil
}

// finish compiles the operation's key and value, of which either may be nil.
func (p *planner) finish(apply applyFunc, key, v syntax.Term, valueReceiver statement.Column) (op operation, err error) {
	op = p.op
	op.apply = apply
	if key != nil {
		op.key, err = term.Prepare(p.scope, key, term.KeyOf(p.receiver))
	}
	if v != nil && err == nil {
		op.value, err = term.Prepare(p.scope, v, valueReceiver)
	}
	return op, err
}

func prepareAssignment(scope *statement.Scope, table *schema.Table, a syntax.Assignment) (operation, error) {
	p, err := newPlanner(scope, table, a.Column)
	switch {
	case err != nil:
		return operation{}, err
	case p.op.column.InPrimaryKey():
		return operation{}, cqlerr.Invalid("PRIMARY KEY part %s found in SET part", a.Column)
	case a.Key != nil:
		return p.setElement(a)
	case a.Field != "":
		return p.setField(a)
	case a.Op == syntax.Prepend:
		return p.prepend(a)
	case a.Op != syntax.Set:
		return p.addOrSubtract(a)
	case p.receiver.Type.Kind == schema.KindCounter:
		return operation{}, cqlerr.Invalid("Cannot set the value of counter column %s (counters can only be incremented/decremented, not set)", a.Column)
	default:
		return p.finish(setColumn, nil, a.Value, p.receiver)
	}
}

// refuse reports an assignment that makes no sense for a sort of column.
func refuse(a syntax.Assignment, sort string) (operation, error) {
	var text string
	switch {
	case a.Key != nil:
		text = fmt.Sprintf("%s[%s] = %s", a.Column, a.Key, a.Value)
	case a.Field != "":
		text = fmt.Sprintf("%s.%s = %s", a.Column, a.Field, a.Value)
	case a.Op == syntax.Prepend:
		text = fmt.Sprintf("%[1]s = %[2]s + %[1]s", a.Column, a.Value)
	case a.Op == syntax.Subtract:
		text = fmt.Sprintf("%[1]s = %[1]s - %[2]s", a.Column, a.Value)
	default:
		text = fmt.Sprintf("%[1]s = %[1]s + %[2]s", a.Column, a.Value)
	}
	return operation{}, cqlerr.Invalid("Invalid operation (%s) for %s column %s", text, sort, a.Column)
}

func (p *planner) setElement(a syntax.Assignment) (operation, error) {
	switch t := p.receiver.Type; {
	case !t.IsCollection():
		return refuse(a, "non collection")
	case t.Frozen:
		return refuse(a, "frozen collection")
	case t.Kind == schema.KindSet:
		return refuse(a, "set")
	case t.Kind == schema.KindList:
		p.op.reads = true
		return p.finish(setListElement, a.Key, a.Value, term.ValueOf(p.receiver))
	default:
		return p.finish(setMapEntry, a.Key, a.Value, term.ValueOf(p.receiver))
	}
}

func (p *planner) setField(a syntax.Assignment) (operation, error) {
	switch t := p.receiver.Type; {
	case t.Kind != schema.KindUser:
		return refuse(a, "non-UDT")
	case t.Frozen:
		return refuse(a, "frozen UDT")
	default:
		return p.field(a.Field, a.Value)
	}
}

// field plans to set a field, or without a value to delete it.
func (p *planner) field(name string, v syntax.Term) (operation, error) {
	if p.op.field = p.receiver.Type.Field(name); p.op.field < 0 {
		return operation{}, cqlerr.Invalid("UDT column %s does not have a field named %s", p.receiver.Name, name)
	}
	return p.finish(setField, nil, v, term.FieldOf(p.receiver, p.op.field))
}

func (p *planner) prepend(a syntax.Assignment) (operation, error) {
	p.op.extends = true
	op, err := p.finish(prependToList, nil, a.Value, p.receiver)
	switch t := p.receiver.Type; {
	case err != nil:
		return op, err
	case t.Kind != schema.KindList:
		return refuse(a, "non list")
	case t.Frozen:
		return refuse(a, "frozen list")
	default:
		return op, nil
	}
}

func (p *planner) addOrSubtract(a syntax.Assignment) (operation, error) {
	operand := p.receiver
	var apply applyFunc
	switch t := p.receiver.Type; {
	case t.Kind == schema.KindCounter && a.Op == syntax.Add:
		apply = increment
	case t.Kind == schema.KindCounter:
		apply = decrement
	case (t.Kind == schema.KindTuple || t.Kind == schema.KindUser) && a.Op == syntax.Add:
		return refuse(a, "tuple")
	case !t.IsCollection():
		return refuse(a, "non counter")
	case t.Frozen:
		return refuse(a, "frozen collection")
	case a.Op == syntax.Add:
		apply = addToCollection
		p.op.extends = t.Kind == schema.KindList
	case t.Kind == schema.KindList:
		apply, p.op.reads = removeFromList, true
	default:
		apply, operand.Type = removeKeys, schema.SetOf(t.Elems[0])
		if _, ok := a.Value.(*syntax.MapLiteral); ok && t.Kind == schema.KindMap {
			return operation{}, cqlerr.Invalid("Value for a map substraction has to be a set, but was: '%s'", a.Value) //nolint:misspell // Applications match on these words.
		}
	}
	return p.finish(apply, nil, a.Value, operand)
}

func prepareDeletion(scope *statement.Scope, table *schema.Table, deleted syntax.Target) (operation, error) {
	p, err := newPlanner(scope, table, deleted.Column)
	if err != nil {
		return operation{}, err
	}
	var complaint string
	switch t := p.receiver.Type; {
	case p.op.column.InPrimaryKey():
		complaint = "Invalid identifier %s for deletion (should not be a PRIMARY KEY part)"
	case deleted.Key == nil && deleted.Field == "":
		return p.finish(deleteColumn, nil, nil, p.receiver)
	case deleted.Key == nil && t.Kind != schema.KindUser:
		complaint = "Invalid field deletion operation for non-UDT column %s"
	case deleted.Key == nil && t.Frozen:
		complaint = "Frozen UDT column %s does not support field deletions"
	case deleted.Key == nil:
		return p.field(deleted.Field, nil)
	case !t.IsCollection():
		complaint = "Invalid deletion operation for non collection column %s"
	case t.Frozen:
		complaint = "Invalid deletion operation for frozen collection column %s"
	case t.Kind == schema.KindList:
		p.op.reads = true
		return p.finish(deleteListElement, deleted.Key, nil, p.receiver)
	default:
		return p.finish(setMapEntry, deleted.Key, nil, p.receiver)
	}
	return operation{}, cqlerr.Invalid(complaint, deleted.Column)
}
