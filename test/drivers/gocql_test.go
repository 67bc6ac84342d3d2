// Package drivers_test runs real client libraries against a node. The tests of
// the Go driver need only Go; those in other languages run under pytest.
package drivers_test

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/apache/cassandra-gocql-driver/v2/lz4"
	"github.com/apache/cassandra-gocql-driver/v2/snappy"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/testcert"
)

// session is a gocql session whose errors fail the test.
type session struct {
	*gocql.Session
	t *testing.T
}

func connect(t *testing.T, node *anillo.Node, configure func(*gocql.ClusterConfig)) session {
	t.Helper()
	config := gocql.NewCluster(node.CQLAddr())
	config.Keyspace = "app"
	configure(config)
	s, err := config.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return session{s, t}
}

func (s session) exec(text string, values ...any) {
	s.t.Helper()
	if err := s.Query(text, values...).Exec(); err != nil {
		s.t.Fatalf("%s: %v", text, err)
	}
}

// expect runs a query of one column, two rows a page, and compares what it returns.
func expect[T any](s session, want []T, text string, values ...any) {
	s.t.Helper()
	var got []T
	rows := s.Query(text, values...).PageSize(2).Iter()
	for v := new(T); rows.Scan(v); v = new(T) {
		got = append(got, *v)
	}
	if err := rows.Close(); err != nil || !reflect.DeepEqual(got, want) {
		s.t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
	}
}

func TestGocql(t *testing.T) {
	pki := testcert.New(t)
	secured := anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword, c.TLS = true, "sesame", pki.Server })
	for name, tc := range map[string]struct {
		node   []anillotest.Option
		driver func(*gocql.ClusterConfig)
	}{
		"defaults":  {nil, func(*gocql.ClusterConfig) {}},
		"v4 snappy": {nil, func(c *gocql.ClusterConfig) { c.ProtoVersion, c.Compressor = 4, snappy.SnappyCompressor{} }},
		"v4 lz4":    {nil, func(c *gocql.ClusterConfig) { c.ProtoVersion, c.Compressor = 4, lz4.LZ4Compressor{} }},
		"v5 lz4 token aware": {nil, func(c *gocql.ClusterConfig) {
			c.ProtoVersion, c.Compressor = 5, lz4.LZ4Compressor{}
			c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
		}},
		"login and TLS": {[]anillotest.Option{secured}, func(c *gocql.ClusterConfig) {
			c.Authenticator = gocql.PasswordAuthenticator{Username: "admin", Password: "sesame"}
			c.SslOpts = &gocql.SslOptions{Config: pki.Client}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := connect(t, anillotest.New(t, append(tc.node, anillotest.Init("schema.cql"))...), tc.driver)
			s.runScenarios()
		})
	}
}

func TestGocqlFindsAndUsesACluster(t *testing.T) {
	t.Parallel()
	nodes := anillotest.NewCluster(t, 3, anillotest.Init("schema.cql"))
	s := connect(t, nodes[0], func(c *gocql.ClusterConfig) {
		c.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.RoundRobinHostPolicy())
	})
	if hosts := s.GetHosts(); len(hosts) != len(nodes) {
		t.Errorf("the driver knows of %v", hosts)
	}
	s.runScenarios()
}

func (s session) runScenarios() {
	for _, scenario := range []func(session){readings, events, links, oneWinner, largeValue, schemaMetadata} {
		scenario(s)
	}
}

var start = time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }

func readings(s session) {
	for i := range 20 {
		s.exec("INSERT INTO readings (sensor, time, value) VALUES (?, ?, ?)", fmt.Sprint("s", i%2), minute(i), float64(i))
	}
	expect(s, []float64{18, 16, 14, 12, 10}, "SELECT value FROM readings WHERE sensor = ? AND time >= ?", "s0", minute(10))
	expect(s, []float64{15, 17, 19}, "SELECT value FROM readings WHERE sensor = 's1' AND time > '2026-09-01 00:13:00+0000' ORDER BY time")
}

func events(s session) {
	batch := s.Batch(gocql.LoggedBatch)
	for id := range 12 {
		batch.Query("INSERT INTO events (tenant, month, time, id, tags) VALUES (?, ?, ?, ?, ?)", "acme", "2026-09", minute(id/3), id, []string{"b", "a"})
	}
	batch.Query("INSERT INTO events (tenant, month, time, id) VALUES ('acme', '2026-10', ?, 99)", minute(1))
	if err := batch.Exec(); err != nil {
		s.t.Fatal(err)
	}
	expect(s, []int{6, 7, 8, 3, 4, 5}, "SELECT id FROM events WHERE tenant = ? AND month = ? AND time >= ? AND time < ?", "acme", "2026-09", minute(1), minute(3))
	expect(s, [][]string{{"a", "b"}}, "SELECT tags FROM events WHERE tenant = 'acme' AND month = '2026-09' LIMIT 1")
}

func links(s session) {
	for i := range 7 {
		code := fmt.Sprint("c", i)
		s.exec("INSERT INTO links (code, url, owner) VALUES (?, ?, ?)", code, "https://example.com/"+code, "ana")
		s.exec("INSERT INTO links_by_owner (owner, created, code) VALUES (?, ?, ?)", "ana", minute(i), code)
		s.exec("UPDATE clicks SET total = total + ? WHERE code = ?", i, "c3")
	}
	s.exec("UPDATE links SET url = ?, owner = ? WHERE code = ?", gocql.UnsetValue, nil, "c3")
	expect(s, []string{"https://example.com/c3"}, "SELECT url FROM links WHERE code = ?", "c3")
	expect(s, []*string{nil}, "SELECT owner FROM links WHERE code = ?", "c3")
	expect(s, []string{"c6", "c5", "c4", "c3", "c2"}, "SELECT code FROM links_by_owner WHERE owner = ? LIMIT ?", "ana", 5)
	expect(s, []int64{21}, "SELECT total FROM clicks WHERE code = ?", "c3")
}

func oneWinner(s session) {
	var winners atomic.Int32
	var clients sync.WaitGroup
	for i := range 50 {
		clients.Go(func() {
			won, err := s.Query("INSERT INTO links (code, owner) VALUES ('prize', ?) IF NOT EXISTS", fmt.Sprint(i)).MapScanCAS(map[string]any{})
			if err != nil {
				s.t.Error(err)
			} else if won {
				winners.Add(1)
				expect(s, []string{fmt.Sprint(i)}, "SELECT owner FROM links WHERE code = 'prize'")
			}
		})
	}
	if clients.Wait(); winners.Load() != 1 {
		s.t.Errorf("%d of 50 clients won", winners.Load())
	}
}

func largeValue(s session) {
	url := fmt.Sprintf("%500000s", "end")
	s.exec("INSERT INTO links (code, url) VALUES ('large', ?)", url)
	var got string
	if err := s.Query("SELECT url FROM links WHERE code = 'large'").Scan(&got); err != nil || got != url {
		s.t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func schemaMetadata(s session) {
	keyspace, err := s.KeyspaceMetadata("app")
	if err != nil {
		s.t.Fatal(err)
	}
	if t := keyspace.Tables["events"]; len(t.PartitionKey) != 2 || t.ClusteringColumns[0].Order != gocql.DESC {
		s.t.Errorf("got %+v", t)
	}
	err = s.Query("CREATE TABLE links (code text PRIMARY KEY)").Exec()
	if exists, ok := errors.AsType[*gocql.RequestErrAlreadyExists](err); !ok || exists.Table != "links" {
		s.t.Errorf("got %#v", err)
	}
	err = s.Query("SELECT * FROM links").Consistency(gocql.Two).Exec()
	if unavailable, ok := errors.AsType[*gocql.RequestErrUnavailable](err); !ok || unavailable.Required != 2 || unavailable.Alive != 1 {
		s.t.Errorf("got %#v", err)
	}
}
