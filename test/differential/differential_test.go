// Package differential sends the same generated schemas, writes and queries to two servers, and
// compares rows, column metadata and classes of error.
//
// By default both are Anillo, and one keeps flushing and compacting, which must change no answer.
// With -cassandra the other is a real Cassandra 5.0:
//
//	go test ./test/differential -cassandra 127.0.0.1:9042 -statements 200000 -timeout 0
//
// Each table is generated from a seed of its own. A difference prints that seed, and the
// statements that led to it are saved as a script. An interrupt ends a run early, with its report.
//
// The tests of the protocol play fixed scripts instead. Cassandra's answers to them are kept in
// testdata, so that every run compares with those. With -cassandra they are recorded anew;
// the events about nodes take -second-node too.
package differential

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/tools/client"
)

var (
	cassandra  = flag.String("cassandra", "", "`host:port` of a Cassandra 5.0 to compare with; its keyspace `differential` is replaced")
	firstSeed  = flag.Uint64("seed", 0, "seed of the first table; 0 picks one")
	statements = flag.Int64("statements", 2000, "how many statements to send")
)

const (
	keyspace           = "differential"
	statementsPerTable = 700
	// players is how many tables are in play at once.
	players = 16
	// maxDifferences is how many are reported before the test gives up.
	maxDifferences = 500
)

func TestAgainstItself(t *testing.T) {
	if *cassandra != "" {
		t.Skip("comparing with Cassandra instead")
	}
	compareWith(t, anillotest.New(t).CQLAddr())
}

func TestAgainstCassandra(t *testing.T) {
	if *cassandra == "" {
		t.Skip("give -cassandra HOST:PORT")
	}
	compareWith(t, *cassandra)
}

// A comparison is one run against a reference server.
type comparison struct {
	t   *testing.T
	api *admin.Client

	nextSeed                             atomic.Uint64
	sent, refused, withRows, differences atomic.Int64

	mu      sync.Mutex
	excused map[string]int // by cause
}

// A player sends one table's statements at a time to both servers.
type player struct {
	*comparison
	ours, reference *client.Conn
}

func compareWith(t *testing.T, address string) {
	node := anillotest.New(t)
	c := &comparison{t: t, api: admin.NewClient(node.AdminAddr(), nil), excused: map[string]int{}}
	defer c.api.Close()
	c.nextSeed.Store(cmp.Or(*firstSeed, 1+rand.Uint64N(1e9)))
	t.Logf("-seed %d", c.nextSeed.Load())
	for _, server := range []string{node.CQLAddr(), address} {
		connect(t, server, "DROP KEYSPACE IF EXISTS "+keyspace,
			"CREATE KEYSPACE "+keyspace+" WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}", createUserType)
	}

	interrupt, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	defer stop()
	var tables sync.WaitGroup
	for range min(players, (*statements+statementsPerTable-1)/statementsPerTable) {
		p := player{c, connect(t, node.CQLAddr(), "USE "+keyspace), connect(t, address, "USE "+keyspace)}
		tables.Go(func() {
			for more := true; more; more = c.sent.Load() < *statements && c.differences.Load() < maxDifferences && interrupt.Err() == nil {
				p.playTable(c.nextSeed.Add(1) - 1)
			}
		})
	}
	if tables.Wait(); interrupt.Err() != nil {
		t.Error("interrupted")
	}
	t.Logf("%d statements: %d refused by both, %d with rows, %d different", c.sent.Load(), c.refused.Load(), c.withRows.Load(), c.differences.Load())
	for _, cause := range slices.Sorted(maps.Keys(c.excused)) {
		t.Logf("%d known differences: %s", c.excused[cause], cause)
	}
}

func connect(t *testing.T, address string, setup ...string) *client.Conn {
	conn, err := client.Dial(t.Context(), address, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	for _, text := range setup {
		if _, err := run(t, conn, statement{text: text}); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	return conn
}

// playTable plays one table's life. It stops early once the servers' tables may differ, since every
// later answer then might.
func (p player) playTable(seed uint64) {
	g := newGenerator(seed)
	var history []string
	play := func(s statement) (alike bool) {
		ours, theirs := p.send(s)
		if s.writes {
			history = append(history, s.String())
		}
		if ours.equal(theirs) {
			return true
		}
		d := &difference{table: g.table, statement: s, ours: ours, theirs: theirs}
		d.ask = func(s statement) answer { return ask(p.t, p.reference, s) }
		if !p.excuse(d) {
			p.report(seed, history, s, ours, theirs)
		}
		return !d.indexesDropped && (!s.writes || ours.code != "" && theirs.code != "")
	}
	defer p.send(statement{text: "DROP TABLE IF EXISTS " + g.table.name})
	for _, s := range g.create() {
		if !play(s) {
			return
		}
	}
	for i := 0; i < statementsPerTable && play(g.next()); i++ {
		if !g.chance(3) {
			continue
		}
		path := pick(g, "/api/flush", "/api/flush", "/api/compact")
		if err := p.api.Post(p.t.Context(), path, admin.Tables{Keyspace: keyspace, Table: g.table.name}, nil); err != nil {
			p.t.Error(err)
		}
	}
}

func (p player) send(s statement) (ours, theirs answer) {
	ours, theirs = ask(p.t, p.ours, s), ask(p.t, p.reference, s)
	p.sent.Add(1)
	if ours.code != "" && theirs.code != "" {
		p.refused.Add(1)
	} else if len(ours.rows) > 0 {
		p.withRows.Add(1)
	}
	return ours, theirs
}

func (c *comparison) excuse(d *difference) bool {
	if *cassandra == "" || d.ours.code == "ServerError" {
		return false
	}
	i := slices.IndexFunc(knownDifferences, func(k known) bool { return k.explains(d) })
	if i < 0 {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.excused[knownDifferences[i].cause]++
	return true
}

func (c *comparison) report(seed uint64, history []string, s statement, ours, theirs answer) {
	name := fmt.Sprintf("difference-%d.cql", c.differences.Add(1))
	if err := os.WriteFile(filepath.Join(c.t.ArtifactDir(), name), []byte(strings.Join(history, "\n")+"\n"), 0o600); err != nil {
		c.t.Error(err)
	}
	c.t.Errorf("-seed %d (with -artifacts, the writes so far are kept in %s)\n%s\n%s\nAnillo:    %s\nreference: %s",
		seed, name, history[0], s, ours.without(theirs), theirs.without(ours))
}
