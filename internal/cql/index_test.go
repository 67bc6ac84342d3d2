package cql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

var indexedTable = anillotest.CQL(`
	CREATE KEYSPACE x WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
	CREATE TABLE x.t (k int PRIMARY KEY, rare int, common int, plain blob, attached blob, m map<int, blob>);
	CREATE INDEX ON x.t (rare) USING 'sai';
	CREATE INDEX ON x.t (common) USING 'sai';
	CREATE INDEX ON x.t (attached) USING 'sai';
	CREATE INDEX ON x.t (plain);
	CREATE INDEX ON x.t (ENTRIES(m));`)

func TestIndexedQueryReadsOnlyTheNarrowestMatches(t *testing.T) {
	node := anillotest.New(t, indexedTable)
	conn, api := dial(t, node, client.Options{}), admin.NewClient(node.AdminAddr(), nil)
	defer api.Close()
	for k := range int32(500) {
		query(t, conn, "INSERT INTO x.t (k, rare, common) VALUES (?, ?, 1)", value.Int(k), value.Int(k))
	}
	work := func() (reads, scans int64, building bool) {
		var stats []admin.TableStats
		if err := api.Get(t.Context(), "/api/tablestats?keyspace=x", &stats); err != nil {
			t.Fatal(err)
		}
		for _, s := range stats {
			building = building || s.Building
		}
		return stats[0].Reads, stats[0].Scans, building
	}
	for _, _, building := work(); building; _, _, building = work() {
		time.Sleep(time.Millisecond)
	}
	for where, want := range map[string]int{"common = 1 AND rare = 7": 1, "rare > 10 AND common = 1 AND rare <= 13": 3} {
		reads, scans, _ := work()
		rows := len(query(t, conn, "SELECT k FROM x.t WHERE "+where).Rows)
		if readsAfter, scansAfter, _ := work(); rows != want || readsAfter-reads != int64(2*want) || scansAfter != scans {
			t.Errorf("%s: %d rows took %d reads and %d scans", where, rows, readsAfter-reads, scansAfter-scans)
		}
	}
}

func TestPlainIndexRefusesHugeValues(t *testing.T) {
	conn := dial(t, anillotest.New(t, indexedTable), client.Options{})
	huge := make([]byte, 1<<16)
	for text, words := range map[string]string{
		"UPDATE x.t SET plain = ? WHERE k = 1": "Cannot index value of size 65536 for index t_plain_idx",
		"UPDATE x.t SET m[1] = ? WHERE k = 1":  "Cannot index value of size 65540 for index t_m_idx",
		"SELECT k FROM x.t WHERE plain = ?":    "Index expression values may not be larger than 64K",
	} {
		_, err := conn.Query(t.Context(), text, params(huge))
		wantError(t, err, cqlerr.CodeInvalid, words)
	}
	// These two share a term, so only the filter tells them apart.
	for k, v := range [][]byte{huge, append(huge, 1)} {
		query(t, conn, fmt.Sprintf("UPDATE x.t SET attached = ? WHERE k = %d", k), v)
	}
	if rows := query(t, conn, "SELECT k FROM x.t WHERE attached = ?", huge).Rows; len(rows) != 1 {
		t.Errorf("found %d rows, want 1", len(rows))
	}
}
