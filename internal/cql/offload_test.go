package cql_test

import (
	"bufio"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
)

// wire returns a connection to node a that has been through STARTUP and USE.
func (d *doors) wire() *wire {
	socket, far := net.Pipe()
	d.ports["a"].arrivals <- far
	w := &wire{Conn: socket, t: d.T, in: bufio.NewReader(socket)}
	w.send(startupFrame())
	w.expect(protocol.OpReady)
	w.send(queryFrame(0, "USE "+simulation.Keyspace))
	w.expect(protocol.OpResult)
	return w
}

// prepare returns a function that makes the frames which run a statement of one int at QUORUM.
func (w *wire) prepare(text string) func(stream, k int) []byte {
	w.send(frame(0, protocol.OpPrepare, protocol.AppendLongString(nil, text)))
	_, body := w.expect(protocol.OpResult)
	body.Int() // the kind of result
	id := body.ShortBytes()
	return func(stream, k int) []byte {
		p := &protocol.Params{Consistency: uint16(coordinator.Quorum), Values: [][]byte{value.Integer(schema.Int, int64(k))}}
		return frame(stream, protocol.OpExecute, protocol.AppendParams(protocol.AppendShortBytes(nil, id), protocol.V4, p))
	}
}

func TestABusyConnectionUsesOnlySpareCores(t *testing.T) {
	const requests = 100
	for _, spare := range []int64{0, 1} {
		simulateInFlight(t, 1, 1000, func(d *doors) {
			d.spare.Store(spare)
			d.define("CREATE TABLE t (k int PRIMARY KEY)")
			w := d.wire()
			defer w.Close()
			read := w.prepare("SELECT k FROM t WHERE k = ?")
			var burst []byte
			for stream := range requests {
				burst = append(burst, read(stream, stream)...)
			}
			var answered atomic.Int64
			var reading sync.WaitGroup
			reading.Go(func() {
				for range requests {
					w.expect(protocol.OpResult)
					answered.Add(1)
				}
			})
			hold := make(chan struct{})
			d.hold.Store(&hold)
			w.send(burst)
			synctest.Wait()
			if got := answered.Load(); (got > 0) != (spare > 0) {
				d.T.Errorf("with %d spare cores, %d requests were answered beside one that is busy", spare, got)
			}
			close(hold)
			reading.Wait()
		})
	}
}

func TestOffloadedRequestsOfEveryKindAreAnsweredOnce(t *testing.T) {
	const keys = 150
	for _, c := range []struct {
		nodes    int
		inFlight int64
	}{{1, 1000}, {3, 1000}, {3, 4}} {
		simulateInFlight(t, c.nodes, c.inFlight, func(d *doors) {
			d.spare.Store(4)
			d.define("CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))")
			d.define("CREATE TABLE counts (k int PRIMARY KEY, n counter)")
			w := d.wire()
			defer w.Close()
			kinds := []func(stream, k int) []byte{
				w.prepare("INSERT INTO t (k, c) VALUES (?, 0)"),
				w.prepare("INSERT INTO t (k, c) VALUES (?, 1) IF NOT EXISTS"),
				w.prepare("UPDATE counts SET n = n + 1 WHERE k = ?"),
				w.prepare("SELECT c FROM t WHERE k = ?"),
			}
			var burst []byte
			streams := 0
			for k := range keys {
				for _, kind := range kinds {
					burst = append(burst, kind(streams, k)...)
					streams++
				}
				if k%10 == 0 { // this stays with the reader
					burst = append(burst, queryFrame(streams, "SELECT key FROM system.local")...)
					streams++
				}
			}
			go func() { _, _ = w.Write(burst) }()
			answered := make([]bool, streams)
			for range streams {
				h, _ := w.expect(protocol.OpResult)
				if answered[h.Stream] {
					d.T.Fatalf("request %d was answered twice", h.Stream)
				}
				answered[h.Stream] = true
			}
			d.expect("a", "SELECT count(*) FROM t", fmt.Sprint(2*keys))
			d.expect("a", "SELECT sum(n) FROM counts", fmt.Sprint(keys))
		})
	}
}
