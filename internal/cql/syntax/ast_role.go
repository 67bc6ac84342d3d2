package syntax

// RoleOptions is the WITH clause of a role. What was not given is nil.
type RoleOptions struct {
	Password       *string
	HashedPassword *string
	Superuser      *bool
	Login          *bool
	Options        map[string]string
	Datacenters    *Access // ACCESS TO
	CIDRs          *Access // ACCESS FROM
}

// Access limits a role to some datacenters or address groups, or allows All.
type Access struct {
	All   bool
	Names []string
}

// CreateRole is CREATE ROLE, or CREATE USER, which sets Login.
type CreateRole struct {
	node
	Role        string
	IfNotExists bool
	Options     RoleOptions
}

// AlterRole is ALTER ROLE or ALTER USER.
type AlterRole struct {
	node
	Role     string
	IfExists bool
	Options  RoleOptions
}

// DropRole is DROP ROLE or DROP USER.
type DropRole struct {
	node
	Role     string
	IfExists bool
}

// GrantRole is GRANT role TO grantee, or REVOKE role FROM grantee.
type GrantRole struct {
	node
	Revoke        bool
	Role, Grantee string
}

// ResourceKind tells what a permission is on.
type ResourceKind uint8

// The kinds of resource, and where each has its name.
const (
	AllKeyspaces     ResourceKind = iota
	KeyspaceResource              // Name.Keyspace
	AllTables                     // Name.Keyspace
	TableResource                 // Name
	AllRoles
	RoleResource     // Name.Name
	AllFunctions     // Name.Keyspace, if IN KEYSPACE was given
	FunctionResource // Name
	MBeanResource    // Name.Name, which is empty for ALL MBEANS
)

// A Resource is what follows ON.
type Resource struct {
	Kind ResourceKind
	Name Name
}

// GrantPermissions is GRANT or REVOKE of permissions, in upper case; nil means ALL.
type GrantPermissions struct {
	node
	Revoke      bool
	Permissions []string
	Resource    Resource
	Role        string
}

// ListRoles is LIST ROLES, or with Users, LIST USERS. Of may be empty.
type ListRoles struct {
	node
	Users       bool
	Of          string
	NoRecursive bool
}

// ListPermissions is LIST PERMISSIONS. Nil Permissions means ALL; Resource and Of are optional.
type ListPermissions struct {
	node
	Permissions []string
	Resource    *Resource
	Of          string
	NoRecursive bool
}
