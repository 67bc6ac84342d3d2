package differential

import (
	"fmt"
	"testing"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

// key is the int 1069547520, and the float 1.5.
var key = value.Int(0x3fc00000)

// A holder keeps a prepared statement as a driver does: it asks for rows without their columns,
// and prepares again when told to.
type holder struct {
	conn      *client.Conn
	text      string
	statement *client.Statement
}

// execute returns what the application would see. When a server answers Unprepared is its own affair.
func (h *holder) execute(tr *transcript) string {
	params := atOne(key)
	params.SkipMetadata = true
	var res *client.Result
	var err error
	if h.statement != nil {
		res, err = h.conn.Execute(tr.t.Context(), h.statement, params)
	}
	if h.statement == nil || cqlerr.Is(err, cqlerr.CodeUnprepared) {
		renewed, refusal := h.conn.Prepare(tr.t.Context(), h.text)
		if refusal != nil {
			return tr.outcome(refusal)
		}
		h.statement = renewed
		res, err = h.conn.Execute(tr.t.Context(), h.statement, params)
	}
	if err != nil {
		return tr.outcome(err)
	}
	columns := res.Columns
	if len(columns) > 0 && columns[0].Type == nil {
		columns = h.statement.Columns
	}
	seen := fmt.Sprintf("takes [%s], gives [%s]", heading(h.statement.Variables), heading(columns))
	for _, row := range res.Rows {
		seen += " " + formatRow(columns, row)
	}
	return seen
}

var heldStatements = []string{
	"SELECT * FROM t WHERE k = ?",
	"SELECT v, p FROM t WHERE k = ?",
	"SELECT JSON * FROM t WHERE k = ?",
	"INSERT INTO t (k, c) VALUES (?, 1) IF NOT EXISTS",
	"UPDATE t SET v = 'one' WHERE k = ? AND c = 1",
}

// Each step of a table's life is one or more statements.
var tableLife = [][]string{
	{"CREATE TABLE t (k int, c int, p frozen<point>, v text, PRIMARY KEY (k, c))", "INSERT INTO t (k, c, p, v) VALUES (1069547520, 1, {x: 1}, 'one')"},
	{"ALTER TABLE t ADD a int", "UPDATE t SET a = 5 WHERE k = 1069547520 AND c = 1"},
	{"ALTER TABLE t WITH comment = 'new'"},
	{"ALTER TYPE point ADD y text", "UPDATE t SET p = {x: 1, y: 'up'} WHERE k = 1069547520 AND c = 1"},
	{"ALTER TYPE point RENAME x TO z"},
	{"ALTER TABLE t DROP a"},
	{"ALTER TABLE t RENAME c TO d"},
	{"ALTER TABLE t DROP v"},
	{"DROP TABLE t"},
	{"CREATE TABLE t (k float, c int, p int, v ascii, PRIMARY KEY (k, c))", "INSERT INTO t (k, c, p) VALUES (1.5, 1, 7)"},
}

func TestPreparedStatementsAcrossChangesOfSchema(t *testing.T) {
	compareScript(t, "prepared", func(tr *transcript) {
		tr.useNewKeyspace("held", oneReplica)
		tr.setUp("CREATE TYPE point (x int)")
		var holders []*holder
		for version := protocol.V3; version <= protocol.V5; version++ {
			conn := tr.dial(version)
			_, err := conn.Query(t.Context(), "USE held", atOne())
			tr.must(err)
			for _, text := range heldStatements {
				// Cassandra tells only the first holder of a text to prepare again, so each has its own.
				holders = append(holders, &holder{conn: conn, text: fmt.Sprintf("%s /* v%d */", text, version)})
			}
		}
		for _, step := range tableLife {
			tr.setUp(step...)
			tr.add("%s", step[0])
			for _, h := range holders {
				tr.add("    %s: %s", h.text, h.execute(tr))
			}
		}
	})
}

func TestPreparedIDs(t *testing.T) {
	compareScript(t, "ids", func(tr *transcript) {
		tr.useNewKeyspace("ids", oneReplica)
		tr.setUp("CREATE TABLE t (k int PRIMARY KEY, v int)")
		withoutKeyspace := tr.dial(protocol.V4)
		for _, text := range []string{
			"SELECT * FROM t", "SELECT * FROM ids.t", "SELECT * FROM system.local", "INSERT INTO ids.t (k) VALUES (?)",
			"BEGIN BATCH INSERT INTO ids.t (k) VALUES (?) APPLY BATCH",
			"BEGIN BATCH INSERT INTO ids.t (k) VALUES (?) INSERT INTO t (k) VALUES (?) APPLY BATCH",
			"TRUNCATE t", "TRUNCATE ids.t", "DROP TABLE t", "DROP TABLE ids.t", "DESCRIBE TABLES",
		} {
			id := func(conn *client.Conn) string {
				s, err := conn.Prepare(t.Context(), text)
				if err != nil {
					return tr.outcome(err)
				}
				return fmt.Sprintf("%x", s.ID)
			}
			tr.add("%s: %s, and after USE %s", text, id(withoutKeyspace), id(tr.admin))
		}
	}, knownLine{"Cassandra's id of DDL that names its keyspace depends on the session's", `^DROP TABLE ids\.t: \w{32}, and after USE \w{32}$`, `^DROP`})
}
