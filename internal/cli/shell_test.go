package cli

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/tools/bulk"
)

func TestShellConnectsAgainInItsKeyspace(t *testing.T) {
	node := anillotest.New(t, anillotest.CQL(`CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE k.t (id int PRIMARY KEY); INSERT INTO k.t (id) VALUES (7)`))
	var out strings.Builder
	sh := &shell{dial: (&remote{host: node.CQLAddr()}).cql, keyspace: "k", consistency: coordinator.One, format: bulk.CSV, out: &out}
	defer sh.disconnect()
	const query = "SELECT id FROM t"
	works := func() {
		t.Helper()
		if out.Reset(); sh.run(t.Context(), query) != nil || out.String() != "id\n7\n" {
			t.Fatalf("got %q", &out)
		}
	}
	works()
	anillotest.Restart(t, node)
	if sh.run(t.Context(), query) == nil {
		t.Error("a statement on a lost connection must not be sent twice")
	}
	works()
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := sh.run(interrupted, query); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted statement gave %v", err)
	}
	works()
}
