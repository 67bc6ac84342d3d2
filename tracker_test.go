package anillo

import (
	"fmt"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

// The count shows from outside only after a minute of writes, so this test reads the tracker.
func TestRowsOfThePresentMomentAreCountedAsCurrent(t *testing.T) {
	n, err := Open(Config{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	defer n.Close()
	conn, err := client.Dial(t.Context(), n.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	run := func(format string, args ...any) {
		if _, err := conn.Query(t.Context(), fmt.Sprintf(format, args...), &protocol.Params{Consistency: 1}); err != nil {
			t.Fatal(err)
		}
	}
	run("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
	literal := func(text string) func(time.Time) any { return func(time.Time) any { return text } }
	millis := func(now time.Time) any { return now.UnixMilli() }
	for i, c := range []struct {
		typ, order string
		value      func(now time.Time) any
		want       int64
	}{
		{"timestamp", "ASC", millis, 1},
		{"timestamp", "DESC", millis, 1},
		{"timeuuid", "DESC", literal("now()"), 1},
		{"bigint", "ASC", millis, 1},
		{"bigint", "DESC", func(now time.Time) any { return now.Unix() }, 1},
		{"bigint", "ASC", func(now time.Time) any { return now.UnixNano() }, 1},
		{"timestamp", "ASC", func(now time.Time) any { return now.Add(-time.Hour).UnixMilli() }, 0},
		{"timestamp", "ASC", func(now time.Time) any { return now.Add(time.Hour).UnixMilli() }, 0},
		{"timestamp", "ASC", literal("''"), 0},
		{"bigint", "ASC", literal("7"), 0},
		{"bigint", "ASC", literal("blobAsBigint(0x)"), 0},
		{"varint", "ASC", millis, 0},
	} {
		name := fmt.Sprint("t", i)
		run("CREATE TABLE k.%s (k int, seq bigint, at %s, s int static, PRIMARY KEY (k, seq, at)) WITH CLUSTERING ORDER BY (seq ASC, at %s)", name, c.typ, c.order)
		run("INSERT INTO k.%s (k, seq, at) VALUES (1, 1, %v)", name, c.value(time.Now()))
		run("UPDATE k.%s SET s = 1 WHERE k = 1", name)
		run("DELETE FROM k.%s WHERE k = 1 AND seq = 1", name)
		usage := n.tracker.Usage().Table(n.cluster.State().Schema.Table("k", name).ID)
		if usage.Current != c.want || usage.Writes.Total() != 3 {
			t.Errorf("case %d, %s %s: want %d current of 3 writes, got %+v", i, c.typ, c.order, c.want, usage)
		}
	}
}
