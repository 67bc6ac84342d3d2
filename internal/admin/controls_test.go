package admin_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
)

func wantRefusal(t *testing.T, api *admin.Client, route string, body object, want string) {
	t.Helper()
	err := api.Post(t.Context(), "/api/test/"+route, body, nil)
	if statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), want) {
		t.Errorf("%s %v: got %v, want %q", route, body, err, want)
	}
}

func control(t *testing.T, api *admin.Client, route string, body object) {
	t.Helper()
	if err := api.Post(t.Context(), "/api/test/"+route, body, nil); err != nil {
		t.Fatalf("%s %v: %v", route, body, err)
	}
}

func controlsOf(t *testing.T, node *anillo.Node) *admin.Client {
	api := admin.NewClient(node.AdminAddr(), nil)
	t.Cleanup(api.Close)
	return api
}

func withControls(change func(*anillo.Config)) anillotest.Option {
	return anillotest.Configure(func(c *anillo.Config) {
		c.TestControls = true
		change(c)
	})
}

func TestStatesAreKeptByNameAndScope(t *testing.T) {
	t.Parallel()
	node, api := controlled(t)
	run := connect(t, node)
	expect := func(text string, want int) {
		t.Helper()
		if res, err := run(text); err != nil || len(res.Rows) != want {
			t.Fatalf("%s: %v, %v; want %d rows", text, res, err, want)
		}
	}
	control(t, api, "save", nil)
	expect("INSERT INTO ks.a (id) VALUES (1) USING TTL 3600", 0)
	control(t, api, "save", object{"name": "one"})
	control(t, api, "clock", object{"advance": "2h"})
	control(t, api, "save", object{"name": "later", "keyspace": "ks"})

	control(t, api, "restore", object{"name": "one", "keyspace": "ks"})
	expect("SELECT * FROM ks.a", 1)
	control(t, api, "restore", nil)
	expect("SELECT * FROM ks.a", 0)
	control(t, api, "restore", object{"name": "later", "keyspace": "ks"})
	expect("SELECT * FROM ks.a", 0)
	var clock struct{ Now time.Time }
	if err := api.Post(t.Context(), "/api/test/clock", object{"reset": true, "keyspace": "ks"}, &clock); err != nil || time.Until(clock.Now) > time.Hour {
		t.Errorf("the clock was reset to %v: %v", clock.Now, err)
	}
	expect("SELECT * FROM ks.a", 1)

	wantRefusal(t, api, "restore", object{"name": "later"}, `no state of everything has been saved as "later"`)
	wantRefusal(t, api, "save", object{"name": strings.Repeat("n", 1025)}, "at most 1024 bytes")
	wantRefusal(t, api, "clock", object{"reset": true, "advance": "1h"}, "either advance or reset")
	for _, route := range []string{"save", "reset", "clock", "fail"} {
		wantRefusal(t, api, route, object{"keyspace": "KS"}, `the keyspace "KS" does not exist`)
		wantRefusal(t, api, route, object{"namespace": "key"}, "--dynamo-namespaces")
	}
}

func TestARestoreRevokesWhatWasGrantedOnTheTablesThatItDrops(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, anillotest.InitKeyspace("ks"), anillotest.CQL("CREATE TABLE a (id int PRIMARY KEY); CREATE ROLE app; GRANT SELECT ON a TO app"),
		withControls(func(c *anillo.Config) { c.Auth, c.SuperuserPassword = true, "sesame" }))
	api := controlsOf(t, node)
	api.User, api.Password = "admin", "sesame"
	query := func(text string) string {
		var reply object
		if err := api.Post(t.Context(), "/api/query", object{"language": "cql", "text": text}, &reply); err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(reply)
	}
	control(t, api, "save", nil)
	query("CREATE TABLE ks.b (id int PRIMARY KEY)")
	query("GRANT SELECT ON ks.b TO app")
	control(t, api, "restore", nil)
	if got := query("LIST ALL PERMISSIONS OF app"); !strings.Contains(got, "ks.a") || strings.Contains(got, "ks.b") {
		t.Errorf("the role has %s", got)
	}
}

func TestSavedStatesAreBounded(t *testing.T) {
	t.Parallel()
	script := "CREATE TABLE a (id int PRIMARY KEY, v text);"
	for id := range 100 {
		script += fmt.Sprintf("INSERT INTO a (id, v) VALUES (%d, '%s');", id, strings.Repeat(rand.Text(), 400))
	}
	api := controlsOf(t, anillotest.New(t, anillotest.InitKeyspace("ks"), anillotest.CQL(script), withControls(func(c *anillo.Config) { c.Memory = 64 << 20 })))
	for range 100 {
		control(t, api, "save", object{"name": "0"})
	}
	var err error
	for i := 0; i < 2000 && err == nil; i++ {
		err = api.Post(t.Context(), "/api/test/save", object{"name": fmt.Sprint(i)}, nil)
	}
	if statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), "16 MiB that all saved states share") {
		t.Errorf("got %v", err)
	}
	control(t, api, "restore", object{"name": "0"})
}

func TestSavingWaitsForItsFeatureLevelAndEveryNode(t *testing.T) {
	t.Parallel()
	held := controlsOf(t, anillotest.New(t, withControls(func(c *anillo.Config) { c.HoldLevel, c.DynamoNamespaces = 6, true })))
	wantRefusal(t, held, "save", nil, "saving a state needs feature level 7")
	wantRefusal(t, held, "reset", object{"namespace": "key"}, "--dynamo-namespaces needs feature level 7")
	control(t, held, "reset", nil)

	nodes := anillotest.NewCluster(t, 3, withControls(func(*anillo.Config) {}))
	api := controlsOf(t, nodes[0])
	control(t, api, "save", nil)
	anillotest.Stop(t, nodes[2])
	wantRefusal(t, api, "restore", nil, "needs every node, and node 3")
}
