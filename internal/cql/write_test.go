package cql_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/invariants"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestBatchSizeIsLimitedAcrossPartitions(t *testing.T) {
	conn := dial(t, newNode(t), client.Options{})
	const batch = "BEGIN BATCH INSERT INTO ks.t (k, c, v) VALUES (1, 1, ?); INSERT INTO ks.t (k, c) VALUES (?, 2) APPLY BATCH"
	text := func(kibibytes int) []byte { return []byte(strings.Repeat("x", kibibytes<<10)) }

	_, err := conn.Query(t.Context(), batch, params(text(50), value.Int(2)))
	wantError(t, err, cqlerr.CodeInvalid, "Batch too large")
	if rows := query(t, conn, "SELECT k FROM ks.t").Rows; len(rows) > 0 {
		t.Errorf("the refused batch wrote %d rows", len(rows))
	}
	if got := query(t, conn, batch, text(5), value.Int(2)).Warnings; len(got) != 1 || !strings.Contains(got[0], "threshold of 5.000KiB") {
		t.Errorf("a large batch warns %q", got)
	}
	if got := query(t, conn, batch, text(100), value.Int(1)).Warnings; len(got) > 0 {
		t.Errorf("a batch within one partition warns %q", got)
	}
}

func TestWritesPastTheirLimits(t *testing.T) {
	conn := dial(t, newNode(t), client.Options{})
	query(t, conn, "CREATE TABLE ks.keys (k blob, c blob, n varint, v text, PRIMARY KEY (k, c))")
	numbers := make([]string, 1025)
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
	}
	const insert = "INSERT INTO ks.keys (k, c, n) VALUES (?, ?, ?)"
	longest, one := make([]byte, schema.MaxKeySize), []byte{1}
	query(t, conn, insert, longest, longest, one)
	for _, c := range []struct {
		words, text string
		values      [][]byte
	}{
		{"Key length of 65536", insert, [][]byte{append(longest, 0), one, one}},
		{"Key length of 65536", insert, [][]byte{one, append(longest, 0), one}},
		{"longer than the maximum", insert, [][]byte{one, one, make([]byte, value.MaxNumberBytes+1)}},
		{"more than 1048576 rows", fmt.Sprintf("DELETE FROM ks.t WHERE k IN (%[1]s) AND c IN (%[1]s)", strings.Join(numbers, ",")), nil},
	} {
		_, err := conn.Query(t.Context(), c.text, params(c.values...))
		wantError(t, err, cqlerr.CodeInvalid, c.words)
	}
	_, err := conn.Query(t.Context(), "INSERT INTO system_schema.keyspaces (keyspace_name) VALUES ('mine')", params())
	wantError(t, err, cqlerr.CodeUnauthorized, "not user-modifiable")
}

func TestDeepExpressionsStayCheap(t *testing.T) {
	conn := dial(t, newNode(t), client.Options{})
	nest := func(call, inner string) string {
		const depth = syntax.MaxDepth / 4
		return strings.Repeat(call, depth) + inner + strings.Repeat(")", depth)
	}
	// Each level has dozens of overloads to choose from.
	query(t, conn, "INSERT INTO ks.t (k, c) VALUES (0, "+nest("abs(1 + ", "0")+")")
	if got := query(t, conn, "SELECT "+nest("abs(1 + ", "c")+" FROM ks.t").Rows[0][0]; schema.Int64(got) != syntax.MaxDepth/2 {
		t.Errorf("got %x", got)
	}
	// Each level doubles the backslashes.
	_, err := conn.Query(t.Context(), "UPDATE ks.t SET v = "+nest("to_json(", "'a'")+" WHERE k = 0 AND c = 0", params())
	wantError(t, err, cqlerr.CodeInvalid, "longer than the maximum")
}

// Clients on every node append to one list, each under a condition on its length.
func TestConditionalAppendsKeepTheirOrder(t *testing.T) {
	const length = 30
	nodes := anillotest.NewCluster(t, 3)
	first := dial(t, nodes[0], client.Options{})
	query(t, first, "CREATE KEYSPACE shared WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}")
	query(t, first, "CREATE TABLE shared.log (k int PRIMARY KEY, n int, items list<int>)")
	all := &protocol.Params{Consistency: uint16(coordinator.All)}
	if _, err := first.Query(t.Context(), "INSERT INTO shared.log (k, n) VALUES (0, 0) IF NOT EXISTS", all); err != nil {
		t.Fatal(err)
	}
	var clients sync.WaitGroup
	for _, node := range nodes {
		conn := dial(t, node, client.Options{})
		clients.Go(func() {
			for n := range length {
				text := fmt.Sprintf("UPDATE shared.log SET n = %d, items = items + [%d] WHERE k = 0 IF n = %[2]d", n+1, n)
				if _, err := conn.Query(t.Context(), text, all); err != nil {
					t.Errorf("%s: %v", text, err)
				}
			}
		})
	}
	clients.Wait()
	res, err := first.Query(t.Context(), "SELECT items FROM shared.log", all)
	if err != nil {
		t.Fatal(err)
	}
	items := value.Split(res.Columns[0].Type, res.Rows[0][0])
	if len(items) != length || !slices.IsSortedFunc(items, func(a, b []byte) int { return schema.Compare(schema.Int, a, b) }) {
		t.Errorf("got %s", value.Literal(res.Columns[0].Type, res.Rows[0][0]))
	}
}

func TestPreparedWritesBarelyAllocate(t *testing.T) {
	if invariants.Race {
		t.Skip("the race detector makes pools drop their items")
	}
	for _, text := range []string{
		"UPDATE ks.t USING TTL 100 SET v = 'text' WHERE k = ? AND c = 0",
		"DELETE FROM ks.t WHERE k = ? AND c = 0",
		"BEGIN UNLOGGED BATCH INSERT INTO ks.t (k, c) VALUES (?, 0); INSERT INTO ks.t (k, c) VALUES (1, 1) APPLY BATCH",
	} {
		if got := testing.AllocsPerRun(100, hotPath(t, text)) / burstSize; got > 0.5 {
			t.Errorf("%s: %.2f allocations a request", text, got)
		}
	}
}

func TestLongListIsPrependedAndIndexedInOneStatement(t *testing.T) {
	conn := dial(t, newNode(t), client.Options{})
	query(t, conn, "CREATE TABLE ks.lists (k int PRIMARY KEY, l list<int>)")
	query(t, conn, "INSERT INTO ks.lists (k, l) VALUES (1, [-1, -2])")
	list, elements := schema.ListOf(schema.Int), make([][]byte, 100_000)
	for i := range elements {
		elements[i] = value.Int(int32(i))
	}
	query(t, conn, "UPDATE ks.lists SET l = ? + l, l[1] = -3, l[100000] = null WHERE k = 1", list.AppendValue(nil, elements...))
	elements[1] = value.Int(-3)
	want := list.AppendValue(nil, append(elements, value.Int(-2))...)
	if got := query(t, conn, "SELECT l FROM ks.lists").Rows[0][0]; !slices.Equal(got, want) {
		t.Errorf("the list starts %x and ends %x", got[:28], got[len(got)-24:])
	}
}
