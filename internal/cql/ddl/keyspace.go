package ddl

import (
	"slices"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

func (e *edit) createKeyspace(s *syntax.CreateKeyspace) error {
	e.keyspace = s.Keyspace
	if err := authorize(e.env, e.req, auth.Create, auth.AllKeyspaces()); err != nil {
		return err
	}
	if err := checkName("Keyspace", s.Keyspace, maxKeyspaceName); err != nil {
		return cqlerr.Invalid("%v", err)
	}
	if e.env.Virtual.Keyspace(s.Keyspace) != nil {
		return cqlerr.Invalid("System keyspace '%s' is not user-modifiable", s.Keyspace)
	}
	k, err := property.AlterKeyspace(schema.Keyspace{Name: s.Keyspace}, s.Properties, e.datacenters(), &e.notes)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(s.Properties, named("replication")) {
		return cqlerr.Invalid("Missing mandatory option 'replication'")
	}
	if e.state.Schema.Keyspace(s.Keyspace) != nil {
		return e.exists(s.IfNotExists, "")
	}
	if s.Keyspace == schema.DynamoKeyspace {
		return cqlerr.Invalid("The keyspace name '%s' is reserved for the tables of the DynamoDB API", s.Keyspace)
	}
	e.change.Keyspaces = []*schema.Keyspace{k}
	e.grantCreator(auth.Keyspace(k.Name))
	e.announce(statement.Created, statement.TargetKeyspace, "")
	return nil
}

func (e *edit) alterKeyspace(s *syntax.AlterKeyspace) error {
	e.keyspace = s.Keyspace
	if why, inert := inertKeyspaces[s.Keyspace]; inert && e.state.Schema.Keyspace(s.Keyspace) == nil {
		return e.alterInert(s, why)
	}
	old, err := e.open(auth.Alter, auth.Keyspace(s.Keyspace))
	if err != nil {
		return err
	}
	kind := statement.Updated
	if old == nil && s.Keyspace == traceKeyspace.Name {
		old = &traceKeyspace
		kind = statement.Created
	}
	if old == nil {
		return unless(s.IfExists, "Keyspace '%s' doesn't exist", s.Keyspace)
	}
	k, err := property.AlterKeyspace(*old, s.Properties, e.datacenters(), &e.notes)
	if err != nil {
		return err
	}
	if kind == statement.Created || k.NotDurable != old.NotDurable || !k.Replication.Equal(old.Replication) {
		e.change.Keyspaces = []*schema.Keyspace{k}
		e.announce(kind, statement.TargetKeyspace, "")
	}
	return nil
}

// Scripts that set up a Cassandra cluster raise the replication of three system keyspaces.
var (
	// traceKeyspace is stored from the first traced request on, or from the first ALTER.
	traceKeyspace = schema.Keyspace{Name: "system_traces", Replication: schema.Replication{Factor: 2}}
	// inertKeyspaces says why the other two have nothing to replicate.
	inertKeyspaces = map[string]string{
		"system_auth":        "Roles are kept on every node",
		"system_distributed": "The state of repairs is kept on every node",
	}
)

// alterInert checks the settings of a keyspace that stores nothing.
func (e *edit) alterInert(s *syntax.AlterKeyspace, why string) error {
	if err := authorize(e.env, e.req, auth.Alter, auth.Keyspace(s.Keyspace)); err != nil {
		return err
	}
	e.notes.Remark("%s, so the settings of %s have no effect", why, s.Keyspace)
	_, err := property.AlterKeyspace(schema.Keyspace{Name: s.Keyspace}, s.Properties, e.datacenters(), new(property.Notes))
	return err
}

func (e *edit) dropKeyspace(s *syntax.DropKeyspace) error {
	e.keyspace = s.Keyspace
	k, err := e.open(auth.Drop, auth.Keyspace(s.Keyspace))
	if err != nil {
		return err
	}
	if k == nil {
		return unless(s.IfExists, "Keyspace '%s' doesn't exist", s.Keyspace)
	}
	e.change.DropKeyspaces = []string{k.Name}
	e.directory().Forget(auth.Keyspace(k.Name))
	e.announce(statement.Dropped, statement.TargetKeyspace, "")
	return nil
}

func (e *edit) datacenters() property.Datacenters {
	nodes := property.Datacenters{}
	for _, n := range e.state.Nodes {
		nodes[n.DC]++
	}
	return nodes
}

// exists ends a CREATE of a keyspace, or of the named table, that is already there.
func (e *edit) exists(ifNotExists bool, table string) error {
	e.notes = property.Notes{}
	if ifNotExists {
		return nil
	}
	return cqlerr.AlreadyExists(e.keyspace, table)
}

func (e *edit) grantCreator(created auth.Resource) {
	if e.req.Role != "" {
		e.directory().GrantCreator(e.req.Role, created)
	}
}

func named(name string) func(syntax.Property) bool {
	return func(p syntax.Property) bool { return p.Name == name }
}
