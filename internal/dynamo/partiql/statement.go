// Package partiql turns the part of PartiQL that DynamoDB speaks into the trees of package
// expr, and works out which keys a statement reads or writes.
//
// It refuses in AWS's order. A statement is first parsed, by a grammar that is wider than
// DynamoDB's. It is then translated, which needs no table. Only then is it held against its table.
package partiql

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// MaxLength is AWS's limit on the characters of a statement. It also bounds the parser's recursion.
const MaxLength = 8192

// Kind is what a statement does.
type Kind string

// The kinds of statement.
const (
	Select Kind = "SELECT"
	Insert Kind = "INSERT"
	Update Kind = "UPDATE"
	Delete Kind = "DELETE"
	// Exists is a SELECT that a transaction uses as a condition.
	Exists Kind = "EXISTS"
)

// Returning is what follows RETURNING, if a statement has that clause.
type Returning string

// The things that a write can return.
const (
	AllOld      Returning = "ALL OLD *"
	AllNew      Returning = "ALL NEW *"
	ModifiedOld Returning = "MODIFIED OLD *"
	ModifiedNew Returning = "MODIFIED NEW *"
)

// A Statement is a translated statement, in which parameters have become literals.
type Statement struct {
	Kind      Kind
	Table     string
	Where     *expr.Condition
	Columns   []expr.Path // of a Select; nil for *
	Item      item.Item   // of an Insert
	Update    expr.Update // of an Update
	Returning Returning

	// Index is the index that a Select reads, if any.
	Index string
	// columnsErr refuses the columns. AWS looks at them only once it has found the table.
	columnsErr error
	order      []sortTerm
}

type sortTerm struct {
	path       expr.Path
	descending bool
}

// ErrExists refuses a condition that is not in a transaction of writes.
var ErrExists = fault.Invalid("EXISTS can only be used in ExecuteTransaction write requests.")

// Parse parses a statement of at most MaxLength characters, with the values of its question marks.
func Parse(text string, parameters []item.Value) (*Statement, error) {
	root, wanted, err := parse(text)
	if err != nil {
		return nil, err
	}
	if wanted != len(parameters) {
		return nil, fault.Invalid("Number of parameters in request and statement don't match.")
	}
	t := translator{text: text, parameters: parameters}
	s := t.root(root)
	if t.err != nil {
		return nil, t.err
	}
	return s, nil
}

// A translator gives a parsed statement its meaning. It keeps its first error and goes on.
type translator struct {
	text       string
	parameters []item.Value
	operators  int // of the expression so far
	err        error
}

func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *translator) refuse(format string, args ...any) {
	if t.err == nil {
		t.err = fault.Invalid(format, args...)
	}
}

// refuseAt adds where in the statement a node is.
func (t *translator) refuseAt(n *node, format string, args ...any) {
	if t.err == nil {
		t.refuse(format+" at %s", append(args, n.token.position(t.text))...)
	}
}

func (t *translator) root(n *node) *Statement {
	switch {
	case n.kind == statementNode:
		return t.statement(n.clauses)
	case n.kind == callNode && n.op == "exists" && len(n.args) == 1 && n.args[0].kind == statementNode && n.args[0].clauses.kind == Select:
		s := t.statement(n.args[0].clauses)
		s.Kind = Exists
		return s
	case n.kind == callNode || n.kind == operatorNode:
		t.fail(ErrExists)
	default:
		t.refuse("Unsupported operation: %s", n.kind)
	}
	return nil
}

func (t *translator) statement(c *clauses) *Statement {
	s := &Statement{Kind: c.kind, Returning: c.returning}
	if c.aliased {
		t.refuse("Aliasing is not supported")
	}
	if c.limit != nil {
		t.refuseAt(c.limit, "Unsupported clause: LIMIT")
	}
	t.source(s, c.source)
	if c.where != nil {
		s.Where = t.where(c.where)
	}
	switch s.Kind {
	case Select:
		t.selection(s, c)
	case Insert:
		s.Item = t.item(c.value)
	case Update:
		s.Update = t.update(c.assignments)
	case Delete:
		if s.Returning != "" && s.Returning != AllOld {
			t.refuse("Invalid returning clause: RETURNING %s. Only RETURNING ALL OLD * is allowed in DELETE statements.", s.Returning)
		}
	}
	return s
}

func (t *translator) source(s *Statement, n *node) {
	var path expr.Path
	switch {
	case !n.isPath():
		t.refuse("Unexpected from source")
		return
	case s.Kind != Insert:
		path = t.path(n)
	case n.kind == nameNode:
		path = expr.Attribute(n.token.text)
	default:
		t.refuse("FROM clause may only contain a single table name in data manipulation statements")
		return
	}
	if len(path) > 2 {
		t.refuse("A path may contain at most 2 components in the FROM clause")
	}
	if slices.ContainsFunc(path, func(step expr.Step) bool { return !catalog.ValidName(step.Name) }) {
		t.refuse("Table name should be within the length [3, 255] and only contain 'a-z', 'A-Z', '0-9', '-', '_', '.'.")
	}
	s.Table = path[0].Name
	if len(path) > 1 {
		s.Index = path[1].Name
	}
	if s.Index != "" && s.Kind != Select {
		t.refuse("This operation is not supported on an index")
	}
}

func (t *translator) selection(s *Statement, c *clauses) {
	for _, o := range c.order {
		s.order = append(s.order, sortTerm{t.path(o.by), o.descending})
	}
	columns := translator{text: t.text}
	seen := map[string]bool{}
	for _, column := range c.columns {
		path := columns.path(column)
		name := path.ColumnName()
		if seen[name] {
			columns.refuse("Duplicate identifiers in select clause: %s", name)
		}
		seen[name] = true
		s.Columns = append(s.Columns, path)
	}
	s.columnsErr = columns.err
}
