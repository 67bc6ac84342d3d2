package differential

import (
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

const (
	insertOne   = "INSERT INTO t (k, c, v) VALUES (1, 1, 1)"
	insertOther = "INSERT INTO t (k, c, v) VALUES (2, 1, 1)"
	increment   = "UPDATE counts SET n = n + 1 WHERE k = 1"
	casHolds    = "UPDATE t SET v = 1 WHERE k = 9 AND c = 9 IF s = null"
	casFails    = "UPDATE t SET v = 1 WHERE k = 9 AND c = 9 IF s = 5"
	readOne     = "SELECT * FROM t WHERE k = 1"
)

// A kind of request is one statement, or a BATCH message of several.
type kind struct {
	name  string
	batch protocol.BatchKind
	texts []string
}

func single(name, text string) kind { return kind{name: name, texts: []string{text}} }

var kinds = []kind{
	single("read", readOne),
	single("read with IN", "SELECT * FROM t WHERE k IN (1, 2)"),
	single("read of nothing", "SELECT * FROM t WHERE k IN ()"),
	single("scan", "SELECT * FROM t"),
	single("count", "SELECT count(*) FROM t"),
	single("read by index", "SELECT * FROM indexed WHERE v = 1"),
	single("read of counters", "SELECT * FROM counts WHERE k = 1"),
	single("read of system.local", "SELECT key FROM system.local WHERE key = 'local'"),
	single("scan of system.peers", "SELECT peer FROM system.peers"),
	single("read of a virtual table", "SELECT name FROM system_views.settings"),
	single("insert", insertOne),
	single("delete", "DELETE FROM t WHERE k = 3"),
	single("delete of nothing", "DELETE FROM t WHERE k IN ()"),
	single("write that reads a list", "UPDATE t SET l = l - [1] WHERE k = 1 AND c = 1"),
	single("increment", increment),
	single("delete of counters", "DELETE FROM counts WHERE k = 3"),
	single("condition that holds", casHolds),
	single("condition that fails", casFails),
	single("logged batch", "BEGIN BATCH "+insertOne+" "+insertOther+" APPLY BATCH"),
	single("unlogged batch", "BEGIN UNLOGGED BATCH "+insertOne+" "+insertOther+" APPLY BATCH"),
	single("counter batch", "BEGIN COUNTER BATCH "+increment+" APPLY BATCH"),
	single("conditional batch", "BEGIN BATCH "+casHolds+" APPLY BATCH"),
	single("empty batch", "BEGIN BATCH APPLY BATCH"),
	{"logged BATCH message", protocol.LoggedBatch, []string{insertOne, insertOther}},
	{"unlogged BATCH message", protocol.UnloggedBatch, []string{insertOne, insertOther}},
	{"counter BATCH message", protocol.CounterBatch, []string{increment, increment}},
	{"conditional BATCH message", protocol.LoggedBatch, []string{casHolds, casHolds}},
	single("TRUNCATE", "TRUNCATE counts"),
	single("DDL", "CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY)"),
	single("USE", "USE levels"),
	single("DESCRIBE", "DESCRIBE TABLES"),
}

// sweep sends a request at each level from the first, and adds a line for each.
func (tr *transcript) sweep(label string, k kind, first coordinator.Consistency, params func(level uint16) *protocol.Params) {
	for level := first; level <= coordinator.LocalOne; level++ {
		var err error
		if len(k.texts) == 1 {
			_, err = tr.admin.Query(tr.t.Context(), k.texts[0], params(uint16(level)))
		} else {
			_, err = tr.admin.Batch(tr.t.Context(), k.batch, k.texts, params(uint16(level)))
		}
		tr.add("%s, %s at %s: %s", label, k.name, level, tr.outcome(err))
	}
}

func TestEveryLevelOnEveryKindOfStatement(t *testing.T) {
	compareScript(t, "consistency", func(tr *transcript) {
		for _, keyspace := range []struct{ label, replication string }{
			{"simple 1", oneReplica},
			{"topology 1", "{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}"},
			{"topology 3", "{'class': 'NetworkTopologyStrategy', 'datacenter1': 3}"},
		} {
			tr.useNewKeyspace("levels", keyspace.replication)
			tr.setUp("CREATE TABLE indexed (k int PRIMARY KEY, v int)", "CREATE INDEX ON indexed (v)",
				"CREATE TABLE t (k int, c int, s int STATIC, v int, l list<int>, PRIMARY KEY (k, c))",
				"CREATE TABLE counts (k int PRIMARY KEY, n counter)")
			ask(t, tr.admin, statement{text: "SELECT * FROM indexed WHERE v = 1"})
			for _, k := range kinds {
				tr.sweep(keyspace.label, k, coordinator.Any, func(level uint16) *protocol.Params { return &protocol.Params{Consistency: level} })
				if k.name == "read" || k.name == "insert" || strings.HasPrefix(k.name, "condition") {
					tr.sweep(keyspace.label+" serial", k, coordinator.One, func(level uint16) *protocol.Params {
						return &protocol.Params{Consistency: uint16(coordinator.One), Serial: level}
					})
				}
			}
		}
	}, knownLevels...)
}

var knownLevels = []knownLine{
	{"Cassandra names a quorum when Paxos is unavailable", `Unavailable\((LOCAL_)?SERIAL, 1 of 2\)$`, `Unavailable\((LOCAL_)?QUORUM, 1 of 2\)$`},
	{"Cassandra counts no live replica at EACH_QUORUM", `Unavailable\(EACH_QUORUM, 1 of 2\)$`, `Unavailable\(EACH_QUORUM, 0 of 2\)$`},
	{"a batch at a serial level is unavailable as the quorum that it is written at", `(batch|message) at (LOCAL_)?SERIAL: Unavailable\((LOCAL_)?QUORUM, 1 of 2\)$`, `SERIAL, 1 of 2\)$`},
	{"Cassandra checks the level of a commit only once the condition has held", `condition that fails at (TWO|THREE): Unavailable`, `: ok$`},
	{"Cassandra commits at EACH_QUORUM only with NetworkTopologyStrategy", `^simple 1, condition.* at EACH_QUORUM: ok$`, `InvalidRequest$`},
	{"Cassandra wants several replicas of a node's own table", `of system\.\w+ at (TWO|THREE): ok$`, `: Unavailable`},
}
