package ddl

import (
	"slices"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
)

// prepareAccess plans a statement about roles or permissions.
func prepareAccess(scope *statement.Scope, stmt syntax.Statement) (statement.Prepared, error) {
	if scope.Env.Auth == nil {
		return nil, cqlerr.Unauthorized("You have to be logged in and not anonymous to perform this request: start the node with --auth")
	}
	switch s := stmt.(type) {
	case *syntax.CreateRole:
		return plan(scope, s, (*edit).createRole)
	case *syntax.AlterRole:
		return plan(scope, s, (*edit).alterRole)
	case *syntax.DropRole:
		return plan(scope, s, (*edit).dropRole)
	case *syntax.GrantRole:
		return plan(scope, s, (*edit).grantRole)
	case *syntax.GrantPermissions:
		return plan(scope, s, (*edit).grantPermissions)
	case *syntax.ListRoles:
		return planList(scope, s, (*listing).roles), nil
	case *syntax.ListPermissions:
		return planList(scope, s, (*listing).permissions), nil
	default:
		return nil, cqlerr.Invalid("Unsupported statement %T", stmt)
	}
}

func isSuperuser(env *statement.Env, req *statement.Request) bool {
	return req.Role == "" || env.Auth.IsSuperuser(req.Role)
}

// guardSuperuser keeps ordinary roles away from one that is, or inherits from, a superuser: whoever
// can set its password or grant it can become one.
func (e *edit) guardSuperuser(role, action string) error {
	if e.env.Auth.IsSuperuser(role) && !isSuperuser(e.env, e.req) {
		return cqlerr.Unauthorized("Only superusers can %s a role with superuser status", action)
	}
	return nil
}

func (e *edit) createRole(s *syntax.CreateRole) error {
	if err := authorize(e.env, e.req, auth.Create, auth.AllRoles()); err != nil {
		return err
	}
	if s.Options.Superuser != nil && *s.Options.Superuser && !isSuperuser(e.env, e.req) {
		return cqlerr.Unauthorized("Only superusers can create a role with superuser status")
	}
	if e.directory().Role(s.Role) != nil && s.IfNotExists {
		return nil
	}
	r := &auth.Role{Name: s.Role}
	if err := e.directory().Create(r); err != nil {
		return cqlerr.Invalid("%v", err)
	}
	e.grantCreator(auth.RoleNamed(r.Name))
	return e.setRoleOptions(r, &s.Options)
}

func (e *edit) alterRole(s *syntax.AlterRole) error {
	if err := e.authorizeAlterRole(s); err != nil {
		return err
	}
	r := e.directory().Role(s.Role)
	if r == nil {
		return unless(s.IfExists, "Role %s doesn't exist", s.Role)
	}
	return e.setRoleOptions(r, &s.Options)
}

func (e *edit) authorizeAlterRole(s *syntax.AlterRole) error {
	switch o := &s.Options; {
	case o.Superuser != nil && e.directory().Holds(e.req.Role, s.Role):
		return cqlerr.Unauthorized("You aren't allowed to alter your own superuser status or that of a role granted to you")
	case o.Superuser != nil && !isSuperuser(e.env, e.req):
		return cqlerr.Unauthorized("Only superusers are allowed to alter superuser status")
	case s.Role == e.req.Role && o.Login != nil && !*o.Login:
		return cqlerr.Unauthorized("You aren't allowed to alter LOGIN of your own role")
	case s.Role == e.req.Role:
		return nil // Anyone may change their own password.
	}
	if err := e.guardSuperuser(s.Role, "alter"); err != nil {
		return err
	}
	return authorize(e.env, e.req, auth.Alter, auth.RoleNamed(s.Role))
}

func (e *edit) setRoleOptions(r *auth.Role, o *syntax.RoleOptions) (err error) {
	switch {
	case len(o.Options) > 0:
		return cqlerr.Invalid("Anillo doesn't support OPTIONS on a role")
	case o.Datacenters != nil && !o.Datacenters.All, o.CIDRs != nil && !o.CIDRs.All:
		return cqlerr.Invalid("Anillo doesn't support limiting a role to some datacenters or CIDR groups")
	case o.Password != nil && o.HashedPassword != nil:
		return cqlerr.Syntax("Options 'password' and 'hashed password' are mutually exclusive")
	case o.Password != nil:
		if r.PasswordHash, err = auth.HashPassword(e.req.Context, *o.Password); err != nil {
			return cqlerr.Invalid("Invalid password: %v", err)
		}
	case o.HashedPassword != nil:
		if err := auth.ValidateHash(*o.HashedPassword); err != nil {
			return cqlerr.Invalid("Invalid hashed password value: %v", err)
		}
		r.PasswordHash = *o.HashedPassword
	}
	if o.Login != nil {
		r.Login = *o.Login
	}
	if o.Superuser != nil {
		r.Superuser = *o.Superuser
	}
	return nil
}

func (e *edit) dropRole(s *syntax.DropRole) error {
	if err := authorize(e.env, e.req, auth.Drop, auth.RoleNamed(s.Role)); err != nil {
		return err
	}
	if e.directory().Role(s.Role) == nil {
		return unless(s.IfExists, "Role %s doesn't exist", s.Role)
	}
	if s.Role == e.req.Role {
		return cqlerr.Invalid("Cannot DROP primary role for current login")
	}
	e.directory().Drop(s.Role)
	return e.guardSuperuser(s.Role, "drop")
}

func (e *edit) grantRole(s *syntax.GrantRole) error {
	if err := authorize(e.env, e.req, auth.Authorize, auth.RoleNamed(s.Role)); err != nil {
		return err
	}
	d := e.directory()
	for _, name := range []string{s.Role, s.Grantee} {
		if d.Role(name) == nil {
			return cqlerr.Invalid("Role %s doesn't exist", name)
		}
	}
	grantee := d.Role(s.Grantee)
	switch i := slices.Index(grantee.MemberOf, s.Role); {
	case s.Revoke && i < 0:
		return cqlerr.Invalid("%s is not a member of %s", s.Grantee, s.Role)
	case s.Revoke:
		grantee.MemberOf = slices.Delete(grantee.MemberOf, i, i+1)
	case d.Holds(s.Grantee, s.Role):
		return cqlerr.Invalid("%s is a member of %s", s.Grantee, s.Role)
	case d.Holds(s.Role, s.Grantee):
		return cqlerr.Invalid("%s is a member of %s", s.Role, s.Grantee)
	default:
		grantee.MemberOf = append(grantee.MemberOf, s.Role)
	}
	return e.guardSuperuser(s.Role, "grant or revoke")
}
