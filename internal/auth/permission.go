package auth

import (
	"iter"
	"slices"
	"strings"
)

// Permission is a set of things that a role may do. The bits are stored, so their order is fixed.
type Permission uint16

// The permissions, in the order that Cassandra lists them. Unmask and SelectMasked can be granted,
// so that scripts run, but there are no masked columns for them to reveal.
const (
	Create Permission = 1 << iota
	Alter
	Drop
	Select
	Modify
	Authorize
	Describe
	Execute
	Unmask
	SelectMasked
)

var permissionNames = []string{
	"CREATE", "ALTER", "DROP", "SELECT", "MODIFY", "AUTHORIZE", "DESCRIBE", "EXECUTE", "UNMASK", "SELECT_MASKED",
}

// PermissionNamed returns the permission with this upper-case name, or the empty set.
func PermissionNamed(name string) Permission {
	if i := slices.Index(permissionNames, name); i >= 0 {
		return 1 << i
	}
	return 0
}

// Names yields the name of each permission in the set.
func (p Permission) Names() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i, name := range permissionNames {
			if p&(1<<i) != 0 && !yield(name) {
				return
			}
		}
	}
}

func (p Permission) String() string { return strings.Join(slices.Collect(p.Names()), ", ") }

// Level is a resource's place in one of two hierarchies, of data and of roles. Levels are stored.
type Level uint8

// The levels. Each of a hierarchy contains the next.
const (
	LevelAllKeyspaces Level = iota
	LevelKeyspace
	LevelAllTables
	LevelTable
	LevelAllRoles
	LevelRole
)

// Resource is what a permission is on.
type Resource struct {
	Level    Level  `json:"level"`
	Keyspace string `json:"keyspace,omitzero"`
	Name     string `json:"name,omitzero"`
}

// AllKeyspaces is all data.
func AllKeyspaces() Resource { return Resource{Level: LevelAllKeyspaces} }

// Keyspace is a keyspace and all in it.
func Keyspace(name string) Resource { return Resource{Level: LevelKeyspace, Keyspace: name} }

// AllTables is the tables and types of a keyspace, but not the keyspace itself.
func AllTables(keyspace string) Resource { return Resource{Level: LevelAllTables, Keyspace: keyspace} }

// Table is one table.
func Table(keyspace, name string) Resource {
	return Resource{Level: LevelTable, Keyspace: keyspace, Name: name}
}

// AllRoles is every role.
func AllRoles() Resource { return Resource{Level: LevelAllRoles} }

// RoleNamed is one role.
func RoleNamed(name string) Resource { return Resource{Level: LevelRole, Name: name} }

// Parent returns the resource that contains r, if there is one.
func (r Resource) Parent() (Resource, bool) {
	switch r.Level {
	case LevelKeyspace:
		return AllKeyspaces(), true
	case LevelAllTables:
		return Keyspace(r.Keyspace), true
	case LevelTable:
		return AllTables(r.Keyspace), true
	case LevelRole:
		return AllRoles(), true
	default:
		return r, false
	}
}

// Within reports whether r is outer or is contained in it.
func (r Resource) Within(outer Resource) bool {
	for more := true; more; r, more = r.Parent() {
		if r == outer {
			return true
		}
	}
	return false
}

// Applicable returns the permissions that can be granted on r.
func (r Resource) Applicable() Permission {
	const (
		onRole  = Alter | Drop | Authorize | Describe
		onTable = Alter | Drop | Select | Modify | Authorize | Unmask | SelectMasked
	)
	switch r.Level {
	case LevelRole:
		return onRole
	case LevelAllRoles:
		return onRole | Create
	case LevelTable:
		return onTable
	default:
		return onTable | Create
	}
}

// public reports whether everyone may read r, as drivers must in order to connect and to trace.
func (r Resource) public() bool {
	switch r.Keyspace {
	case "system", "system_schema", "system_virtual_schema", "system_traces":
		return true
	default:
		return false
	}
}

// String names the resource as LIST PERMISSIONS does.
func (r Resource) String() string {
	switch r.Level {
	case LevelAllKeyspaces:
		return "<all keyspaces>"
	case LevelKeyspace:
		return "<keyspace " + r.Keyspace + ">"
	case LevelAllTables:
		return "<all tables in " + r.Keyspace + ">"
	case LevelTable:
		return "<table " + r.Keyspace + "." + r.Name + ">"
	case LevelAllRoles:
		return "<all roles>"
	default:
		return "<role " + r.Name + ">"
	}
}

// Path names the resource as system_auth.role_permissions does.
func (r Resource) Path() string {
	switch r.Level {
	case LevelAllKeyspaces:
		return "data"
	case LevelKeyspace:
		return "data/" + r.Keyspace
	case LevelAllTables:
		return "data/" + r.Keyspace + "/*"
	case LevelTable:
		return "data/" + r.Keyspace + "/" + r.Name
	case LevelAllRoles:
		return "roles"
	default:
		return "roles/" + r.Name
	}
}
