// Package modify plans and runs INSERT, UPDATE, DELETE and BATCH.
//
// Every request takes one way. Its statements are bound to their values, which
// tells the partitions and rows they write. Each partition's statements are then
// built into one update, after a read if a condition or a list operation needs
// the stored rows. A lone statement is a batch of one.
//
// A request is checked in full before any of it is written.
package modify

import (
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/schema"
)

// Prepare plans a *syntax.Insert, *syntax.Update, *syntax.Delete or *syntax.Batch.
func Prepare(scope *statement.Scope, s syntax.Statement) (statement.Prepared, error) {
	if b, ok := s.(*syntax.Batch); ok {
		return prepareBatch(scope, b)
	}
	w, err := prepareWrite(scope, s)
	if err != nil {
		return nil, err
	}
	return w, nil
}

// write is the plan of one INSERT, UPDATE or DELETE.
type write struct {
	statement.Signature
	env   *statement.Env
	table *schema.Table

	clause *where.Clause
	target target
	// The operations on static columns, and those on each row.
	static, regular []operation
	marksRows       bool // as INSERT does
	deletesRows     bool

	using using
	guard *guard // nil without IF
	// json, if set, yields the values that the rest of the plan takes as its
	// variables: one for each column of the table.
	json *jsonRow
}

// target is what a statement's clause picks within each partition.
type target uint8

const (
	namedRows target = iota
	staticRow
	rowSlices
	wholePartition
)

func (w *write) Execute(req *statement.Request, res *statement.Result) error {
	x := newExecution(w.env, req)
	defer x.release()
	if err := x.bind(w, req.Timestamp); err != nil {
		return err
	}
	if w.guard != nil {
		return x.writeIf(res, false)
	}
	if err := x.buildAll(); err != nil {
		return err
	}
	if !req.MayPend || x.incremented || len(x.mutations) != 1 {
		return x.send(false)
	}
	var err error
	res.Pending, err = w.env.Coordinator.Begin(req.Context, req.Consistency, x.mutations[0])
	return err
}

func prepareWrite(scope *statement.Scope, s syntax.Statement) (*write, error) {
	switch s := s.(type) {
	case *syntax.Insert:
		return prepareInsert(scope, s)
	case *syntax.Update:
		return prepareUpdate(scope, s)
	case *syntax.Delete:
		return prepareDelete(scope, s)
	default:
		return nil, errNotAWrite
	}
}

var errNotAWrite = cqlerr.Invalid("Invalid statement in batch: only UPDATE, INSERT and DELETE statements are allowed.")

// newWrite plans what the three statements have in common.
func newWrite(scope *statement.Scope, name syntax.Name, attributes syntax.Using, conditions syntax.If) (*write, error) {
	table, err := scope.Table(name.Keyspace, name.Name)
	if err != nil {
		return nil, err
	}
	if scope.IsVirtual(table) || scope.Schema.Keyspace(table.Keyspace).Internal {
		return nil, cqlerr.Unauthorized("%s keyspace is not user-modifiable.", table.Keyspace)
	}
	w := &write{env: scope.Env, table: table}
	w.Writes, w.Traits = []*schema.Table{table}, insight.CQL
	if w.using, err = prepareUsing(scope, table, attributes); err != nil {
		return nil, err
	}
	if w.guard, err = prepareGuard(scope, table, conditions); err != nil {
		return nil, err
	}
	if w.guard != nil {
		w.Reads = w.Writes
	}
	switch counter := table.IsCounter(); {
	case w.guard != nil && counter:
		return nil, cqlerr.Invalid("Conditional updates are not supported on counter tables")
	case w.guard != nil && attributes.Timestamp != nil:
		return nil, cqlerr.Invalid("Cannot provide custom timestamp for conditional updates")
	case counter && attributes.Timestamp != nil:
		return nil, cqlerr.Invalid("Cannot provide custom timestamp for counter updates")
	case counter && attributes.TTL != nil:
		return nil, cqlerr.Invalid("Cannot provide custom TTL for counter updates")
	}
	return w, nil
}

func (w *write) add(op operation) {
	if op.column.Kind == schema.StaticColumn {
		w.static = append(w.static, op)
	} else {
		w.regular = append(w.regular, op)
	}
}

// staticOnly reports whether the statement changes and tests static columns alone.
func (w *write) staticOnly() bool {
	return len(w.static) > 0 && len(w.regular) == 0 && !w.guard.testsRegular()
}

// locate plans the clause that says where the statement writes.
func (w *write) locate(scope *statement.Scope, relations []syntax.Relation, how where.Write) (err error) {
	if w.clause, err = where.ForWrite(scope, w.table, relations, how); err != nil {
		return err
	}
	w.PartitionKey = w.clause.KeyMarkers()
	switch {
	case how.StaticOnly:
		w.target = staticRow
	case w.deletesRows && !w.clause.HasClustering():
		w.target = wholePartition
	case !w.clause.SelectsRows():
		w.target = rowSlices
	}
	what := "updates"
	if how.Kind == where.Delete {
		what = "deletions"
	}
	switch {
	case w.guard != nil && w.clause.KeyIn():
		return cqlerr.Invalid("IN on the partition key is not supported with conditional %s", what)
	case w.guard != nil && w.clause.ClusteringIn():
		return cqlerr.Invalid("IN on the clustering key columns is not supported with conditional %s", what)
	}
	return nil
}

func prepareInsert(scope *statement.Scope, s *syntax.Insert) (*write, error) {
	w, err := newWrite(scope, s.Table, s.Using, s.If)
	if err != nil {
		return nil, err
	}
	if w.table.IsCounter() {
		return nil, cqlerr.Invalid("INSERT statements are not allowed on counter tables, use UPDATE instead")
	}
	w.marksRows = true
	if s.JSON != nil {
		return w, w.insertJSON(scope, s)
	}
	return w, w.insert(scope, s.Columns, s.Values)
}

// insert plans an INSERT as an UPDATE whose clause is made of its key columns.
func (w *write) insert(scope *statement.Scope, names []string, values []syntax.Term) error {
	if len(names) != len(values) {
		return cqlerr.Invalid("Unmatched column names/values")
	}
	var keys []syntax.Relation
	var namesRow bool
	seen := make(map[string]bool, len(names))
	for i, name := range names {
		column, err := where.Column(w.table, name)
		if err != nil {
			return err
		}
		if seen[name] {
			return cqlerr.Invalid("The column names contains duplicates")
		}
		seen[name] = true
		if column.InPrimaryKey() {
			keys = append(keys, syntax.Relation{Columns: names[i : i+1], Op: syntax.Equal, Value: values[i]})
			namesRow = namesRow || column.Kind == schema.ClusteringColumn
			continue
		}
		v, err := term.Prepare(scope, values[i], term.For(w.table, column))
		if err != nil {
			return err
		}
		w.add(operation{column: column, apply: setColumn, value: v})
	}
	return w.locate(scope, keys, where.Write{Kind: where.Update, StaticOnly: !namesRow && w.staticOnly()})
}

func prepareUpdate(scope *statement.Scope, s *syntax.Update) (*write, error) {
	if err := checkCompatible(s.Set); err != nil {
		return nil, err
	}
	w, err := newWrite(scope, s.Table, s.Using, s.If)
	if err != nil {
		return nil, err
	}
	for _, assignment := range s.Set {
		op, err := prepareAssignment(scope, w.table, assignment)
		if err != nil {
			return nil, err
		}
		w.add(op)
	}
	return w, w.locate(scope, s.Where, where.Write{Kind: where.Update, StaticOnly: w.staticOnly()})
}

func prepareDelete(scope *statement.Scope, s *syntax.Delete) (*write, error) {
	w, err := newWrite(scope, s.Table, s.Using, s.If)
	if err != nil {
		return nil, err
	}
	w.deletesRows = len(s.Targets) == 0
	for _, deleted := range s.Targets {
		op, err := prepareDeletion(scope, w.table, deleted)
		if err != nil {
			return nil, err
		}
		w.add(op)
	}
	if err := w.locate(scope, s.Where, where.Write{Kind: where.Delete, StaticOnly: w.staticOnly()}); err != nil {
		return nil, err
	}
	if w.deletesRows && w.target == namedRows {
		w.Traits |= insight.DeletesRow
	}
	const needsKey = "DELETE statements must restrict all PRIMARY KEY columns with equality relations in order to %s"
	switch {
	case w.clause.SelectsRows() || w.target == staticRow:
		return w, nil
	case w.guard != nil && (w.deletesRows || len(w.regular) > 0):
		return nil, cqlerr.Invalid(needsKey, "delete non static columns")
	case w.guard != nil:
		return nil, cqlerr.Invalid(needsKey, "use IF condition on non static columns")
	case !w.deletesRows:
		return nil, cqlerr.Invalid("Range deletions are not supported for specific columns")
	}
	return w, nil
}
