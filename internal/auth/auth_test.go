package auth_test

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/crypto/bcrypt"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

// fixture is an Authority over metadata in memory, with a clock that stands still.
type fixture struct {
	*auth.Authority
	t     *testing.T
	state atomic.Pointer[metadata.State]
	now   time.Time
}

type memoryCluster struct{ *fixture }

func (c memoryCluster) State() *metadata.State { return c.state.Load() }

func (c memoryCluster) Update(_ context.Context, decide func(*metadata.State) (metadata.Change, error)) error {
	change, err := decide(c.State())
	if err != nil {
		return err
	}
	next, err := c.State().Apply(&metadata.Proposal{Base: c.State().Epoch, Change: change})
	c.state.Store(next)
	return err
}

func newFixture(t *testing.T, roles ...*auth.Role) *fixture {
	f := &fixture{t: t, now: time.Unix(1_800_000_000, 0)}
	f.state.Store(metadata.Found(uuid.UUID{1}, metadata.Node{Tokens: []int64{1}}))
	f.Authority = auth.New(auth.Config{Cluster: memoryCluster{f}, Now: func() time.Time { return f.now }})
	for _, r := range roles {
		if err := f.Update(t.Context(), func(d *auth.Directory) error { return d.Create(r) }); err != nil {
			t.Fatal(err)
		}
	}
	return f
}

func (f *fixture) edit(change func(*auth.Directory)) {
	f.t.Helper()
	if err := f.Update(f.t.Context(), func(d *auth.Directory) error { change(d); return nil }); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) wantLogin(role, password, from string, want error) {
	f.t.Helper()
	if err := f.Login(f.t.Context(), role, password, netip.MustParseAddr(from)); !errors.Is(err, want) {
		f.t.Errorf("%s with %q from %s: got %v, want %v", role, password, from, err, want)
	}
}

func cheapHash(password string) string {
	hash, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	return string(hash)
}

func user(name, password string) *auth.Role {
	return &auth.Role{Name: name, Login: true, PasswordHash: cheapHash(password)}
}

func TestBootstrap(t *testing.T) {
	f := newFixture(t)
	if err := f.Bootstrap(t.Context(), "admin", ""); !errors.Is(err, auth.ErrNoSuperuser) {
		t.Fatalf("with no password: %v", err)
	}
	for _, password := range []string{"first", "second", ""} {
		if err := f.Bootstrap(t.Context(), "admin", password); err != nil {
			t.Fatal(err)
		}
	}
	f.wantLogin("admin", "second", "127.0.0.1", auth.ErrBadCredentials)
	f.wantLogin("admin", "first", "127.0.0.1", nil)
	if record := string(f.state.Load().Record("role", "admin")); !f.IsSuperuser("admin") || !strings.Contains(record, `"$2a$10$`) {
		t.Errorf("stored as %s", record)
	}
}

func TestLoginFollowsChanges(t *testing.T) {
	f := newFixture(t, user("ada", "old"), &auth.Role{Name: "blank", Login: true})
	f.wantLogin("nobody", "old", "127.0.0.1", auth.ErrBadCredentials)
	f.wantLogin("blank", "", "127.0.0.1", auth.ErrBadCredentials)
	f.wantLogin("ada", "old", "127.0.0.1", nil)

	f.edit(func(d *auth.Directory) { d.Role("ada").PasswordHash = cheapHash("new") })
	f.wantLogin("ada", "old", "127.0.0.1", auth.ErrBadCredentials)
	f.wantLogin("ada", "new", "127.0.0.1", nil)

	f.edit(func(d *auth.Directory) { d.Role("ada").Login = false })
	f.wantLogin("ada", "new", "127.0.0.1", auth.ErrBadCredentials)
}

func TestGuessingIsLimited(t *testing.T) {
	for _, remembered := range []bool{false, true} {
		f := newFixture(t, user("ada", "right"), user("bob", "right"))
		if remembered {
			f.wantLogin("ada", "right", "127.0.0.1", nil)
		}
		var answered atomic.Int32
		var guesses sync.WaitGroup
		for range 50 {
			guesses.Go(func() {
				if errors.Is(f.Login(t.Context(), "ada", "wrong", netip.MustParseAddr("2001:db8::1")), auth.ErrBadCredentials) {
					answered.Add(1)
				}
			})
		}
		guesses.Wait()
		if answered.Load() != 10 {
			t.Errorf("%d of 50 parallel guesses were answered, want 10", answered.Load())
		}
		f.wantLogin("ada", "right", "2001:db8::2", auth.ErrThrottled)
		f.wantLogin("bob", "right", "2001:db8::1", nil)
		f.wantLogin("ada", "right", "127.0.0.1", nil)
		f.now = f.now.Add(2 * time.Second)
		f.wantLogin("ada", "right", "2001:db8::1", nil)
	}
}

func TestPasswordRules(t *testing.T) {
	for _, password := range []string{"", strings.Repeat("x", auth.MaxPassword+1)} {
		if _, err := auth.HashPassword(t.Context(), password); err == nil {
			t.Errorf("a password of %d bytes was accepted", len(password))
		}
	}
	hash := cheapHash("x")
	for text, valid := range map[string]bool{hash: true, "plain": false, strings.Replace(hash, "$04$", "$31$", 1): false} {
		if err := auth.ValidateHash(text); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestPermissionsAreInherited(t *testing.T) {
	f := newFixture(t,
		&auth.Role{Name: "readers", Grants: []auth.Grant{{On: auth.Keyspace("shop"), Permissions: auth.Select}}},
		&auth.Role{Name: "staff", MemberOf: []string{"readers"}, Grants: []auth.Grant{{On: auth.AllTables("shop"), Permissions: auth.Drop}}},
		&auth.Role{Name: "ada", MemberOf: []string{"staff"}, Grants: []auth.Grant{{On: auth.Table("shop", "carts"), Permissions: auth.Modify}}},
	)
	want := func(allowed bool, role string, p auth.Permission, on auth.Resource) {
		t.Helper()
		if err := f.Check(role, p, on); (err == nil) != allowed {
			t.Errorf("%s, %s on %s: %v", role, p, on, err)
		}
	}
	orders, carts := auth.Table("shop", "orders"), auth.Table("shop", "carts")
	want(true, "ada", auth.Select, orders)
	want(true, "ada", auth.Select|auth.Modify, carts)
	want(false, "ada", auth.Select|auth.Modify, orders)
	want(true, "ada", auth.Drop, orders)
	want(false, "ada", auth.Drop, auth.Keyspace("shop"))
	want(false, "staff", auth.Modify, carts)
	want(true, "ada", auth.Select, auth.Table("system", "local"))
	want(false, "ada", auth.Select, auth.Table("system_auth", "roles"))
	want(false, "", auth.Select, orders)
	if allocs := testing.AllocsPerRun(100, func() { _ = f.Check("ada", auth.Select, orders) }); allocs != 0 {
		t.Errorf("a check allocates %v times", allocs)
	}

	f.edit(func(d *auth.Directory) { d.Drop("staff") })
	f.edit(func(d *auth.Directory) { _ = d.Create(&auth.Role{Name: "staff", Superuser: true}) })
	want(false, "ada", auth.Select, orders)

	f.edit(func(d *auth.Directory) { d.Forget(auth.Keyspace("shop")) })
	want(false, "ada", auth.Modify, carts)
}

func TestAccessKeys(t *testing.T) {
	f := newFixture(t, user("app", "x"), &auth.Role{Name: "group"})
	create := func(role string) (auth.AccessKey, error) { return f.CreateAccessKey(t.Context(), role) }
	for _, role := range []string{"nobody", "group"} {
		if _, err := create(role); !errors.Is(err, auth.ErrKeyRefused) {
			t.Errorf("a key for %s: %v", role, err)
		}
	}
	var keys []auth.AccessKey
	for key, err := create("app"); err == nil; key, err = create("app") {
		keys = append(keys, key)
	}
	if listed := f.AccessKeys(); len(keys) != auth.MaxKeysPerRole || listed[0].ID != keys[0].ID || listed[0].Secret != "" {
		t.Fatalf("made %d keys, listed as %v", len(keys), listed)
	}
	if found, ok := f.AccessKey(keys[0].ID); !ok || found != keys[0] || len(found.Secret) != 40 {
		t.Errorf("found %v", found)
	}
	if err := f.DeleteAccessKey(t.Context(), keys[0].ID); err != nil {
		t.Fatal(err)
	}
	if _, ok := f.AccessKey(keys[0].ID); ok {
		t.Error("a deleted key still works")
	}
	f.edit(func(d *auth.Directory) { d.Role("app").Login = false })
	if _, ok := f.AccessKey(keys[1].ID); ok {
		t.Error("the key of a role that may not log in still works")
	}
}

// The record is frozen: a later version must give the same role the same rights.
func TestStoredRole(t *testing.T) {
	const record = `{"login":true,"grants":[{"on":{"level":3,"keyspace":"shop","name":"carts"},"permissions":24}]}`
	f := newFixture(t)
	err := memoryCluster{f}.Update(t.Context(), func(*metadata.State) (metadata.Change, error) {
		return metadata.Change{Records: []metadata.Record{{Kind: "role", Name: "ada", Value: []byte(record)}}}, nil
	})
	d := auth.Load(f.state.Load())
	if got := d.Role("ada").Granted(auth.Table("shop", "carts")); err != nil || got != auth.Select|auth.Modify || len(d.Changes()) != 0 {
		t.Errorf("granted %s, rewritten as %s, error %v", got, d.Changes(), err)
	}
}
