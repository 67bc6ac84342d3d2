package auth

import (
	"fmt"
	"maps"
	"slices"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cluster/metadata"
)

const (
	// roleRecord is the kind of the metadata records that hold one Role each, as JSON.
	roleRecord = "role"
	// MaxRoleName is the longest name of a role, in bytes.
	MaxRoleName = 256
)

// Role is a user, or a group of permissions that users are given.
type Role struct {
	Name string `json:"-"`
	// PasswordHash is in bcrypt's format. A role without one cannot log in by password.
	PasswordHash string `json:"password_hash,omitzero"`
	Login        bool   `json:"login,omitzero"`
	Superuser    bool   `json:"superuser,omitzero"`
	// MemberOf names the roles granted to this one, whose permissions it inherits.
	MemberOf []string    `json:"member_of,omitzero"`
	Grants   []Grant     `json:"grants,omitzero"`
	Keys     []AccessKey `json:"keys,omitzero"`
}

// Grant is the permissions that a role was given on one resource.
type Grant struct {
	On          Resource   `json:"on"`
	Permissions Permission `json:"permissions"`
}

// Granted returns the permissions given to this very role on this very resource.
func (r *Role) Granted(on Resource) Permission {
	for _, g := range r.Grants {
		if g.On == on {
			return g.Permissions
		}
	}
	return 0
}

// SetGranted replaces the role's permissions on a resource.
func (r *Role) SetGranted(on Resource, p Permission) {
	r.Grants = slices.DeleteFunc(r.Grants, func(g Grant) bool { return g.On == on })
	if p != 0 {
		r.Grants = append(r.Grants, Grant{On: on, Permissions: p})
	}
}

// Directory is a private copy of every role. Edit the roles in it, then propose its Changes.
type Directory struct {
	state *metadata.State
	roles map[string]*Role
}

// Load copies the roles out of the metadata.
func Load(s *metadata.State) *Directory {
	d := &Directory{state: s, roles: map[string]*Role{}}
	for name, record := range s.Records(roleRecord) {
		r := &Role{Name: name}
		if json.Unmarshal(record, r) != nil {
			r = &Role{Name: name} // A role that cannot be read can do nothing.
		}
		d.roles[name] = r
	}
	return d
}

// Changes returns the records that differ from the metadata which the directory was loaded from.
func (d *Directory) Changes() []metadata.Record {
	var changes []metadata.Record
	for name := range d.state.Records(roleRecord) {
		if d.roles[name] == nil {
			changes = append(changes, metadata.Record{Kind: roleRecord, Name: name})
		}
	}
	for _, r := range d.Roles() {
		record, _ := json.Marshal(r) // A Role holds nothing that JSON cannot.
		if !slices.Equal(record, d.state.Record(roleRecord, r.Name)) {
			changes = append(changes, metadata.Record{Kind: roleRecord, Name: r.Name, Value: record})
		}
	}
	return changes
}

// Role returns the role with this name, or nil.
func (d *Directory) Role(name string) *Role { return d.roles[name] }

// Roles returns every role, in order of name.
func (d *Directory) Roles() []*Role { return sortedRoles(d.roles) }

// Held returns a role and all that it inherits from, in order of name.
func (d *Directory) Held(name string) []*Role {
	held := map[string]*Role{}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		if r := d.roles[queue[0]]; r != nil && held[r.Name] == nil {
			held[r.Name] = r
			queue = append(queue, r.MemberOf...)
		}
	}
	return sortedRoles(held)
}

// Holds reports whether role is other, or inherits from it.
func (d *Directory) Holds(role, other string) bool {
	return slices.ContainsFunc(d.Held(role), func(r *Role) bool { return r.Name == other })
}

// Create adds a role.
func (d *Directory) Create(r *Role) error {
	switch {
	case r.Name == "" || len(r.Name) > MaxRoleName:
		return fmt.Errorf("a role's name must be from 1 to %d bytes long", MaxRoleName)
	case d.roles[r.Name] != nil:
		return fmt.Errorf("%s already exists", r.Name)
	}
	d.roles[r.Name] = r
	return nil
}

// Drop removes a role with its keys, its memberships and all permissions on it.
func (d *Directory) Drop(name string) {
	delete(d.roles, name)
	d.Forget(RoleNamed(name))
	for _, r := range d.roles {
		r.MemberOf = slices.DeleteFunc(r.MemberOf, func(m string) bool { return m == name })
	}
}

// GrantCreator gives a role every permission on something that it has just created.
func (d *Directory) GrantCreator(role string, created Resource) {
	if r := d.roles[role]; r != nil {
		r.SetGranted(created, created.Applicable())
	}
}

// Forget revokes all permissions on a dropped resource and on what it contained, so that a new one
// with the same name starts with none.
func (d *Directory) Forget(dropped Resource) {
	for _, r := range d.roles {
		r.Grants = slices.DeleteFunc(r.Grants, func(g Grant) bool { return g.On.Within(dropped) })
	}
}

func sortedRoles(roles map[string]*Role) []*Role {
	sorted := make([]*Role, 0, len(roles))
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		sorted = append(sorted, roles[name])
	}
	return sorted
}
