package cql_test

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestParkedWritesAreAnsweredOnceAndKept(t *testing.T) {
	t.Parallel()
	const requests = 1000
	node := anillotest.NewCluster(t, 3, anillotest.CQL(testSchema))[0]
	w := started(t, node)
	var burst []byte
	for i := range requests {
		burst = append(burst, queryFrame(i, fmt.Sprintf("INSERT INTO ks.t (k, c) VALUES (%d, 0)", i))...)
	}
	go func() { _, _ = w.Write(burst) }()
	answered := make([]bool, requests)
	for range requests {
		h, _ := w.expect(protocol.OpResult)
		if answered[h.Stream] {
			t.Fatalf("request %d was answered twice", h.Stream)
		}
		answered[h.Stream] = true
	}
	res := query(t, dial(t, node, client.Options{}), "SELECT count(*) FROM ks.t")
	if got := schema.Int64(res.Rows[0][0]); got != requests {
		t.Errorf("the table has %d rows, want %d", got, requests)
	}
}

// Short results are finished by a peer's reader, and long ones by a goroutine of their own.
func TestParkedReadsEachGetTheirOwnRows(t *testing.T) {
	t.Parallel()
	const requests = 300
	node := anillotest.NewCluster(t, 3)[0]
	conn := dial(t, node, client.Options{})
	query(t, conn, "CREATE KEYSPACE thrice WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}")
	query(t, conn, "CREATE TABLE thrice.t (k int PRIMARY KEY, v text)")
	valueOf := func(k int) string { return strings.Repeat(fmt.Sprintf("<%d>", k), 1+k%10/9*5000) }
	atQuorum := &protocol.Params{Consistency: uint16(coordinator.Quorum)}
	var burst []byte
	for k := range requests {
		insert := fmt.Sprintf("INSERT INTO thrice.t (k, v) VALUES (%d, '%s')", k, valueOf(k))
		if _, err := conn.Query(t.Context(), insert, atQuorum); err != nil {
			t.Fatal(err)
		}
		read := protocol.AppendLongString(nil, fmt.Sprintf("SELECT v FROM thrice.t WHERE k = %d", k))
		burst = append(burst, frame(k, protocol.OpQuery, protocol.AppendParams(read, protocol.V4, atQuorum))...)
	}
	w := started(t, node)
	go func() { _, _ = w.Write(burst) }()
	answered := make([]bool, requests)
	for range requests {
		h, body := w.expect(protocol.OpResult)
		body.Int() // the kind of result
		body.Metadata()
		if answered[h.Stream] || string(body.Rows(1)[0][0]) != valueOf(int(h.Stream)) {
			t.Fatalf("request %d was answered twice, or with another's row", h.Stream)
		}
		answered[h.Stream] = true
	}
}

func TestRepliesThatClientsDoNotTakeCountAsInFlight(t *testing.T) {
	// Beside those in flight, a connection has one long reply being written, one queued and one in its loop.
	const (
		inFlight, clients, readsEach = 16, 4, 15
		mostRun                      = inFlight + 3*clients
	)
	simulate(t, 2, func(d *doors) {
		d.define("CREATE TABLE t (k int PRIMARY KEY, v blob)")
		_, err := d.try("a", "INSERT INTO t (k, v) VALUES (0, ?)", make([]byte, 1<<20))
		d.Must(err)
		read := protocol.AppendLongString(nil, "SELECT v FROM "+simulation.Keyspace+".t WHERE k = 0")
		read = protocol.AppendParams(read, protocol.V4, &protocol.Params{Consistency: uint16(coordinator.Quorum)})
		var burst []byte
		for stream := range readsEach {
			burst = append(burst, frame(stream, protocol.OpQuery, read)...)
		}
		for range clients {
			socket, far := net.Pipe()
			defer socket.Close()
			d.ports["a"].arrivals <- far
			_, err := socket.Write(startupFrame())
			d.Must(err)
			_, err = socket.Read(make([]byte, 64)) // READY
			d.Must(err)
			_, err = socket.Write(burst)
			d.Must(err)
			time.Sleep(time.Second)
		}
		stats, err := d.Node("a").Replica.Store().Stats(d.State().Schema.Table(simulation.Keyspace, "t").Storage)
		d.Must(err)
		var run int64
		for _, reads := range stats.FilesPerRead {
			run += reads
		}
		if run < inFlight || run > mostRun {
			d.T.Errorf("%d reads were run for clients that take no replies, want %d to %d", run, inFlight, mostRun)
		}
	})
}
