package differential

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

var schemaChanges = []string{
	"CREATE KEYSPACE events WITH replication = " + oneReplica,
	"CREATE KEYSPACE IF NOT EXISTS events WITH replication = " + oneReplica,
	"ALTER KEYSPACE events WITH durable_writes = false",
	"ALTER KEYSPACE events WITH durable_writes = false",
	"ALTER KEYSPACE events WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1}",
	"CREATE TYPE events.point (x int)",
	"CREATE TYPE IF NOT EXISTS events.point (x int)",
	"CREATE TYPE events.line (a frozen<point>)",
	"CREATE TABLE events.t (k int, c int, v int, p frozen<point>, PRIMARY KEY (k, c))",
	"CREATE TABLE IF NOT EXISTS events.t (k int PRIMARY KEY)",
	"ALTER TABLE events.t ADD w int",
	"ALTER TABLE events.t ADD IF NOT EXISTS w int",
	"ALTER TABLE events.t DROP w",
	"ALTER TABLE events.t DROP IF EXISTS w",
	"ALTER TABLE events.t RENAME c TO d",
	"ALTER TABLE events.t WITH comment = 'new'",
	"ALTER TABLE events.t WITH comment = 'new'",
	"ALTER TABLE IF EXISTS events.absent ADD w int",
	"CREATE INDEX by_v ON events.t (v)",
	"CREATE INDEX IF NOT EXISTS by_v ON events.t (v)",
	"DROP INDEX events.by_v",
	"DROP INDEX IF EXISTS events.by_v",
	"ALTER TYPE events.point ADD y int",
	"ALTER TYPE events.point ADD IF NOT EXISTS y int",
	"ALTER TYPE events.point RENAME y TO z",
	"TRUNCATE events.t",
	"DROP TYPE events.point",
	"DROP TYPE events.line",
	"DROP TYPE IF EXISTS events.line",
	"CREATE TABLE events.u (k int PRIMARY KEY, v int)",
	"CREATE INDEX ON events.u (v)",
	"DROP TABLE events.u",
	"DROP TABLE IF EXISTS events.u",
	"DROP KEYSPACE events",
	"DROP KEYSPACE IF EXISTS events",
}

func TestSchemaEventsAndResults(t *testing.T) {
	compareScript(t, "events", func(tr *transcript) {
		tr.setUp("DROP KEYSPACE IF EXISTS events")
		var listeners []func() string
		for version := protocol.V3; version <= protocol.V5; version++ {
			conn := tr.dial(version)
			listen := func() string {
				events, err := conn.Events(t.Context(), "SCHEMA_CHANGE")
				tr.must(err)
				return strings.Join(events, ", ")
			}
			listen()
			listeners = append(listeners, listen)
		}
		for _, text := range schemaChanges {
			res, err := tr.admin.Query(t.Context(), text, atOne())
			result := tr.outcome(err)
			if err == nil && res.SchemaChanged {
				result = res.Change
			}
			events := listeners[0]()
			tr.add("%s: %s; events [%s]", text, result, events)
			for _, listen := range listeners[1:] {
				if got := listen(); got != events {
					t.Errorf("%s: %s: a later protocol gets [%s]", tr.address, text, got)
				}
			}
		}
	})
}
