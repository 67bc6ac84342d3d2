package insight_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/insight"
)

func TestBelowItsLevelANodeKeepsTheNewCountsToItself(t *testing.T) {
	nodes := anillotest.NewCluster(t, 2, anillotest.Configure(func(c *anillo.Config) { c.HoldLevel = int(insight.ReportLevel - 1) }))
	run := session(t, nodes[0], coordinator.All)
	run("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}")
	run("CREATE TABLE k.events (source text, at timeuuid, PRIMARY KEY (source, at))")
	run(`BEGIN BATCH INSERT INTO k.events (source, at) VALUES ('a', now()) IF NOT EXISTS;
		INSERT INTO k.events (source, at) VALUES ('a', now()); APPLY BATCH`)
	dynamo(t, nodes[0], "CreateTable", ticketsTable, nil)
	fillTickets(t, nodes[0])
	for range 10 {
		dynamo(t, nodes[0], "Scan", `{"TableName": "Tickets"}`, nil)
	}
	for i, node := range nodes {
		found, report := findings(t, node)
		seesScans := slices.Contains(found, "Tickets scan")
		seesBatch := !slices.Contains(found, "k.events unbounded-partition")
		if served := i == 0; seesScans != served || seesBatch != served {
			t.Errorf("node %d finds %q", i, found)
		}
		if !strings.Contains(strings.Join(report.Notes, " "), "feature level 7") {
			t.Errorf("node %d notes %q", i, report.Notes)
		}
	}
}
