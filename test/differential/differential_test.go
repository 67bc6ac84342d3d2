// Package differential sends the same generated schemas, writes and queries to two servers, and
// compares rows, column metadata and classes of error.
//
// By default both are Anillo, and one keeps flushing and compacting, which must change no answer.
// With -cassandra the other is a real Cassandra 5.0:
//
//	go test ./test/differential -cassandra 127.0.0.1:9042 -statements 200000 -timeout 0
//
// Each table is generated from a seed of its own. A difference prints that seed, and the
// statements that led to it are saved as a script.
package differential

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/client"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
)

var (
	cassandra  = flag.String("cassandra", "", "`host:port` of a Cassandra 5.0 to compare with; its keyspace `differential` is replaced")
	firstSeed  = flag.Uint64("seed", 0, "seed of the first table; 0 picks one")
	statements = flag.Int("statements", 3000, "how many statements to send")
)

const (
	statementsPerTable = 500
	// maxDifferences is how many are reported before the test gives up.
	maxDifferences = 500
	// maxPages stops a query whose paging never ends.
	maxPages = 10_000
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
	t               *testing.T
	ours, reference *client.Conn
	api             *admin.Client

	sent, refused, withRows, differences int
	excused                              map[string]int
}

func compareWith(t *testing.T, address string) {
	node := anillotest.New(t)
	c := &comparison{t: t, ours: connect(t, node.CQLAddr()), reference: connect(t, address), excused: map[string]int{}}
	c.api = admin.NewClient(node.AdminAddr(), nil)
	defer c.api.Close()

	seed := *firstSeed
	if seed == 0 {
		seed = rand.Uint64N(1e9)
	}
	t.Logf("-seed %d", seed)
	for ; c.sent < *statements && c.differences < maxDifferences; seed++ {
		c.compareTable(seed)
	}
	t.Logf("%d statements: %d refused by both, %d with rows, %d different", c.sent, c.refused, c.withRows, c.differences)
	for cause, n := range c.excused {
		t.Logf("%d known differences: %s", n, cause)
	}
}

func connect(t *testing.T, address string) *client.Conn {
	conn, err := client.Dial(t.Context(), address, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	for _, text := range []string{
		"DROP KEYSPACE IF EXISTS differential",
		"CREATE KEYSPACE differential WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
		"USE differential",
		createUserType,
	} {
		if _, err := conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.One)}); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	return conn
}

// compareTable plays one table's life. It stops early if a write went differently, since every
// later answer might then differ.
func (c *comparison) compareTable(seed uint64) {
	g := newGenerator(seed)
	var history []string
	play := func(s statement) (alike bool) {
		ours, theirs := c.send(s)
		if s.writes {
			history = append(history, s.String())
		}
		if ours.equal(theirs) {
			return true
		}
		if cause := knownCause(g.table, s, ours, theirs); cause != "" {
			c.excused[cause]++
		} else {
			c.report(seed, history, s, ours, theirs)
		}
		return !s.writes || ours.code != "" && theirs.code != ""
	}
	defer c.send(statement{text: "DROP TABLE IF EXISTS " + g.table.name})
	for _, s := range g.create() {
		if !play(s) {
			return
		}
	}
	for range statementsPerTable {
		if g.chance(3) {
			if err := c.api.Post(c.t.Context(), pick(g, "/api/flush", "/api/flush", "/api/compact"), admin.Tables{}, nil); err != nil {
				c.t.Fatal(err)
			}
		}
		if !play(g.next()) {
			return
		}
	}
}

func (c *comparison) send(s statement) (ours, theirs answer) {
	var both sync.WaitGroup
	both.Go(func() { ours = ask(c.t, c.ours, s) })
	both.Go(func() { theirs = ask(c.t, c.reference, s) })
	both.Wait()
	c.sent++
	if ours.code != "" && theirs.code != "" {
		c.refused++
	} else if len(ours.rows) > 0 {
		c.withRows++
	}
	return ours, theirs
}

func (c *comparison) report(seed uint64, history []string, s statement, ours, theirs answer) {
	c.differences++
	path := filepath.Join(c.t.ArtifactDir(), fmt.Sprintf("difference-%d.cql", c.differences))
	if err := os.WriteFile(path, []byte(strings.Join(history, "\n")+"\n"), 0o600); err != nil {
		c.t.Error(err)
	}
	c.t.Errorf("-seed %d (with -artifacts, the writes so far are kept in %s)\n%s\n%s\nAnillo:    %s\nreference: %s",
		seed, filepath.Base(path), history[0], s, ours.without(theirs), theirs.without(ours))
}

// An answer is all that a server said to a statement, over all its pages.
type answer struct {
	code, message      string
	variables, columns string
	rows               []string
}

func (a answer) equal(b answer) bool {
	if a.code != "" || b.code != "" {
		return a.code == b.code
	}
	return a.variables == b.variables && a.columns == b.columns && strings.Join(a.rows, "\n") == strings.Join(b.rows, "\n")
}

// without shows the part of a in which it first differs from b.
func (a answer) without(b answer) string {
	switch {
	case a.code != "":
		return a.code + ": " + a.message
	case b.code == "" && a.variables != b.variables:
		return "variables " + a.variables
	case b.code == "" && a.columns != b.columns:
		return "columns " + a.columns
	}
	same := 0
	for same < min(len(a.rows), len(b.rows)) && a.rows[same] == b.rows[same] {
		same++
	}
	return fmt.Sprintf("%d rows; from row %d: %s", len(a.rows), same, a.rows[same:min(same+2, len(a.rows))])
}

// ask waits out the moment in which Cassandra refuses to query a new index.
func ask(t *testing.T, conn *client.Conn, s statement) answer {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		a, err := run(t, conn, s)
		e, refused := errors.AsType[*cqlerr.Error](err)
		switch {
		case err == nil:
			return a
		case !refused:
			t.Errorf("%s: %v", s, err)
			return answer{code: "broken connection"}
		case !strings.Contains(e.Message, "INDEX_NOT_AVAILABLE") || time.Now().After(deadline):
			return answer{code: e.Code.String(), message: e.Message}
		}
	}
}

func run(t *testing.T, conn *client.Conn, s statement) (a answer, err error) {
	params := &protocol.Params{
		Consistency: uint16(coordinator.One), Values: s.values, PageSize: s.pageSize, Timestamp: s.timestamp, HasTimestamp: s.timestamp > 0,
	}
	fetch := func() (*client.Result, error) { return conn.Query(t.Context(), s.text, params) }
	if len(s.values) > 0 {
		prepared, err := conn.Prepare(t.Context(), s.text)
		if err != nil {
			return a, err
		}
		a.variables = heading(prepared.Variables)
		// Of several partitions, either server may name any, or none, for the driver to route by.
		if !strings.Contains(s.text, " IN (") && !strings.HasPrefix(s.text, "BEGIN") {
			a.variables += fmt.Sprint(" routed by ", prepared.PartitionKey)
		}
		fetch = func() (*client.Result, error) { return conn.Execute(t.Context(), prepared, params) }
	}
	for range maxPages {
		page, err := fetch()
		if err != nil {
			return a, err
		}
		a.columns = heading(page.Columns)
		for _, row := range page.Rows {
			a.rows = append(a.rows, formatRow(page.Columns, row))
		}
		if params.PagingState = page.PagingState; page.PagingState == nil {
			return a, nil
		}
	}
	return a, errors.New("the pages do not end")
}

func heading(columns []protocol.Column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name + " " + c.Type.String()
	}
	return strings.Join(names, ", ")
}

func formatRow(columns []protocol.Column, row [][]byte) string {
	cells := make([]string, len(row))
	for i, v := range row {
		switch t := columns[i].Type; {
		case v == nil:
			cells[i] = "null"
		case value.Validate(t, v) != nil:
			cells[i] = fmt.Sprintf("malformed 0x%x", v)
		default:
			cells[i] = value.Literal(t, v)
		}
	}
	return "(" + strings.Join(cells, " | ") + ")"
}
