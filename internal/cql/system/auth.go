package system

import (
	"slices"

	"github.com/anillodb/anillo/internal/auth"
)

func authTables() []definition {
	return []definition{
		{`roles (role text PRIMARY KEY, can_login boolean, is_superuser boolean, member_of frozen<set<text>>, salted_hash text)`,
			(*read).roles},
		{`role_members (role text, member text, PRIMARY KEY (role, member))`, (*read).roleMembers},
		{`role_permissions (role text, resource text, permissions frozen<set<text>>, PRIMARY KEY (role, resource))`,
			(*read).rolePermissions},
	}
}

// roles leaves salted_hash null, or SELECT on all keyspaces would be a way to guess passwords offline.
func (r *read) roles() {
	for _, role := range auth.Load(r.state).Roles() {
		f := fields{"role": role.Name, "can_login": role.Login, "is_superuser": role.Superuser}
		if len(role.MemberOf) > 0 {
			f["member_of"] = role.MemberOf
		}
		r.add(f)
	}
}

func (r *read) roleMembers() {
	for _, member := range auth.Load(r.state).Roles() {
		for _, role := range member.MemberOf {
			r.add(fields{"role": role, "member": member.Name})
		}
	}
}

func (r *read) rolePermissions() {
	for _, role := range auth.Load(r.state).Roles() {
		for _, g := range role.Grants {
			r.add(fields{"role": role.Name, "resource": g.On.Path(), "permissions": slices.Collect(g.Permissions.Names())})
		}
	}
}
