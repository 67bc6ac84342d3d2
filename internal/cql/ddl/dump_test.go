package ddl_test

import (
	"os"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/client"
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
	res, err := s.try("DESCRIBE SCHEMA WITH INTERNALS")
	if err != nil {
		t.Fatal(err)
	}
	var described strings.Builder
	for _, row := range res.Rows {
		described.WriteString(string(row[3]) + "\n")
	}
	if described.String() != string(dump) {
		t.Errorf("described as:\n%s", &described)
	}
}
