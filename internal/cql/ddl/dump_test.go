package ddl_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/tools/client"
)

// The dump is what Cassandra 5.0.9 answers to DESCRIBE KEYSPACE shop WITH INTERNALS.
func TestCassandraDumpLoadsAndComesBackUnchanged(t *testing.T) {
	t.Parallel()
	dump, err := os.ReadFile("testdata/cassandra_dump.cql")
	if err != nil {
		t.Fatal(err)
	}
	s := connect(t, anillotest.New(t), client.Options{})
	s.run(string(dump))
	if described := s.dump(); described != string(dump) {
		t.Errorf("described as:\n%s", described)
	}
}

func TestADumpRepeatsTheHistoryOfDroppedColumns(t *testing.T) {
	t.Parallel()
	s := connect(t, anillotest.New(t), client.Options{})
	s.run(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TYPE shop.point (x int, y int);
		CREATE TABLE shop.t (k int, c int, back int static, route list<frozen<point>>, taken int, PRIMARY KEY (k, c));
		ALTER TABLE shop.t DROP (back, route, taken) USING TIMESTAMP 5000;
		ALTER TABLE shop.t ADD back int static;
		ALTER TABLE shop.t RENAME c TO taken;
		DROP TYPE shop.point`)
	s.want("SELECT type FROM system_schema.dropped_columns WHERE keyspace_name = 'shop' AND column_name = 'route'",
		"list<frozen<tuple<int, int>>>")
	dump := s.dump()
	const history = `
ALTER TABLE shop.t DROP back USING TIMESTAMP 5000;
ALTER TABLE shop.t ADD back int static;
ALTER TABLE shop.t DROP route USING TIMESTAMP 5000;
`
	if !strings.HasSuffix(dump, history) {
		t.Errorf("described as:\n%s", dump)
	}
	s.run("DROP KEYSPACE shop;" + dump)
	if again := s.dump(); again != dump {
		t.Errorf("loaded and described again as:\n%s", again)
	}
}

func (s session) dump() string {
	s.t.Helper()
	res, err := s.try("DESCRIBE SCHEMA WITH INTERNALS")
	if err != nil {
		s.t.Fatal(err)
	}
	var described strings.Builder
	for _, row := range res.Rows {
		described.WriteString(string(row[3]) + "\n")
	}
	return described.String()
}
