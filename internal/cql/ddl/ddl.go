// Package ddl runs the statements that change the cluster's metadata: keyspaces, tables, types,
// indexes, roles and permissions.
//
// Planning only settles names. Each execution checks permissions and validity against the latest
// metadata and proposes one atomic change, and starts over if another change got in first.
package ddl

import (
	"fmt"
	"regexp"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// Prepare plans a statement about the schema or about roles.
func Prepare(scope *statement.Scope, stmt syntax.Statement) (statement.Prepared, error) {
	switch s := stmt.(type) {
	case *syntax.CreateKeyspace:
		return plan(scope, s, (*edit).createKeyspace)
	case *syntax.AlterKeyspace:
		return plan(scope, s, (*edit).alterKeyspace)
	case *syntax.DropKeyspace:
		return plan(scope, s, (*edit).dropKeyspace)
	case *syntax.CreateTable:
		return planIn(scope, s.Table.Keyspace, s, (*edit).createTable)
	case *syntax.AlterTable:
		return planIn(scope, s.Table.Keyspace, s, (*edit).alterTable)
	case *syntax.DropTable:
		return planIn(scope, s.Table.Keyspace, s, (*edit).dropTable)
	case *syntax.Truncate:
		return planIn(scope, s.Table.Keyspace, s, (*edit).truncate)
	case *syntax.CreateType:
		return planIn(scope, s.Type.Keyspace, s, (*edit).createType)
	case *syntax.AlterType:
		return planIn(scope, s.Type.Keyspace, s, (*edit).alterType)
	case *syntax.DropType:
		return planIn(scope, s.Type.Keyspace, s, (*edit).dropType)
	case *syntax.CreateIndex:
		return planIn(scope, s.Table.Keyspace, s, (*edit).createIndex)
	case *syntax.DropIndex:
		return planIn(scope, s.Index.Keyspace, s, (*edit).dropIndex)
	case *syntax.DropAbsent:
		return planIn(scope, s.Name.Keyspace, s, (*edit).dropAbsent)
	default:
		return prepareAccess(scope, stmt)
	}
}

// An edit is one attempt to run a statement against one state of the metadata.
type edit struct {
	env   *statement.Env
	req   *statement.Request
	state *metadata.State
	// keyspace is the one that the statement names, or else the session's.
	keyspace string

	change schema.Change
	roles  *auth.Directory // loaded on first use
	event  *statement.SchemaChange
	notes  property.Notes
}

// A planned statement runs apply in an edit.
type planned struct {
	statement.Signature
	env      *statement.Env
	keyspace string
	apply    func(*edit) error
}

func plan[S any](scope *statement.Scope, stmt S, apply func(*edit, S) error) (statement.Prepared, error) {
	return &planned{env: scope.Env, keyspace: scope.Keyspace, apply: func(e *edit) error { return apply(e, stmt) }}, nil
}

func (p *planned) Execute(req *statement.Request, res *statement.Result) error {
	var e *edit
	err := p.env.Cluster.Update(req.Context, func(state *metadata.State) (metadata.Change, error) {
		e = &edit{env: p.env, req: req, state: state, keyspace: p.keyspace}
		if err := p.apply(e); err != nil {
			return metadata.Change{}, err
		}
		return e.proposal(), nil
	})
	if err != nil {
		return err
	}
	res.Change = e.event
	req.Warnings = append(req.Warnings, e.notes.Warnings()...)
	return nil
}

// Rehearse returns the schema that would follow from running a statement in this state.
// It needs no cluster, and changes nothing.
func Rehearse(scope *statement.Scope, stmt syntax.Statement, state *metadata.State) (*schema.Snapshot, error) {
	prepared, err := Prepare(scope, stmt)
	p, edits := prepared.(*planned)
	if !edits {
		return state.Schema, err
	}
	e := &edit{env: p.env, req: new(statement.Request), state: state, keyspace: p.keyspace}
	if err := p.apply(e); err != nil {
		return nil, err
	}
	return state.Schema.Apply(&e.change)
}

// planIn is plan for a statement about something in a keyspace, which it may leave to the session.
func planIn[S any](scope *statement.Scope, keyspace string, stmt S, apply func(*edit, S) error) (statement.Prepared, error) {
	within := *scope
	var err error
	if within.Keyspace, err = scope.KeyspaceName(keyspace); err != nil {
		return nil, err
	}
	return plan(&within, stmt, apply)
}

func (e *edit) proposal() (c metadata.Change) {
	if !e.change.Empty() {
		c.Schema = []schema.Change{e.change}
	}
	if e.roles != nil {
		c.Records = e.roles.Changes()
	}
	return c
}

func (e *edit) directory() *auth.Directory {
	if e.roles == nil {
		e.roles = auth.Load(e.state)
	}
	return e.roles
}

// announce sets the statement's result. An empty name stands for the keyspace itself.
func (e *edit) announce(kind statement.ChangeKind, target statement.Target, name string) {
	e.event = &statement.SchemaChange{Kind: kind, Target: target, Keyspace: e.keyspace, Name: name}
}

// authorize demands a permission of the client. With no role, logins are off or the node itself is asking.
func authorize(env *statement.Env, req *statement.Request, p auth.Permission, on auth.Resource) error {
	if req.Role == "" {
		return nil
	}
	if err := env.Auth.Check(req.Role, p, on); err != nil {
		return cqlerr.Unauthorized("%v", err)
	}
	return nil
}

// open demands a permission to change something in the edit's keyspace, and returns that keyspace,
// or nil if it does not exist.
func (e *edit) open(p auth.Permission, on auth.Resource) (*schema.Keyspace, error) {
	k := e.state.Schema.Keyspace(e.keyspace)
	if k != nil && k.Internal || e.env.Virtual.Keyspace(e.keyspace) != nil {
		return nil, cqlerr.Unauthorized("%s keyspace is not user-modifiable.", e.keyspace)
	}
	return k, authorize(e.env, e.req, p, on)
}

// openExisting is open for a statement that needs the keyspace to exist.
func (e *edit) openExisting(p auth.Permission, on auth.Resource) (*schema.Keyspace, error) {
	k, err := e.open(p, on)
	if k == nil && err == nil {
		err = cqlerr.Invalid("Keyspace '%s' doesn't exist", e.keyspace)
	}
	return k, err
}

// unless returns the error of a statement that found something missing or in the way, unless an
// IF EXISTS or IF NOT EXISTS excuses it.
func unless(excused bool, format string, args ...any) error {
	if excused {
		return nil
	}
	return cqlerr.Invalid(format, args...)
}

func (e *edit) dropAbsent(s *syntax.DropAbsent) error {
	return unless(s.IfExists, "%s '%s.%s' doesn't exist", s.Kind, e.keyspace, s.Name.Name)
}

func newID() row.TableID { return row.TableID(uuid.New()) }

// Cassandra's limits on names, in characters.
const (
	maxKeyspaceName = 48
	maxTableName    = 222
)

// notInName matches what the name of a keyspace, table or index may not hold, even in quotes.
var notInName = regexp.MustCompile(`\W`)

func checkName(kind, name string, limit int) error {
	switch {
	case name == "" || notInName.MatchString(name):
		return fmt.Errorf("%s name must not be empty and must contain alphanumeric or underscore characters only (got %q)", kind, name)
	case len(name) > limit:
		return fmt.Errorf("%s name must not be more than %d characters long (got %d characters for %q)", kind, limit, len(name), name)
	}
	return nil
}
