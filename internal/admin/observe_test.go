package admin_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/measure/prometheus"
	"github.com/anillodb/anillo/internal/tools/client"
)

// connect returns a function that runs CQL on a node.
func connect(t *testing.T, node *anillo.Node) func(string) (*client.Result, error) {
	conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(text string) (*client.Result, error) {
		return conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.One)})
	}
}

// send makes a request under a name that the node does not know as its own.
func send(t *testing.T, method, url, target string) (status int, body string) {
	return sendBody(t, method, url, target, "{}")
}

func sendBody(t *testing.T, method, url, target, body string) (status int, reply string) {
	req, _ := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	req.Host, req.Close = "scraper.example", true
	req.Header.Set("X-Amz-Target", target)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func wantAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func TestMetricsAndSlowQueryLog(t *testing.T) {
	var log bytes.Buffer
	node, err := anillo.OpenContext(hooks.With(t.Context(), hooks.Hooks{Exporter: prometheus.Handler}),
		anillo.Config{InMemory: true, SlowQuery: time.Nanosecond, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	run := connect(t, node)
	for text := range strings.SplitSeq(tables+"INSERT INTO ks.a (k) VALUES (1); SELECT * FROM ks.a WHERE k = 1; SELECT * FROM ks.a", ";") {
		if _, err := run(text); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := run("CREATE ROLL r WITH PASSWORD = 'sesame'"); err == nil {
		t.Error("a syntax error passed")
	}
	send(t, http.MethodPost, "http://"+node.DynamoAddr(), "DynamoDB_20120810.ListTables")

	_, metrics := send(t, http.MethodGet, "http://"+node.AdminAddr()+"/metrics", "")
	wantAll(t, metrics,
		`anillo_request_duration_seconds_count{api="cql",kind="read"} 2`,
		`anillo_request_duration_seconds_bucket{api="cql",kind="write",le="+Inf"} 1`,
		`anillo_request_duration_seconds_count{api="dynamodb",kind="other"} 1`,
		`anillo_request_errors_total{api="cql",kind="other"} 1`,
		`anillo_table_reads_total{keyspace="ks",table="a"} 1`,
		"anillo_nodes_down 0", `anillo_handoff_depth{queue="hints"} 0`, `anillo_handoff_lag_seconds{queue="outbox"} 0`, "go_goroutines")
	if status, _ := send(t, http.MethodGet, "http://"+node.AdminAddr()+"/", ""); status != http.StatusForbidden {
		t.Errorf("the console under a foreign name: %d", status)
	}

	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	wantAll(t, log.String(), `msg="slow query" api=cql`, `statement=" SELECT * FROM ks.a WHERE k = 1"`, "operation=ListTables", "PASSWORD *******")
	if strings.Contains(log.String(), "sesame") {
		t.Errorf("a password was logged:\n%s", &log)
	}
}

func TestConsoleFollowsLogins(t *testing.T) {
	node := anillotest.New(t,
		anillotest.CQL(tables+"CREATE ROLE app WITH PASSWORD = 'app' AND LOGIN = true; GRANT SELECT ON ks.a TO app"),
		anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword, c.TestControls = true, "sesame", true }))
	api := admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	for _, path := range []string{"/", "/console/main.js", "/metrics", "/api/ring", "/api/traffic"} {
		if err := api.Get(t.Context(), path, nil); statusOf(err) != http.StatusUnauthorized {
			t.Errorf("%s without a login: %v", path, err)
		}
	}
	api.User, api.Password = "app", "app"
	for q, want := range map[admin.Query]string{
		{Language: "cql", Text: "SELECT * FROM ks.a"}:      "",
		{Language: "cql", Text: "SELECT * FROM ks.b"}:      "permission",
		{Language: "partiql", Text: "SELECT * FROM Carts"}: "permission",
	} {
		var got admin.QueryResult
		if err := api.Post(t.Context(), "/api/query", q, &got); err != nil || (got.Error == "") != (want == "") || !strings.Contains(got.Error, want) {
			t.Errorf("%s: got %+v, %v", q.Text, got, err)
		}
	}
	if err := api.Post(t.Context(), "/api/test/reset", nil, nil); statusOf(err) != http.StatusForbidden {
		t.Errorf("a reset by an ordinary role: %v", err)
	}
}

func TestControlsOverHTTP(t *testing.T) {
	off := admin.NewClient(anillotest.New(t).AdminAddr(), nil)
	defer off.Close()
	if err := off.Post(t.Context(), "/api/test/reset", nil, nil); statusOf(err) != http.StatusForbidden {
		t.Errorf("without --test-controls: %v", err)
	}

	node := anillotest.New(t,
		anillotest.CQL(tables+"INSERT INTO ks.a (k) VALUES (1) USING TTL 3600; INSERT INTO ks.a (k) VALUES (2)"),
		anillotest.Configure(func(c *anillo.Config) { c.TestControls = true }))
	api, run := admin.NewClient(node.AdminAddr(), nil), connect(t, node)
	defer api.Close()
	const overloaded = -1
	for _, step := range []struct {
		control      string
		body         object
		status, rows int
	}{
		{"clock", object{"advance": "-1h"}, http.StatusBadRequest, 2},
		{"clock", object{"advance": "soon"}, http.StatusBadRequest, 2},
		{"clock", object{"advance": "1h"}, http.StatusOK, 1},
		{"fail", object{"failure": "explode", "count": 1}, http.StatusBadRequest, 1},
		{"fail", object{"failure": "throttle"}, http.StatusBadRequest, 1},
		{"fail", object{"failure": "throttle", "count": 1, "only": "scans"}, http.StatusBadRequest, 1},
		{"fail", object{"failure": "throttle", "count": 9, "table": "ks.a", "only": "read"}, http.StatusOK, overloaded},
		{"reset", object{"table": "ks.b"}, http.StatusBadRequest, overloaded},
		{"reset", nil, http.StatusOK, 0},
	} {
		if err := api.Post(t.Context(), "/api/test/"+step.control, step.body, nil); statusOf(err) != step.status {
			t.Fatalf("%+v: %v", step, err)
		}
		res, err := run("SELECT * FROM ks.a")
		if step.rows == overloaded != cqlerr.Is(err, cqlerr.CodeOverloaded) || step.rows != overloaded && (err != nil || len(res.Rows) != step.rows) {
			t.Fatalf("after %+v: %+v, %v", step, res, err)
		}
	}
}
