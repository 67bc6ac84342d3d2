package ddl_test

import (
	"fmt"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/tools/client"
)

// withLogins starts a node with the keyspace shop, and logs in as its superuser and as ada, who has no permissions.
func withLogins(t *testing.T) (node *anillo.Node, admin, ada session) {
	t.Parallel()
	node = anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword = true, "sesame" }))
	admin = connect(t, node, client.Options{User: "admin", Password: "sesame"})
	hash, _ := bcrypt.GenerateFromPassword([]byte("ada"), bcrypt.MinCost)
	admin.run(createShop + fmt.Sprintf("CREATE USER ada WITH HASHED PASSWORD '%s'", hash))
	admin.run("CREATE TABLE shop.t (k int PRIMARY KEY, v int); CREATE INDEX i ON shop.t (v); CREATE TYPE shop.u (a int)")
	return node, admin, connect(t, node, client.Options{User: "ada", Password: "ada"})
}

func TestEachStatementNeedsItsPermission(t *testing.T) {
	_, admin, ada := withLogins(t)
	admin.run("CREATE ROLE staff")
	for _, c := range []struct{ text, needs string }{
		{"CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy'}", "CREATE ON ALL KEYSPACES"},
		{"ALTER KEYSPACE shop WITH durable_writes = true", "ALTER ON KEYSPACE shop"},
		{"CREATE TABLE shop.more (k int PRIMARY KEY)", "CREATE ON KEYSPACE shop"},
		{"CREATE TYPE shop.more (a int)", "CREATE ON ALL TABLES IN KEYSPACE shop"},
		{"ALTER TYPE shop.u ADD b int", "ALTER ON ALL TABLES IN KEYSPACE shop"},
		{"DROP TYPE shop.u", "DROP ON KEYSPACE shop"},
		{"ALTER TABLE shop.t ADD w int", "ALTER ON shop.t"},
		{"CREATE INDEX ON shop.t (w)", "ALTER ON shop.t"},
		{"DROP INDEX shop.i", "ALTER ON shop.t"},
		{"TRUNCATE shop.t", "MODIFY ON shop.t"},
		{"DROP TABLE shop.t", "DROP ON KEYSPACE shop"},
		{"DROP KEYSPACE shop", "DROP ON ALL KEYSPACES"},
		{"CREATE ROLE bob", "CREATE ON ALL ROLES"},
		{"ALTER ROLE staff WITH LOGIN = false", "ALTER ON ROLE staff"},
		{"GRANT staff TO bob", "AUTHORIZE ON ROLE staff"},
		{"LIST ROLES OF staff", "DESCRIBE ON ALL ROLES"},
		{"LIST ALL PERMISSIONS", "DESCRIBE ON ALL ROLES"},
		{"DROP ROLE staff", "DROP ON ALL ROLES"},
		{"SELECT * FROM system_auth.roles", "SELECT ON KEYSPACE system_auth"},
		{"SELECT * FROM system_views.clients", "SELECT ON ALL KEYSPACES"},
	} {
		ada.refused(c.text, cqlerr.CodeUnauthorized, "")
		admin.run("GRANT " + c.needs + " TO ada")
		ada.run(c.text)
		admin.run("REVOKE " + c.needs + " FROM ada")
	}
}

func TestNoWayToBecomeASuperuser(t *testing.T) {
	_, admin, ada := withLogins(t)
	admin.run("CREATE ROLE deputy; GRANT admin TO deputy; GRANT ALL ON ALL ROLES TO ada; GRANT AUTHORIZE ON shop.t TO ada")
	for _, text := range []string{
		"CREATE ROLE root WITH SUPERUSER = true",
		"ALTER ROLE ada WITH SUPERUSER = true",
		"ALTER ROLE admin WITH PASSWORD = 'mine'",
		"ALTER ROLE deputy WITH PASSWORD = 'mine' AND LOGIN = true",
		"GRANT deputy TO ada",
		"DROP ROLE admin",
		"GRANT SELECT ON shop.t TO ada",
	} {
		ada.refused(text, cqlerr.CodeUnauthorized, "")
	}
	// Nor can the last superuser lock everyone out.
	admin.refused("ALTER ROLE admin WITH SUPERUSER = false", cqlerr.CodeUnauthorized, "your own superuser status")
	admin.refused("ALTER ROLE admin WITH LOGIN = false", cqlerr.CodeUnauthorized, "alter LOGIN")
	admin.refused("DROP ROLE admin", cqlerr.CodeInvalid, "primary role")
}

func TestPermissionsComeAndGoWithTheirResource(t *testing.T) {
	_, admin, ada := withLogins(t)
	admin.run("GRANT CREATE ON KEYSPACE shop TO ada")
	ada.want("CREATE TABLE shop.mine (k int PRIMARY KEY); INSERT INTO shop.mine (k) VALUES (1); SELECT * FROM shop.mine", "1")
	admin.run("DROP TABLE shop.mine; CREATE TABLE shop.mine (k int PRIMARY KEY)")
	ada.refused("SELECT * FROM shop.mine", cqlerr.CodeUnauthorized, "no SELECT permission on <table shop.mine>")
	admin.want("DROP KEYSPACE shop; LIST ALL PERMISSIONS OF ada", "")
}

func TestListing(t *testing.T) {
	_, admin, ada := withLogins(t)
	admin.run(`CREATE ROLE readers; CREATE ROLE staff; GRANT readers TO staff; GRANT staff TO ada;
		GRANT SELECT ON KEYSPACE shop TO readers; GRANT MODIFY, SELECT ON shop.t TO ada`)
	ada.want("LIST USERS", "ada|false|ALL")
	ada.want("LIST ROLES", "ada|false|true|{}|ALL\nreaders|false|false|{}|ALL\nstaff|false|false|{}|ALL")
	ada.want("LIST ROLES OF ada NORECURSIVE", "ada|false|true|{}|ALL\nstaff|false|false|{}|ALL")
	ada.want("LIST SELECT ON shop.t OF ada", "ada|ada|<table shop.t>|SELECT\nreaders|readers|<keyspace shop>|SELECT")
	ada.want("LIST ALL ON shop.t OF ada NORECURSIVE", "ada|ada|<table shop.t>|SELECT\nada|ada|<table shop.t>|MODIFY")
	admin.want("SELECT role, can_login, salted_hash FROM system_auth.roles WHERE role = 'ada'", "ada|true|")
	admin.want("SELECT member FROM system_auth.role_members WHERE role = 'readers'", "staff")
	admin.want("SELECT resource FROM system_auth.role_permissions WHERE role = 'ada'", "data/shop/t")

	for text, words := range map[string]string{
		"GRANT ada TO readers":                             "ada is a member of readers",
		"GRANT staff TO ada":                               "ada is a member of staff",
		"REVOKE readers FROM ada":                          "not a member",
		"GRANT SELECT ON shop.absent TO ada":               "Resource <table shop.absent> doesn't exist",
		"GRANT SELECT ON shop.t TO nobody":                 "Role nobody doesn't exist",
		"GRANT EXECUTE ON ALL FUNCTIONS TO ada":            "no user functions",
		"CREATE ROLE ada":                                  "already exists",
		"CREATE ROLE bob WITH HASHED PASSWORD = 'plain'":   "not a bcrypt hash",
		"ALTER ROLE ada WITH ACCESS TO DATACENTERS {'dc'}": "doesn't support",
	} {
		admin.refused(text, cqlerr.CodeInvalid, words)
	}
}

func TestChangingOnesOwnPassword(t *testing.T) {
	node, _, ada := withLogins(t)
	ada.run("ALTER ROLE ada WITH PASSWORD = 'new'")
	if _, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{User: "ada", Password: "ada"}); !cqlerr.Is(err, cqlerr.CodeBadCredentials) {
		t.Errorf("with the old password: %v", err)
	}
	connect(t, node, client.Options{User: "ada", Password: "new"})
}

func TestTheDynamoKeyspaceIsReservedBeforeItExists(t *testing.T) {
	_, admin, _ := withLogins(t)
	admin.run("GRANT CREATE ON KEYSPACE dynamodb TO ada; GRANT SELECT ON ALL TABLES IN KEYSPACE dynamodb TO ada")
	admin.run("REVOKE CREATE ON KEYSPACE dynamodb FROM ada")
	admin.refused("GRANT CREATE ON KEYSPACE absent TO ada", cqlerr.CodeInvalid, "doesn't exist")
	admin.refused("CREATE KEYSPACE IF NOT EXISTS dynamodb WITH replication = {'class': 'SimpleStrategy'}", cqlerr.CodeInvalid, "reserved")
}
