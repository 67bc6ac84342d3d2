package cql

import (
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/ddl"
	"github.com/anillodb/anillo/internal/cql/describe"
	"github.com/anillodb/anillo/internal/cql/modify"
	"github.com/anillodb/anillo/internal/cql/query"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// maxVariables is the most values that a request can carry.
const maxVariables = 1<<16 - 1

// plan is a statement that is ready to run under one version of the schema.
type plan struct {
	statement.Prepared
	statement.Signature
	text, keyspace string
	variables      []statement.Column
	schemaVersion  uint64
	isBatch        bool
	// alterable is set if ALTER TABLE or ALTER TYPE can change the result's columns.
	alterable bool
	// defaultsToKeyspace is set for a statement that plans without a keyspace, and yet heeds the session's.
	defaultsToKeyspace bool
}

func (s *Server) plan(text, keyspace string) (*plan, error) {
	stmt, err := syntax.Parse(text)
	if err != nil {
		return nil, err
	}
	scope := &statement.Scope{Env: s.Env, Schema: s.Env.Cluster.State().Schema, Keyspace: keyspace}
	planned, err := planStatement(scope, stmt)
	switch {
	case err != nil:
		return nil, err
	case len(scope.Variables) > maxVariables:
		return nil, cqlerr.Invalid("Too many markers(?). %d markers exceed the allowed maximum of %d", len(scope.Variables), maxVariables)
	case slices.ContainsFunc(scope.Variables, func(c statement.Column) bool { return c.Type == nil }):
		return nil, cqlerr.Invalid("A bind marker is not allowed where it stands, since nothing there gives it a type")
	}
	_, isBatch := stmt.(*syntax.Batch)
	return &plan{
		Prepared: planned, Signature: *planned.Describe(), text: text, keyspace: keyspace,
		variables: scope.Variables, schemaVersion: scope.Schema.Version,
		isBatch: isBatch, alterable: alterable(stmt, planned.Describe().Columns), defaultsToKeyspace: defaultsToKeyspace(stmt),
	}, nil
}

// holdsFor reports whether planning the statement under this schema would give the same.
func (p *plan) holdsFor(s *schema.Snapshot) bool {
	if p.schemaVersion == s.Version {
		return true
	}
	// Only a statement about rows is known to depend on no more than its tables, and types.
	return len(p.Reads)+len(p.Writes) > 0 && s.Keeps(p.schemaVersion, p.Reads) && s.Keeps(p.schemaVersion, p.Writes)
}

func alterable(stmt syntax.Statement, columns []statement.Column) bool {
	if query, ok := stmt.(*syntax.Select); ok && query.Selectors == nil && !query.JSON {
		return true
	}
	return slices.ContainsFunc(columns, func(c statement.Column) bool {
		return c.Type.Any(func(t *schema.Type) bool { return t.Kind == schema.KindUser })
	})
}

func defaultsToKeyspace(stmt syntax.Statement) bool {
	bareTable := func(on *syntax.Resource) bool {
		return on != nil && on.Kind == syntax.TableResource && on.Name.Keyspace == ""
	}
	switch stmt := stmt.(type) {
	case *syntax.Describe:
		return stmt.Name.Keyspace == ""
	case *syntax.GrantPermissions:
		return bareTable(&stmt.Resource)
	case *syntax.ListPermissions:
		return bareTable(stmt.Resource)
	default:
		return false
	}
}

func planStatement(scope *statement.Scope, stmt syntax.Statement) (statement.Prepared, error) {
	switch stmt := stmt.(type) {
	case *syntax.Select:
		return query.Prepare(scope, stmt)
	case *syntax.Insert, *syntax.Update, *syntax.Delete, *syntax.Batch:
		return modify.Prepare(scope, stmt)
	case *syntax.Describe:
		return describe.Prepare(scope, stmt)
	case *syntax.Use:
		return planUse(scope, stmt.Keyspace)
	default:
		return ddl.Prepare(scope, stmt)
	}
}

func planUse(scope *statement.Scope, keyspace string) (statement.Prepared, error) {
	if !scope.HasKeyspace(keyspace) {
		return nil, cqlerr.Invalid("Keyspace '%s' does not exist", keyspace)
	}
	return statement.Func(func(_ *statement.Request, res *statement.Result) error {
		res.Keyspace = keyspace
		return nil
	}), nil
}

// orderValues puts named values in the order of the variables. A name may stand
// for several variables.
func (p *plan) orderValues(names []string, values [][]byte) ([][]byte, error) {
	byName := make(map[string][]byte, len(names))
	for i, name := range names {
		byName[name] = values[i]
	}
	ordered := make([][]byte, len(p.variables))
	for i, variable := range p.variables {
		v, ok := byName[variable.Name]
		if !ok {
			return nil, cqlerr.Invalid("Invalid amount of bind variables: no value is named %s", variable.Name)
		}
		ordered[i] = v
	}
	return ordered, nil
}

func sameColumns(a, b []statement.Column) bool {
	return slices.EqualFunc(a, b, func(a, b statement.Column) bool { return a.Name == b.Name && a.Type.SameValues(b.Type) })
}
