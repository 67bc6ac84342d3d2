package cql_test

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestTheSourcesOfATraceAreTheNodesThatTookPart(t *testing.T) {
	t.Parallel()
	nodes := anillotest.NewCluster(t, 2)
	want := map[uint16]bool{}
	for _, n := range nodes {
		want[netip.MustParseAddrPort(n.CQLAddr()).Port()] = true
	}
	conn := dial(t, nodes[0], client.Options{})
	query(t, conn, "CREATE KEYSPACE twice WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}")
	query(t, conn, "CREATE TABLE twice.t (k int PRIMARY KEY)")
	atAll := func(text string, values ...[]byte) *client.Result {
		res, err := conn.Query(t.Context(), text, &protocol.Params{Consistency: uint16(coordinator.All), Values: values})
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return res
	}
	for _, text := range []string{
		"INSERT INTO twice.t (k) VALUES (1)",
		"SELECT * FROM twice.t WHERE k = 1",
		"DELETE FROM twice.t WHERE k = 1 IF EXISTS",
	} {
		conn.Tracing = true
		id := atAll(text).TraceID
		conn.Tracing = false
		got := map[uint16]bool{}
		for _, event := range atAll("SELECT source_port FROM system_traces.events WHERE session_id = ?", id).Rows {
			got[uint16(binary.BigEndian.Uint32(event[0]))] = true
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s: got ports %v, want %v", text, got, want)
		}
	}
}
