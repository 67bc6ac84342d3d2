package ddl

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

func (e *edit) grantPermissions(s *syntax.GrantPermissions) error {
	scope := &statement.Scope{Env: e.env, Schema: e.state.Schema, Keyspace: e.keyspace}
	on, err := findResource(scope, e.directory(), &s.Resource)
	if err != nil {
		return err
	}
	wanted := permissionSet(s.Permissions) & on.Applicable()
	if wanted == 0 {
		return cqlerr.Syntax("Resource %s does not support any of the requested permissions", on)
	}
	// Nobody can give, or take, more than they have.
	for name := range (auth.Authorize | wanted).Names() {
		if err := authorize(e.env, e.req, auth.PermissionNamed(name), on); err != nil {
			return err
		}
	}
	r := e.directory().Role(s.Role)
	if r == nil {
		return cqlerr.Invalid("Role %s doesn't exist", s.Role)
	}
	held := r.Granted(on)
	idle, state := wanted&held, "already"
	r.SetGranted(on, held|wanted)
	if s.Revoke {
		idle, state = wanted&^held, "not"
		r.SetGranted(on, held&^wanted)
	}
	if idle != 0 && s.Permissions != nil {
		e.notes.Remark("Role '%s' was %s granted %s on %s", r.Name, state, idle, on)
	}
	return nil
}

// permissionSet returns the named permissions, or for nil, all of them.
func permissionSet(names []string) (set auth.Permission) {
	if names == nil {
		return ^set
	}
	for _, name := range names {
		set |= auth.PermissionNamed(name)
	}
	return set
}

// findResource returns the resource that follows ON, which must exist.
func findResource(scope *statement.Scope, d *auth.Directory, written *syntax.Resource) (on auth.Resource, err error) {
	name, exists := written.Name, true
	hasKeyspace := name.Keyspace == schema.DynamoKeyspace || scope.HasKeyspace(name.Keyspace)
	switch written.Kind {
	case syntax.AllKeyspaces:
		on = auth.AllKeyspaces()
	case syntax.KeyspaceResource:
		on, exists = auth.Keyspace(name.Keyspace), hasKeyspace
	case syntax.AllTables:
		on, exists = auth.AllTables(name.Keyspace), hasKeyspace
	case syntax.TableResource:
		if name.Keyspace, err = scope.KeyspaceName(name.Keyspace); err != nil {
			return on, err
		}
		_, missing := scope.Table(name.Keyspace, name.Name)
		on, exists = auth.Table(name.Keyspace, name.Name), missing == nil
	case syntax.AllRoles:
		on = auth.AllRoles()
	case syntax.RoleResource:
		on, exists = auth.RoleNamed(name.Name), d.Role(name.Name) != nil
	default:
		return on, cqlerr.Invalid("Anillo has no user functions or MBeans to hold permissions on")
	}
	return on, unless(exists, "Resource %s doesn't exist", on)
}

// A listing is one execution of a LIST statement.
type listing struct {
	scope     *statement.Scope
	req       *statement.Request
	res       *statement.Result
	directory *auth.Directory
}

func planList[S any](scope *statement.Scope, stmt S, list func(*listing, S) error) statement.Func {
	return func(req *statement.Request, res *statement.Result) error {
		return list(&listing{scope: scope, req: req, res: res, directory: auth.Load(scope.Env.Cluster.State())}, stmt)
	}
}

func (l *listing) column(table, name string, t *schema.Type) {
	l.res.Columns = append(l.res.Columns, statement.Column{Keyspace: "system_auth", Table: table, Name: name, Type: t})
}

// mayDescribe reports whether the client may see a role: its own, or one that it has DESCRIBE on.
// An empty name stands for all roles.
func (l *listing) mayDescribe(role string) bool {
	on := auth.RoleNamed(role)
	if role == "" {
		on = auth.AllRoles()
	}
	return l.directory.Holds(l.req.Role, role) || authorize(l.scope.Env, l.req, auth.Describe, on) == nil
}

// rolesOf returns a role with those that it inherits from, or for an empty name, all roles.
func (l *listing) rolesOf(name string) ([]*auth.Role, error) {
	switch {
	case name == "":
		return l.directory.Roles(), nil
	case l.directory.Role(name) == nil:
		return nil, cqlerr.Invalid("%s doesn't exist", auth.RoleNamed(name))
	default:
		return l.directory.Held(name), nil
	}
}

func (l *listing) roles(s *syntax.ListRoles) error {
	of := s.Of
	switch {
	case l.mayDescribe(of):
	case of == "":
		of = l.req.Role
	default:
		return cqlerr.Unauthorized("You are not authorized to view roles granted to %s", of)
	}
	roles, err := l.rolesOf(of)
	if err != nil {
		return err
	}
	if s.NoRecursive && of != "" {
		direct := l.directory.Role(of).MemberOf
		roles = slices.DeleteFunc(roles, func(r *auth.Role) bool { return r.Name != of && !slices.Contains(direct, r.Name) })
	}
	if s.Users {
		l.addUsers(roles)
	} else {
		l.addRoles(roles)
	}
	return nil
}

func (l *listing) addRoles(roles []*auth.Role) {
	options := schema.MapOf(schema.Text, schema.Text)
	l.column("roles", "role", schema.Text)
	l.column("roles", "super", schema.Boolean)
	l.column("roles", "login", schema.Boolean)
	l.column("roles", "options", options)
	l.column("roles", "datacenters", schema.Text)
	for _, r := range roles {
		l.res.AddRow([]byte(r.Name), value.Bool(r.Superuser), value.Bool(r.Login), options.AppendValue(nil), []byte("ALL"))
	}
}

func (l *listing) addUsers(roles []*auth.Role) {
	l.column("users", "name", schema.Text)
	l.column("users", "super", schema.Boolean)
	l.column("users", "datacenters", schema.Text)
	for _, r := range roles {
		if r.Login {
			l.res.AddRow([]byte(r.Name), value.Bool(l.scope.Env.Auth.IsSuperuser(r.Name)), []byte("ALL"))
		}
	}
}

func (l *listing) permissions(s *syntax.ListPermissions) error {
	if !l.mayDescribe(s.Of) {
		return cqlerr.Unauthorized("You are not authorized to view %s's permissions", cmp.Or(s.Of, "everyone"))
	}
	roles, err := l.rolesOf(s.Of)
	if err != nil {
		return err
	}
	listed := func(auth.Resource) bool { return true }
	if s.Resource != nil {
		on, err := findResource(l.scope, l.directory, s.Resource)
		if err != nil {
			return err
		}
		listed = func(granted auth.Resource) bool { return granted == on || !s.NoRecursive && on.Within(granted) }
	}
	for _, name := range []string{"role", "username", "resource", "permission"} {
		l.column("permissions", name, schema.Text)
	}
	for _, r := range roles {
		slices.SortFunc(r.Grants, func(a, b auth.Grant) int { return cmp.Compare(a.On.Path(), b.On.Path()) })
		for _, g := range r.Grants {
			for name := range (g.Permissions & permissionSet(s.Permissions)).Names() {
				if listed(g.On) {
					l.res.AddRow([]byte(r.Name), []byte(r.Name), []byte(g.On.String()), []byte(name))
				}
			}
		}
	}
	return nil
}
