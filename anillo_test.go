package anillo_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

const counterSchema = `
CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
CREATE TABLE ks.hits (k int PRIMARY KEY, n counter);
`

func open(t testing.TB, config anillo.Config) *anillo.Node {
	t.Helper()
	node, err := anillo.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	return node
}

// ask runs statements on a new connection, and returns the last one's rows as text.
func ask(t testing.TB, node *anillo.Node, level coordinator.Consistency, statements ...string) string {
	t.Helper()
	conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var res *client.Result
	for _, text := range statements {
		if res, err = conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(level)}); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	var cells []string
	for _, row := range res.Rows {
		for i, v := range row {
			cells = append(cells, value.Text(res.Columns[i].Type, v))
		}
	}
	return strings.Join(cells, " ")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestInitRunsOnceAndDataOutlivesClose(t *testing.T) {
	config := anillo.Config{Dir: t.TempDir(), Init: t.TempDir()}
	write(t, filepath.Join(config.Init, "2-seed.cql"), "UPDATE ks.hits SET n = n + 1 WHERE k = 1")
	write(t, filepath.Join(config.Init, "1-schema.cql"), counterSchema)
	write(t, filepath.Join(config.Init, "README"), "not CQL")
	for _, want := range []string{"11", "21"} {
		node := open(t, config)
		if got := ask(t, node, coordinator.One, "UPDATE ks.hits SET n = n + 10 WHERE k = 1", "SELECT n FROM ks.hits"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if err := node.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFailedInitCanBeMended(t *testing.T) {
	config := anillo.Config{Dir: t.TempDir(), Init: filepath.Join(t.TempDir(), "init.cql")}
	write(t, config.Init, counterSchema+"/* a comment */\nUPDATE ks.hitz SET n = n + 1 WHERE k = 1")
	if _, err := anillo.Open(config); err == nil || !strings.HasSuffix(err.Error(), "init.cql:5: table hitz does not exist") {
		t.Fatalf("got %v", err)
	}
	write(t, config.Init, counterSchema+"UPDATE ks.hits SET n = n + 1 WHERE k = 1")
	if got := ask(t, open(t, config), coordinator.One, "SELECT n FROM ks.hits"); got != "1" {
		t.Errorf("got %s", got)
	}
}

func TestRefusalsAreOneLineWithANextStep(t *testing.T) {
	dir := t.TempDir()
	_, portText, _ := net.SplitHostPort(open(t, anillo.Config{Dir: dir}).CQLAddr())
	port, _ := strconv.Atoi(portText)
	for want, config := range map[string]anillo.Config{
		"in use by another node":        {Dir: dir},
		"choose another --cql-port":     {InMemory: true, CQLPort: port},
		"either a data folder":          {},
		"add --auth, or --insecure":     {InMemory: true, Listen: "0.0.0.0"},
		"takes an IP address":           {InMemory: true, Listen: "db1"},
		"set ANILLO_SUPERUSER_PASSWORD": {InMemory: true, Auth: true},
		"logins are off":                {InMemory: true, SuperuserPassword: "x"},
		"ANILLO_CLUSTER_SECRET":         {InMemory: true, Auth: true, Join: []string{"127.0.0.1:1"}},
		"at least 16MiB":                {InMemory: true, Memory: 1},
	} {
		if _, err := anillo.Open(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
}

func TestLoginsKeepThePeerPortShutWithoutASecret(t *testing.T) {
	if address := open(t, anillo.Config{InMemory: true, Auth: true, SuperuserPassword: "x"}).PeerAddr(); address != "" {
		t.Errorf("anyone could join at %s", address)
	}
}

func TestCloseStopsEveryGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	node := open(t, anillo.Config{Dir: t.TempDir()})
	ask(t, node, coordinator.One, strings.Split(counterSchema, ";")[:2]...)
	idle, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer idle.Close()
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(10 * time.Second); runtime.NumGoroutine() > before; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			var stacks bytes.Buffer
			_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
			t.Fatalf("there were %d goroutines before Open; now:\n%s", before, &stacks)
		}
	}
}

func TestCluster(t *testing.T) {
	nodes := anillotest.NewCluster(t, 3, anillotest.CQL(strings.Replace(counterSchema, ": 1}", ": 3}", 1)))
	for i, node := range nodes {
		got := ask(t, node, coordinator.Quorum, "UPDATE ks.hits SET n = n + 1 WHERE k = 1", "SELECT n FROM ks.hits")
		if peers := ask(t, node, coordinator.One, "SELECT count(*) FROM system.peers_v2"); got != fmt.Sprint(i+1) || peers != "2" {
			t.Errorf("node %d counts %s, and has %s peers", i, got, peers)
		}
	}
	if err := nodes[0].Close(); err != nil {
		t.Fatal(err)
	}
	if got := ask(t, nodes[1], coordinator.Quorum, "SELECT n FROM ks.hits"); got != "3" {
		t.Errorf("with a node down, got %s", got)
	}
}

// BenchmarkStart runs from Open to the first answer, and through Close.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		node := open(b, anillo.Config{InMemory: true})
		ask(b, node, coordinator.One, "SELECT key FROM system.local")
		if err := node.Close(); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkSchemaChanges runs CREATE, TRUNCATE and DROP once each, in memory.
func BenchmarkSchemaChanges(b *testing.B) {
	node := anillotest.New(b, anillotest.CQL(counterSchema))
	for b.Loop() {
		ask(b, node, coordinator.One, "CREATE TABLE ks.t (k int PRIMARY KEY, v text)", "TRUNCATE ks.t", "DROP TABLE ks.t")
	}
}
