package cql_test

import (
	"testing"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

func TestPythonsDriverIsToldOnceOfNewColumns(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), driverOptions(protocol.V5, "DataStax Python Driver"))
	old := prepare(t, conn, selectAll)
	wantColumns(t, conn, old, "kcv")
	query(t, conn, "ALTER TABLE ks.t ADD a int")
	wantUnprepared(t, conn, old, params())
	wantColumns(t, conn, old, "kcav")
}
