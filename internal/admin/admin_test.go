package admin_test

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/testcert"
)

const tables = `
CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
CREATE TABLE ks.a (k int PRIMARY KEY);
CREATE TABLE ks.b (k int PRIMARY KEY);`

func statusOf(err error) int {
	if e, ok := errors.AsType[*admin.Error](err); ok {
		return e.Status
	} else if err != nil {
		return 0
	}
	return http.StatusOK
}

func TestHealthFollowsReadiness(t *testing.T) {
	server := admin.NewServer(admin.Config{})
	for _, want := range []int{http.StatusServiceUnavailable, http.StatusOK} {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://any.name/health", nil))
		if reply.Code != want {
			t.Errorf("got %d, want %d", reply.Code, want)
		}
		server.SetReady(true)
	}
}

func TestForeignPagesAreRefused(t *testing.T) {
	server := admin.NewServer(admin.Config{Hosts: []string{"db1"}, Logger: slog.New(slog.DiscardHandler)})
	for _, tc := range []struct {
		host, header string
		refused      bool
	}{
		{"127.0.0.1:7080", "", false},
		{"[::1]:7080", "", false},
		{"localhost", "", false},
		{"DB1:7080", "Origin: http://db1:7080", false},
		{"db1:7080", "Sec-Fetch-Site: same-origin", false},
		{"rebound.example:7080", "Origin: http://rebound.example:7080", true},
		{"localhost.example", "", true},
		{"127.0.0.1:7080", "Origin: https://elsewhere.example", true},
		{"127.0.0.1:7080", "Origin: http://127.0.0.1:3000", true},
		{"127.0.0.1:7080", "Origin: null", true},
		{"127.0.0.1:7080", "Sec-Fetch-Site: cross-site", true},
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+tc.host+"/api/flush", nil)
		if name, text, ok := strings.Cut(tc.header, ": "); ok {
			request.Header.Set(name, text)
		}
		reply := httptest.NewRecorder()
		if server.ServeHTTP(reply, request); (reply.Code == http.StatusForbidden) != tc.refused {
			t.Errorf("%+v: got %d %s", tc, reply.Code, reply.Body)
		}
	}
}

func TestSelectingTables(t *testing.T) {
	api := admin.NewClient(anillotest.New(t, anillotest.CQL(tables)).AdminAddr(), nil)
	defer api.Close()
	for _, tc := range []struct {
		body   any
		status int
		want   []string
	}{
		{admin.Tables{}, http.StatusOK, []string{"ks.a", "ks.b"}},
		{admin.Tables{Keyspace: "ks", Table: "b"}, http.StatusOK, []string{"ks.b"}},
		{admin.Tables{Keyspace: "ks", Table: "c"}, http.StatusNotFound, nil},
		{admin.Tables{Table: "a"}, http.StatusNotFound, nil},
		{map[string]string{"keyspaces": "ks"}, http.StatusBadRequest, nil},
	} {
		var got admin.Maintained
		if err := api.Post(t.Context(), "/api/compact", tc.body, &got); statusOf(err) != tc.status || !slices.Equal(got.Tables, tc.want) {
			t.Errorf("%+v: got %v, %v", tc.body, got.Tables, err)
		}
	}
}

func TestLoginAndClientCertificates(t *testing.T) {
	id := testcert.New(t)
	node := anillotest.New(t,
		anillotest.CQL("CREATE ROLE app WITH PASSWORD = 'app' AND LOGIN = true"),
		anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword, c.TLS = true, "sesame", id.Server }))
	for _, tc := range []struct {
		user, password string
		certificate    bool
		want           int
	}{
		{"admin", "sesame", true, http.StatusOK},
		{"admin", "sesame", false, http.StatusForbidden},
		{"admin", "wrong", true, http.StatusUnauthorized},
		{"app", "app", true, http.StatusForbidden},
		{"", "", true, http.StatusUnauthorized},
		{"", "", false, http.StatusForbidden},
	} {
		config := id.Client.Clone()
		if !tc.certificate {
			config.Certificates = nil
		}
		api := admin.NewClient(node.AdminAddr(), config)
		api.User, api.Password = tc.user, tc.password
		if err := api.Post(t.Context(), "/api/flush", admin.Tables{}, nil); statusOf(err) != tc.want {
			t.Errorf("%+v: got %v", tc, err)
		}
		if err := api.Get(t.Context(), "/health", nil); err != nil {
			t.Errorf("%+v: /health: %v", tc, err)
		}
		api.Close()
	}
}

func TestUpkeepCoversTheExpiryIndex(t *testing.T) {
	node := anillotest.New(t)
	for _, call := range [][2]string{
		{"CreateTable", `{"TableName":"tab","BillingMode":"PAY_PER_REQUEST","KeySchema":[{"AttributeName":"p","KeyType":"HASH"}],
			"AttributeDefinitions":[{"AttributeName":"p","AttributeType":"S"}]}`},
		{"UpdateTimeToLive", `{"TableName":"tab","TimeToLiveSpecification":{"Enabled":true,"AttributeName":"until"}}`},
		{"PutItem", `{"TableName":"tab","Item":{"p":{"S":"k"},"until":{"N":"99999999999"}}}`},
	} {
		status, reply := sendBody(t, http.MethodPost, "http://"+node.DynamoAddr(), "DynamoDB_20120810."+call[0], call[1])
		if status != http.StatusOK {
			t.Fatalf("%s: %d %s", call[0], status, reply)
		}
	}
	api := admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	var stats []admin.TableStats
	err := errors.Join(
		api.Post(t.Context(), "/api/flush", admin.Tables{Keyspace: "dynamodb", Table: "tab"}, new(admin.Maintained)),
		api.Get(t.Context(), "/api/tablestats?keyspace=dynamodb&table=tab", &stats))
	if err != nil || len(stats) != 2 || stats[1].Index != "expiry" || stats[1].SSTables == 0 {
		t.Errorf("after a flush the table has %+v, %v", stats, err)
	}
}
