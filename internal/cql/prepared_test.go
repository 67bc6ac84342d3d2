package cql_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestPreparedIDDependsOnTextAndKeyspaceAlone(t *testing.T) {
	t.Parallel()
	here, there := dial(t, newNode(t), client.Options{}), dial(t, newNode(t), client.Options{})
	query(t, there, "USE ks")
	if a, b := prepare(t, here, "SELECT * FROM ks.t"), prepare(t, there, "SELECT * FROM ks.t"); !bytes.Equal(a.ID, b.ID) {
		t.Errorf("a qualified statement has ids %x and %x", a.ID, b.ID)
	}

	first := prepare(t, there, "SELECT * FROM t")
	query(t, there, "CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
	query(t, there, "CREATE TABLE other.t (k int PRIMARY KEY)")
	query(t, there, "USE other")
	if second := prepare(t, there, "SELECT * FROM t"); bytes.Equal(first.ID, second.ID) {
		t.Error("statements about different tables have one id")
	}
	if res, err := there.Execute(t.Context(), first, params()); err != nil || res.Columns[0].Keyspace != "ks" {
		t.Errorf("USE moved a prepared statement: %+v, %v", res, err)
	}
	_, err := here.Execute(t.Context(), first, params())
	wantError(t, err, cqlerr.CodeUnprepared, fmt.Sprintf("%x", first.ID))
}

func TestUseChangesOnlyTheIDsOfStatementsThatHeedIt(t *testing.T) {
	t.Parallel()
	node, admin := newNode(t, withLogins), client.Options{User: "admin", Password: "sesame"}
	before, after := dial(t, node, admin), dial(t, node, admin)
	query(t, after, "USE ks")
	for text, want := range map[string]bool{
		"TRUNCATE ks.t": true, "DROP TABLE ks.t": true, "SELECT * FROM system.local": true, "USE ks": true, "LIST ROLES": true,
		"DESCRIBE TABLE ks.t": true, "GRANT SELECT ON ks.t TO admin": true,
		"DESCRIBE TABLES": false, "GRANT SELECT ON t TO admin": false, "LIST ALL PERMISSIONS ON t": false,
	} {
		if same := bytes.Equal(prepare(t, before, text).ID, prepare(t, after, text).ID); same != want {
			t.Errorf("%s: keeps its id is %t", text, same)
		}
	}
}

func TestPreparedStatementFollowsItsTable(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), client.Options{})
	insert := prepare(t, conn, "INSERT INTO ks.t (k, c) VALUES (?, 1)")
	execute := func() error {
		_, err := conn.Execute(t.Context(), insert, params(value.Int(1)))
		return err
	}
	query(t, conn, "TRUNCATE ks.t")
	if err := execute(); err != nil || len(query(t, conn, "SELECT * FROM ks.t").Rows) != 1 {
		t.Errorf("the write after TRUNCATE is missing: %v", err)
	}
	query(t, conn, "DROP TABLE ks.t")
	wantError(t, execute(), cqlerr.CodeUnprepared, "not found")
	query(t, conn, "CREATE TABLE ks.t (k float PRIMARY KEY, c int)")
	wantError(t, execute(), cqlerr.CodeUnprepared, "not found")
}

func TestPreparedCacheEvictsButKeepsWhatIsInUse(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t, anillotest.Configure(func(c *anillo.Config) { c.Memory = 64 << 20 })), client.Options{})
	hot := prepare(t, conn, "SELECT * FROM ks.t")
	var cold []*client.Statement
	for i := range 1000 {
		cold = append(cold, prepare(t, conn, fmt.Sprintf("SELECT * FROM ks.t WHERE k = %d %s", i, strings.Repeat(" ", 4096))))
		if _, err := conn.Execute(t.Context(), hot, params()); err != nil {
			t.Fatalf("after %d statements: %v", i, err)
		}
	}
	kept := 0
	for _, s := range cold {
		if _, err := conn.Execute(t.Context(), s, params()); err == nil {
			kept++
		}
	}
	if kept < 100 || kept > 300 {
		t.Errorf("8 MiB held %d statements of 34 KiB", kept)
	}
	_, err := conn.Prepare(t.Context(), "SELECT * FROM ks.t"+strings.Repeat(" ", 2<<20))
	wantError(t, err, cqlerr.CodeInvalid, "larger than allowed maximum")
}

func TestTruncateFailsNoConcurrentRequest(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	w, conn := started(t, node), dial(t, node, client.Options{})
	const insert = "INSERT INTO ks.t (k, c) VALUES (1, 1)"
	burst := bytes.Repeat(slices.Concat(queryFrame(1, insert), queryFrame(2, "SELECT * FROM ks.t"), batchFrame(3, insert, insert, insert)), 100)
	for range 100 {
		w.send(burst)
		query(t, conn, "TRUNCATE ks.t")
		for range 300 {
			w.expect(protocol.OpResult)
		}
	}
}
