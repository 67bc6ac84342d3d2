package ddl_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

// What one session can show is in the statement tests, ../testdata/schema. These need several
// sessions, or several nodes.

const createShop = "CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};"

type session struct {
	t    testing.TB
	conn *client.Conn
}

func connect(t testing.TB, node *anillo.Node, options client.Options) session {
	t.Helper()
	conn, err := client.Dial(t.Context(), node.CQLAddr(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return session{t, conn}
}

func (s session) try(text string) (*client.Result, error) {
	return s.conn.Query(s.t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.One)})
}

// run runs a script, and returns the last statement's rows, one to a line.
func (s session) run(script string) string {
	s.t.Helper()
	var rows []string
	for _, text := range syntax.Statements(script) {
		res, err := s.try(text)
		if err != nil {
			s.t.Fatalf("%s: %v", text, err)
		}
		rows = nil
		for _, row := range res.Rows {
			cells := make([]string, len(row))
			for i, v := range row {
				if v != nil {
					cells[i] = value.Text(res.Columns[i].Type, v)
				}
			}
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	return strings.Join(rows, "\n")
}

func (s session) want(script, rows string) {
	s.t.Helper()
	if got := s.run(script); got != rows {
		s.t.Errorf("%s\ngot:\n%s\nwant:\n%s", script, got, rows)
	}
}

func (s session) refused(text string, code cqlerr.Code, words string) {
	s.t.Helper()
	if _, err := s.try(text); !cqlerr.Is(err, code) || !strings.Contains(err.Error(), words) {
		s.t.Errorf("%s: got %v, want %s with %q", text, err, code, words)
	}
}

func TestRacingStatementsOnACluster(t *testing.T) {
	t.Parallel()
	var sessions []session
	for _, node := range anillotest.NewCluster(t, 3) {
		sessions = append(sessions, connect(t, node, client.Options{}))
	}
	sessions[0].run(createShop)

	var created atomic.Int32
	var racers sync.WaitGroup
	for i, s := range sessions {
		racers.Go(func() {
			res, err := s.try("CREATE TABLE IF NOT EXISTS shop.t (k int PRIMARY KEY)")
			if err == nil && res.SchemaChanged {
				created.Add(1)
			}
			if _, err := s.try(fmt.Sprintf("ALTER TABLE shop.t ADD v%d int", i)); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if created.Load() != 1 {
		t.Errorf("the table was created %d times", created.Load())
	}
	version := sessions[0].run("SELECT schema_version FROM system.local")
	for _, s := range sessions {
		s.want("SELECT column_name FROM system_schema.columns WHERE keyspace_name = 'shop'", "k\nv0\nv1\nv2")
		s.want("SELECT schema_version FROM system.local", version)
		s.want("SELECT schema_version FROM system.peers_v2", version+"\n"+version)
	}
}

func TestTypesThatDoubleAreStopped(t *testing.T) {
	t.Parallel()
	s := connect(t, anillotest.New(t), client.Options{})
	s.run(createShop + "USE shop; CREATE TYPE t0 (a int, b int)")
	doubled := func(i int) string { return fmt.Sprintf("CREATE TYPE t%d (a frozen<t%d>, b frozen<t%[2]d>)", i, i-1) }
	for i := 1; i <= 12; i++ {
		s.run(doubled(i))
	}
	s.refused(doubled(13), cqlerr.CodeInvalid, "too large")
	s.refused("ALTER TYPE t0 ADD c tuple<int, int>", cqlerr.CodeInvalid, "too large")
}

func BenchmarkCreateTruncateDrop(b *testing.B) {
	for _, tables := range []int{0, 2000} {
		b.Run(fmt.Sprint("among=", tables), func(b *testing.B) {
			s := connect(b, anillotest.New(b), client.Options{})
			s.run(createShop)
			for i := range tables {
				s.run(fmt.Sprintf("CREATE TABLE shop.t%d (k int PRIMARY KEY, v text)", i))
			}
			for b.Loop() {
				s.run("CREATE TABLE shop.t (k int PRIMARY KEY, v text); TRUNCATE shop.t; DROP TABLE shop.t")
			}
		})
	}
}
