package cql_test

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cql/cqltest"
)

var against = flag.String("against", "", "run the statement tests against the server at this `host:port`, such as a Cassandra")

// showTopology lists the files whose output depends on the number of nodes or replicas.
var showTopology = []string{"schema/describe", "schema/keyspaces", "schema/system_tables", "session/basics"}

// TestStatements runs every file under testdata on a node of its own, again with
// every statement's writes flushed to an SSTable, and again on three nodes.
func TestStatements(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		name := strings.TrimPrefix(filepath.ToSlash(path), "testdata/")
		if strings.HasPrefix(name, "fuzz/") || *against != "" && strings.HasPrefix(name, "differences/") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			if *against != "" {
				cqltest.Run(t, path, cqltest.Target{Address: *against, Foreign: true})
				return
			}
			t.Parallel()
			cqltest.Run(t, path, newTarget(t, false))
			if flag.Lookup("rewrite").Value.String() != "true" {
				t.Run("flushed", func(t *testing.T) { cqltest.Run(t, path, newTarget(t, true)) })
				if !slices.Contains(showTopology, name) {
					t.Run("cluster", func(t *testing.T) { cqltest.Run(t, path, newClusterTarget(t)) })
				}
			}
		})
	}
}

func newTarget(t *testing.T, flushAlways bool) cqltest.Target {
	node := anillotest.New(t)
	api := admin.NewClient(node.AdminAddr(), nil)
	t.Cleanup(api.Close)
	return cqltest.Target{
		Address:     node.CQLAddr(),
		FlushAlways: flushAlways,
		Maintain: func(command string) error {
			return api.Post(t.Context(), "/api/"+command, admin.Tables{}, nil)
		},
	}
}

// newClusterTarget keeps two replicas on three nodes, so that the coordinator
// holds some partitions and not others.
func newClusterTarget(t *testing.T) cqltest.Target {
	return cqltest.Target{Address: anillotest.NewCluster(t, 3)[0].CQLAddr(), Replicas: 2}
}
