package bulk_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/tools/bulk"
	"github.com/anillodb/anillo/internal/tools/client"
)

const tables = `CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
	CREATE TABLE k.t (k int, c int, v int, PRIMARY KEY (k, c));
	CREATE TABLE k.n (k int PRIMARY KEY, v counter);`

// transfer imports a file, and returns its bad lines and the table's export.
func transfer(t *testing.T, node *anillo.Node, name, file string) (bad []int, exported string, err error) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conns := make([]*client.Conn, bulk.Connections+1)
	for i := range conns {
		conns[i], err = client.Dial(t.Context(), node.CQLAddr(), client.Options{})
		must(err)
		defer conns[i].Close()
	}
	table, err := bulk.Describe(t.Context(), conns[0], name)
	must(err)
	source, err := table.Open(strings.NewReader(file), bulk.CSV)
	must(err)
	err = table.Import(t.Context(), conns[1:], uint16(coordinator.One), source, func(r *bulk.Row) error {
		if r.Err != nil {
			bad = append(bad, r.Line)
		}
		return nil
	})
	var out strings.Builder
	must(table.Export(t.Context(), conns[0], uint16(coordinator.One), &bulk.Writer{Out: &out, Format: bulk.CSV}, func(int) {}))
	return bad, out.String(), err
}

func TestLaterRowsWinThroughRoundsAndRetries(t *testing.T) {
	const keys = 6000 // more than a page
	node := anillotest.New(t, anillotest.CQL(tables))
	anillotest.Throttle(t, node, 5, anillotest.Requests{Only: "write"})
	anillotest.TimeOut(t, node, 5, anillotest.Requests{Only: "write"})
	var file, want strings.Builder
	for c := range keys {
		fmt.Fprintf(&file, "0,%d,1\n0,%d,2\n", c, max(0, c-500))
	}
	for c := range keys {
		fmt.Fprintf(&want, "0,%d,%d\n", c, map[bool]int{true: 2, false: 1}[c < keys-500])
	}
	bad, got, err := transfer(t, node, "k.t", "k,c,v\n0,x,0\n"+file.String()+"0,,0\n")
	if err != nil || !slices.Equal(bad, []int{2, 2*keys + 3}) || got != "k,c,v\n"+want.String() {
		t.Errorf("got %v, bad lines %v, and %d rows: %.100s", err, bad, strings.Count(got, "\n"), got)
	}
}

func TestCountersAreNotSentAgain(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(tables))
	anillotest.TimeOut(t, node, 1, anillotest.Requests{Only: "write"})
	if _, got, err := transfer(t, node, "k.n", "k,v\n1,1\n"); err == nil || !strings.Contains(err.Error(), "may not have been stored") || got != "k,v\n" {
		t.Errorf("got %q, %v", got, err)
	}
}
