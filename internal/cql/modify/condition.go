package modify

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// guard is an IF clause.
type guard struct {
	kind       guardKind
	conditions []condition // those on regular columns first
}

type guardKind uint8

const (
	ifColumns guardKind = iota
	ifExists
	ifNotExists
)

func prepareGuard(scope *statement.Scope, table *schema.Table, clause syntax.If) (*guard, error) {
	switch {
	case clause.Exists:
		return &guard{kind: ifExists}, nil
	case clause.NotExists:
		return &guard{kind: ifNotExists}, nil
	case len(clause.Conditions) == 0:
		return nil, nil
	}
	g := &guard{kind: ifColumns}
	for _, written := range clause.Conditions {
		c, err := prepareCondition(scope, table, written)
		if err != nil {
			return nil, err
		}
		g.conditions = append(g.conditions, c)
	}
	slices.SortStableFunc(g.conditions, func(a, b condition) int { return int(b.column.Kind) - int(a.column.Kind) })
	return g, nil
}

func (g *guard) testsRegular() bool {
	return g != nil && len(g.conditions) > 0 && g.conditions[0].column.Kind == schema.RegularColumn
}

// condition compares a column, or an element or a field of it, with operands.
type condition struct {
	column *schema.Column
	key    term.Term // of an element, or nil
	field  int       // or -1
	t      *schema.Type

	op       syntax.Operator
	operands []term.Term
	inMarker bool // the one operand is the list of IN
}

func prepareCondition(scope *statement.Scope, table *schema.Table, written syntax.Condition) (condition, error) {
	column, err := where.Column(table, written.Column)
	if err != nil {
		return condition{}, err
	}
	if column.InPrimaryKey() {
		return condition{}, cqlerr.Invalid("PRIMARY KEY column '%s' cannot have IF conditions", column.Name)
	}
	if column.Type.Kind == schema.KindCounter {
		return condition{}, cqlerr.Invalid("Conditions on counters are not supported")
	}
	c := condition{column: column, field: -1, op: written.Op}
	subject, err := c.prepareSubject(scope, term.For(table, column), written.Target)
	if err != nil {
		return c, err
	}
	c.t = subject.Type
	receiver, err := c.operandReceiver(subject)
	if err != nil {
		return c, err
	}
	operands := written.List
	if written.Value != nil {
		operands = []syntax.Term{written.Value}
		if c.inMarker = c.op == syntax.In; c.inMarker {
			receiver = term.InList(receiver)
		}
	}
	c.operands = make([]term.Term, len(operands))
	for i := 0; i < len(operands) && err == nil; i++ {
		c.operands[i], err = term.Prepare(scope, operands[i], receiver)
	}
	return c, err
}

// prepareSubject returns the receiver that stands for the condition's left side.
func (c *condition) prepareSubject(scope *statement.Scope, column statement.Column, target syntax.Target) (subject statement.Column, err error) {
	switch t := column.Type; {
	case target.Field != "":
		if c.field = t.Field(target.Field); c.field < 0 {
			return subject, cqlerr.Invalid("Unknown field %s for column %s", target.Field, column.Name)
		}
		return term.FieldOf(column, c.field), nil
	case target.Key == nil:
		return column, nil
	case !t.IsCollection():
		return subject, cqlerr.Invalid("Invalid element access syntax for non-collection column %s", column.Name)
	case t.Kind == schema.KindSet:
		return subject, cqlerr.Invalid("Invalid element access syntax for set column %s", column.Name)
	default:
		c.key, err = term.Prepare(scope, target.Key, term.KeyOf(column))
		return term.ValueOf(column), err
	}
}

func (c *condition) operandReceiver(subject statement.Column) (statement.Column, error) {
	switch t := subject.Type; {
	case c.op == syntax.Contains && t.IsCollection():
		return term.ValueOf(subject), nil
	case c.op == syntax.ContainsKey && t.Kind == schema.KindMap:
		return term.KeyOf(subject), nil
	case c.op == syntax.Contains:
		return subject, cqlerr.Invalid("Cannot use CONTAINS on non-collection column %s", subject.Name)
	case c.op == syntax.ContainsKey:
		return subject, cqlerr.Invalid("Cannot use CONTAINS KEY on non-map column %s", subject.Name)
	case c.takesNull() || !t.HasDuration():
		return subject, nil
	case t.IsCollection():
		return subject, cqlerr.Invalid("Slice conditions are not supported on collections containing durations")
	case t.Kind == schema.KindTuple:
		return subject, cqlerr.Invalid("Slice conditions are not supported on tuples containing durations")
	case t.Kind == schema.KindUser:
		return subject, cqlerr.Invalid("Slice conditions are not supported on UDTs containing durations")
	default:
		return subject, cqlerr.Invalid("Slice conditions ( %s ) are not supported on durations", c.op)
	}
}

// takesNull reports whether the operator only asks about equality.
func (c *condition) takesNull() bool {
	return c.op == syntax.Equal || c.op == syntax.NotEqual || c.op == syntax.In
}

// test is a condition bound to a request's values.
type test struct {
	*condition
	clustering []byte
	keyValue   []byte
	wanted     [][]byte // it passes if any of these does
}

// bind evaluates a condition, so that a fault in it is found before Paxos starts.
func (c *condition) bind(req *statement.Request, clustering []byte) (t test, err error) {
	t = test{condition: c, clustering: clustering}
	if c.column.Kind == schema.StaticColumn {
		t.clustering = row.Static
	}
	if c.key != nil {
		if t.keyValue, err = c.evalKey(req); err != nil {
			return t, err
		}
	}
	for _, operand := range c.operands {
		switch v, err := operand.Eval(req); {
		case err != nil:
			return t, err
		case value.IsUnset(v) && c.op == syntax.In && !c.inMarker:
		case value.IsUnset(v):
			return t, cqlerr.Invalid("Invalid 'unset' value in condition")
		case v == nil && !c.takesNull():
			return t, cqlerr.Invalid("Invalid comparison with null for operator \"%s\"", c.op)
		case v == nil && c.inMarker:
			return t, cqlerr.Invalid("Invalid null list in IN condition")
		case c.inMarker:
			t.wanted = value.Split(operand.Type(), v)
		default:
			t.wanted = append(t.wanted, v)
		}
	}
	// An unfrozen collection with no elements is null.
	if c.t.IsCollection() && c.t.MultiCell() && c.op != syntax.Contains && c.op != syntax.ContainsKey {
		for i, want := range t.wanted {
			if value.Len(want) > 0 {
				continue
			}
			if t.wanted[i] = nil; !c.takesNull() {
				return t, cqlerr.Invalid("Invalid comparison with an empty %s for operator \"%s\"", c.t.Kind, c.op)
			}
		}
	}
	return t, nil
}

func (c *condition) evalKey(req *statement.Request) ([]byte, error) {
	key, err := c.key.Eval(req)
	switch kind := c.column.Type.Kind; {
	case err != nil:
		return nil, err
	case key == nil:
		return nil, cqlerr.Invalid("Invalid null value for %s element access", kind)
	case value.IsUnset(key):
		return nil, cqlerr.Invalid("Invalid 'unset' value in condition")
	case kind == schema.KindList && schema.Int64(key) < 0:
		return nil, cqlerr.Invalid("Invalid negative list index %d", schema.Int64(key))
	default:
		return key, nil
	}
}

// path returns that of the one element which the test needs of its column, or nil if it needs all.
func (t *test) path() []byte {
	if t.key == nil || t.column.Type.Kind != schema.KindMap {
		return nil
	}
	return t.column.Type.AppendElementPath([]byte{}, t.keyValue)
}

func (t *test) passes(req *statement.Request, stored *partition) bool {
	have := term.ColumnValue(req, t.column, stored.row(t.clustering))
	if t.key != nil {
		have = value.Element(t.column.Type, have, t.keyValue)
	} else if t.field >= 0 {
		have = value.Part(t.column.Type, have, t.field)
	}
	op := t.op
	if op == syntax.In {
		op = syntax.Equal
	}
	return slices.ContainsFunc(t.wanted, func(want []byte) bool { return term.Matches(op, t.t, have, want) })
}
