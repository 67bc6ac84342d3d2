package cql_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/tools/client"
)

// The counts are those that Cassandra 5.0.9 gives in its warnings.
func TestTombstonesAreCountedAsCassandraCountsThem(t *testing.T) {
	t.Parallel()
	const rows = 3
	node := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.TombstoneWarn = 1 }))
	conn := dial(t, node, client.Options{})
	query(t, conn, "CREATE KEYSPACE graves WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
	query(t, conn, "USE graves")
	query(t, conn, "CREATE TABLE t (k int, c int, v int, s set<int>, PRIMARY KEY (k, c))")
	for write, want := range map[string]string{
		"INSERT INTO t (k, c, s) VALUES (0, %d, {1})":        "",
		"INSERT INTO t (k, c, s) VALUES (0, %d, null)":       "",
		"DELETE FROM t WHERE k = %d":                         "",
		"DELETE s FROM t WHERE k = 0 AND c = %d":             "Read 0 live rows and 3 tombstone cells",
		"DELETE FROM t WHERE k = 0 AND c = %d":               "Read 0 live rows and 3 tombstone cells",
		"INSERT INTO t (k, c, v) VALUES (0, %d, null)":       "Read 3 live rows and 3 tombstone cells",
		"UPDATE t SET s = s - {1, 2} WHERE k = 0 AND c = %d": "Read 0 live rows and 6 tombstone cells",
	} {
		query(t, conn, "TRUNCATE t")
		for i := range rows {
			query(t, conn, fmt.Sprintf(write, i))
		}
		warnings := query(t, conn, "SELECT * FROM t").Warnings
		if got, _, _ := strings.Cut(strings.Join(warnings, ""), " in table"); got != want {
			t.Errorf("%s: got warning %q, want %q", write, got, want)
		}
	}
}
