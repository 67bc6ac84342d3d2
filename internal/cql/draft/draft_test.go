package draft

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/syntax"
)

func TestARefusedStatementIsReportedAndTheRestJudged(t *testing.T) {
	const (
		table  = "CREATE TABLE t (k int PRIMARY KEY, v text)"
		series = "CREATE TABLE readings (sensor text, at timeuuid, PRIMARY KEY (sensor, at))"
	)
	// Each refusal is its line, then ! for a mistake, then + for each dependent. Every script has one finding.
	for script, want := range map[string]string{
		table + ";\nCREATE MATERIALIZED VIEW m AS SELECT * FROM t WHERE v IS NOT NULL PRIMARY KEY (v, k);\n" +
			"SELECT * FROM m WHERE v = ?; DROP MATERIALIZED VIEW m; SELECT * FROM n;" + series: "2++ 3!",
		table + ";\nCREATE OR REPLACE FUNCTION twice (a text) CALLED ON NULL INPUT RETURNS text LANGUAGE java AS $$ return a + a; $$;\n" +
			"SELECT twice(v) FROM t WHERE k = ?;" + series: "2+",
		table + ";\nCREATE CUSTOM INDEX ON t (v) USING 'org.apache.cassandra.index.sasi.SASIIndex';\n" +
			"SELECT * FROM t WHERE v = ? ALLOW FILTERING;\nSELECT * FROM t WHERE v LIKE 'a%';" + series: "2 4",
		table + ";\nCREATE INDEX ON t (v) WITH transactions = {'enabled': false};" + series:    "2",
		table + ";\nCREATE SEARCH INDEX ON t;\nSELECT * FROM t WHERE solr_query = ?;" + series: "2 3",
		table + ";\nALTER TABLE t WITH nodesync = {'enabled': 'true'};" + series:               "2",

		series + " WITH read_repair_chance = 0 AND caching = 'ALL' AND cdc = {'enabled': true}":                                                                    "1 1 1",
		series + " WITH compaction = {'class': 'DateTieredCompactionStrategy'} AND default_time_to_live = 9999999":                                                 "1",
		"CREATE KEYSPACE k WITH replication = {'class': 'EverywhereStrategy'}; USE k;" + series:                                                                    "1",
		"DROP KEYSPACE app;\nDROP TABLE app.readings;" + series + ";\nCREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}": "1 2 3",

		series + " WITH default_time_to_lve = 60":                           "1!",
		series + " WITH compaction = {'class': 'LeveldCompactionStrategy'}": "1!",
		series + ";\n" + series:                                             "2!",
		"CREATE TYPE place (\n  city txet text);\nCREATE TABLE t (k int PRIMARY KEY, p frozen<place>);\n" +
			"CREATE INDEX ON t (p); ALTER TABLE t ADD n int; INSERT INTO t (k) VALUES (1);" + series: "2!++++",
		table + ";\nALTER TABLE t ADD n itn;\nSELECT n FROM t WHERE k = ?;" + series: "2!+",
	} {
		d := New()
		for line, text := range syntax.Statements(script) {
			d.Add(Place{"f.cql", line}, text)
		}
		report := d.Advise()
		var got []string
		for _, r := range report.Refused {
			got = append(got, fmt.Sprint(r.Line, map[bool]string{true: "!"}[r.Mistake], strings.Repeat("+", r.Dependents)))
		}
		if strings.Join(got, " ") != want || len(report.Findings) != 1 {
			t.Errorf("%s\nwant %s, got %s in %+v with %d findings", script, want, got, report.Refused, len(report.Findings))
		}
	}
}
