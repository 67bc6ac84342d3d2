package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/testcontrol"
)

type object = map[string]any

func controlled(t *testing.T) (*anillo.Node, *admin.Client) {
	node := anillotest.New(t, anillotest.InitKeyspace("ks"), anillotest.CQL("CREATE TABLE a (id int PRIMARY KEY)"),
		anillotest.Configure(func(c *anillo.Config) { c.TestControls = true }))
	api := admin.NewClient(node.AdminAddr(), nil)
	t.Cleanup(api.Close)
	return node, api
}

func TestAFailureThatCannotStrikeIsRefused(t *testing.T) {
	t.Parallel()
	node, api := controlled(t)
	for want, body := range map[string]object{
		`not "explode"`:                     {"failure": "explode"},
		"ks is a CQL keyspace":              {"failure": "partial-batch", "keyspace": "ks"},
		"ks.a is a CQL table":               {"failure": "index-lag", "table": "a"},
		"the conflict of a read":            {"failure": "conflict", "only": "read", "table": "ks.a"},
		"stale-read cannot happen to a":     {"failure": "stale-read", "only": "write"},
		"timeout-applied cannot happen to":  {"failure": "timeout-applied", "only": "read"},
		"throttle takes no delay":           {"failure": "throttle", "delay": "1s"},
		"latency needs a delay":             {"failure": "latency"},
		"at most 2m0s":                      {"failure": "latency", "delay": "1h"},
		`such as "200ms", not "soon"`:       {"failure": "latency", "delay": "soon"},
		"as it is now, and none matches":    {"failure": "stale-read", "table": "missing"},
		"a global index, and none matches:": {"failure": "index-lag"},
	} {
		body["count"] = 1
		err := api.Post(t.Context(), "/api/test/fail", body, nil)
		if statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", body, err, want)
		}
	}
	if n := anillotest.FailuresLeft(t, node); n != 0 {
		t.Errorf("%d refused failures are waiting", n)
	}
}

func TestFailuresAreListedAndCancelledByScope(t *testing.T) {
	t.Parallel()
	node, api := controlled(t)
	post := func(route string, body object) []testcontrol.Progress {
		t.Helper()
		var answer struct{ Waiting []testcontrol.Progress }
		if err := api.Post(t.Context(), "/api/test/"+route, body, &answer); err != nil {
			t.Fatal(err)
		}
		return answer.Waiting
	}
	post("fail", object{"failure": "latency", "count": 3, "delay": "1ms", "keyspace": "ks"})
	post("fail", object{"failure": "throttle", "count": 1, "table": "b"})
	if _, err := connect(t, node)("SELECT * FROM ks.a"); err != nil {
		t.Fatal(err)
	}
	delayed := testcontrol.Fault{Failure: testcontrol.Latency, Count: 3, Delay: testcontrol.Duration(time.Millisecond), Scope: testcontrol.Scope{Keyspace: "ks"}}
	if got := post("failures", object{"keyspace": "ks", "cancel": true}); len(got) != 1 || got[0] != (testcontrol.Progress{Fault: delayed, Struck: 1}) {
		t.Errorf("the keyspace's failures: %+v", got)
	}
	if got := post("failures", nil); len(got) != 1 || got[0].Failure != testcontrol.Throttle {
		t.Errorf("the other failures: %+v", got)
	}
}
