package cql_test

import (
	"bytes"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

func driverOptions(version protocol.Version, name string) client.Options {
	return client.Options{Version: version, Startup: map[string]string{"DRIVER_NAME": name}}
}

func skipping(values ...[]byte) *protocol.Params {
	p := params(values...)
	p.SkipMetadata = true
	return p
}

func wantUnprepared(t *testing.T, conn *client.Conn, s *client.Statement, p *protocol.Params) {
	t.Helper()
	_, err := conn.Execute(t.Context(), s, p)
	wantError(t, err, cqlerr.CodeUnprepared, "not found")
}

// wantColumns checks the names that a reply gives its columns. One that was left out has none.
func wantColumns(t *testing.T, conn *client.Conn, s *client.Statement, want string) {
	t.Helper()
	res, err := conn.Execute(t.Context(), s, skipping())
	if err != nil {
		t.Fatal(err)
	}
	var got string
	for _, c := range res.Columns {
		got += c.Name
	}
	if got != want {
		t.Errorf("the reply names the columns %q, want %q", got, want)
	}
}

const selectAll = "SELECT * FROM ks.t"

func TestEveryConnectionThatTrustsItsColumnsMustPrepareAgain(t *testing.T) {
	t.Parallel()
	for _, version := range []protocol.Version{protocol.V3, protocol.V4} {
		node := newNode(t)
		pool := []*client.Conn{dial(t, node, client.Options{Version: version}), dial(t, node, client.Options{Version: version})}
		all := prepare(t, pool[0], selectAll)
		wantColumns(t, pool[1], all, "kcv")
		query(t, pool[0], "ALTER TABLE ks.t ADD a int")
		for _, conn := range append(pool, dial(t, node, client.Options{Version: version})) {
			wantUnprepared(t, conn, all, skipping())
			wantUnprepared(t, conn, all, skipping())
			if !bytes.Equal(prepare(t, conn, selectAll).ID, all.ID) {
				t.Error("the id changed")
			}
			wantColumns(t, conn, all, "kcav")
		}
		query(t, pool[0], "ALTER TABLE ks.t WITH comment = 'the same columns'")
		wantColumns(t, pool[0], all, "kcav")
	}
}

func TestVersion5SendsColumnsToAClientWhoseCopyIsOld(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), client.Options{})
	const text = "SELECT c, v FROM ks.t"
	old := prepare(t, conn, text)
	wantColumns(t, conn, old, "")
	query(t, conn, "DROP TABLE ks.t")
	query(t, conn, "CREATE TABLE ks.t (k int PRIMARY KEY, c float, v text)")
	wantColumns(t, conn, prepare(t, conn, text), "")
	wantColumns(t, conn, old, "cv")
}

func TestVersion5AlwaysSendsColumnsThatAlterCanChange(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), client.Options{})
	query(t, conn, "CREATE TYPE ks.point (x int)")
	query(t, conn, "ALTER TABLE ks.t ADD p list<frozen<point>>")
	for text, want := range map[string]string{selectAll: "kcpv", "SELECT k, p FROM ks.t": "kp", "SELECT JSON * FROM ks.t": ""} {
		wantColumns(t, conn, prepare(t, conn, text), want)
	}
}

func TestEveryConnectionIsToldOnceOfNewVariables(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	first, second := dial(t, node, client.Options{}), dial(t, node, client.Options{})
	const text = "SELECT v FROM ks.t WHERE k = ?"
	old := prepare(t, first, text)
	query(t, first, "DROP TABLE ks.t")
	query(t, first, "CREATE TABLE ks.t (k float PRIMARY KEY, v text)")
	prepare(t, first, text)
	wantUnprepared(t, second, old, params(value.Int(1)))
	for _, conn := range []*client.Conn{first, second} {
		if _, err := conn.Execute(t.Context(), old, params(value.Int(1))); err != nil {
			t.Error(err)
		}
	}
}

func TestEveryConnectionIsToldOnceOfAnAlteredTable(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	pool := []*client.Conn{dial(t, node, client.Options{}), dial(t, node, client.Options{Version: protocol.V4})}
	all, insert := prepare(t, pool[0], selectAll), prepare(t, pool[0], "INSERT INTO ks.t (k, c) VALUES (1, 1)")
	query(t, pool[0], "ALTER TABLE ks.t ADD a int")
	for _, conn := range pool {
		wantUnprepared(t, conn, all, params())
		wantColumns(t, conn, all, "kcav")
		wantUnprepared(t, conn, insert, skipping())
		wantColumns(t, conn, insert, "")
	}
	query(t, pool[0], "TRUNCATE ks.t")
	query(t, pool[0], "CREATE TABLE ks.other (k int PRIMARY KEY)")
	wantColumns(t, pool[0], insert, "")
}

func TestGocqlsIDNamesItsColumns(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"github.com/apache/cassandra-gocql-driver", ""} {
		node := newNode(t)
		conn := dial(t, node, driverOptions(protocol.V4, name))
		old := prepare(t, conn, selectAll)
		wantColumns(t, conn, old, "")
		query(t, conn, "ALTER TABLE ks.t ADD a int")
		wantColumns(t, conn, prepare(t, conn, selectAll), "")
		wantUnprepared(t, conn, old, skipping())
		// An id from before an upgrade names none.
		wantUnprepared(t, conn, prepare(t, dial(t, node, client.Options{}), selectAll), skipping())
	}
}

func TestRestartedNodeTrustsNoClientsColumns(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	conn, gocql := dial(t, node, client.Options{}), driverOptions(protocol.V4, "gocql")
	old, pinned := prepare(t, conn, selectAll), prepare(t, dial(t, node, gocql), selectAll)
	query(t, conn, "ALTER TABLE ks.t ADD a int")
	node = anillotest.Restart(t, node)
	prepare(t, dial(t, node, client.Options{}), selectAll) // Another client is quicker.

	wantColumns(t, dial(t, node, driverOptions(protocol.V4, "DataStax Java Driver")), old, "kcav")
	wantUnprepared(t, dial(t, node, gocql), pinned, skipping())
	unnamed := dial(t, node, client.Options{Version: protocol.V4, Startup: map[string]string{}})
	wantUnprepared(t, unnamed, old, skipping())
	wantColumns(t, unnamed, prepare(t, unnamed, selectAll), "kcav")
}
