// Package auth decides who may log in and what they may do, for CQL, DynamoDB and the admin API.
//
// Roles, their permissions and their access keys are records in the cluster's metadata. A change
// therefore holds on every node once that node has applied it, with no cache to expire, and logins
// work while other nodes are down. There is no built-in role or password.
package auth

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// Cluster is where roles are kept.
type Cluster interface {
	State() *metadata.State
	Update(ctx context.Context, propose func(*metadata.State) (metadata.Change, error)) error
}

// Config is what an Authority needs.
type Config struct {
	Cluster Cluster
	Now     func() time.Time
}

// Authority checks logins and permissions. A nil Authority stands for a node that runs without
// logins: [Authority.Check] and [Authority.IsSuperuser] then allow everything.
type Authority struct {
	cluster Cluster
	now     func() time.Time
	current atomic.Pointer[view]
	logins  *loginGuard
}

// New returns an Authority over the cluster's roles.
func New(c Config) *Authority {
	return &Authority{cluster: c.Cluster, now: c.Now, logins: newLoginGuard(c.Now)}
}

// ErrNoSuperuser means that logins are on, but nobody could ever log in.
var ErrNoSuperuser = errors.New("there are no roles yet, and no password was given for the first superuser")

// Bootstrap creates the first superuser. Once any role exists it does nothing, so a password that
// was changed later is not put back by a restart.
func (a *Authority) Bootstrap(ctx context.Context, name, password string) error {
	if len(a.view().roles) > 0 {
		return nil
	}
	if password == "" {
		return ErrNoSuperuser
	}
	hash, err := HashPassword(ctx, password)
	if err != nil {
		return err
	}
	return a.Update(ctx, func(d *Directory) error {
		if len(d.roles) > 0 {
			return nil
		}
		return d.Create(&Role{Name: name, PasswordHash: hash, Login: true, Superuser: true})
	})
}

// Update changes roles, grants or keys in one atomic step. The edit may be run more than once.
func (a *Authority) Update(ctx context.Context, edit func(*Directory) error) error {
	return a.cluster.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		d := Load(s)
		if err := edit(d); err != nil {
			return metadata.Change{}, err
		}
		return metadata.Change{Records: d.Changes()}, nil
	})
}

// DeniedError reports a missing permission.
type DeniedError struct {
	Role       string
	Permission Permission
	Resource   Resource
}

func (e *DeniedError) Error() string {
	if e.Resource.Within(AllRoles()) {
		return fmt.Sprintf("User %s does not have sufficient privileges to perform the requested operation: it needs %s on %s",
			e.Role, e.Permission, e.Resource)
	}
	return fmt.Sprintf("User %s has no %s permission on %s or any of its parents", e.Role, e.Permission, e.Resource)
}

// Check returns a [*DeniedError] unless the role, or one granted to it, has the permission on the
// resource or on one that contains it. It allocates nothing when it allows.
func (a *Authority) Check(role string, p Permission, on Resource) error {
	if a == nil || a.view().rights[role].allow(p, on) {
		return nil
	}
	return &DeniedError{Role: role, Permission: p, Resource: on}
}

// IsSuperuser reports whether the role, or one granted to it, is a superuser.
func (a *Authority) IsSuperuser(role string) bool {
	return a == nil || a.view().rights[role].superuser
}

// rights is all that a role may do, with what it inherits.
type rights struct {
	superuser bool
	grants    map[Resource]Permission
}

func (r rights) allow(p Permission, on Resource) bool {
	if r.superuser || p == Select && on.public() {
		return true
	}
	var held Permission
	for more := true; more; on, more = on.Parent() {
		held |= r.grants[on]
	}
	return held&p == p
}

// view is the directory at one epoch, with inheritance worked out.
type view struct {
	*Directory
	epoch  uint64
	rights map[string]rights
	keys   map[string]AccessKey // by id, of the roles that may log in
}

func (a *Authority) view() *view {
	state := a.cluster.State()
	if v := a.current.Load(); v != nil && v.epoch == state.Epoch {
		return v
	}
	v := &view{Directory: Load(state), epoch: state.Epoch, rights: map[string]rights{}, keys: map[string]AccessKey{}}
	for name, role := range v.roles {
		for _, key := range role.Keys {
			if role.Login {
				v.keys[key.ID] = key
			}
		}
		r := rights{grants: map[Resource]Permission{}}
		for _, held := range v.Held(name) {
			r.superuser = r.superuser || held.Superuser
			for _, g := range held.Grants {
				r.grants[g.On] |= g.Permissions
			}
		}
		v.rights[name] = r
	}
	a.current.Store(v)
	return v
}
