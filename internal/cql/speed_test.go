package cql_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/invariants"
	"github.com/anillodb/anillo/internal/tools/client"
)

// burstSize is how many requests a client has in flight.
const burstSize = 64

var hotPaths = []struct{ name, text string }{
	{"write", "INSERT INTO ks.t (k, c, v) VALUES (?, 0, 'some text')"},
	{"point", "SELECT v FROM ks.t WHERE k = ? AND c = 7"},
	{"slice", "SELECT c, v FROM ks.t WHERE k = ? AND c >= 10 LIMIT 20"},
}

// hotPath returns a function that sends a burst of one prepared statement and
// reads the replies, itself allocating nothing.
func hotPath(t testing.TB, text string) func() {
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.PeriodicSync = true }))
	conn, w := dial(t, node, client.Options{}), started(t, node)
	for c := range 50 {
		query(t, conn, fmt.Sprintf("INSERT INTO ks.t (k, c, v) VALUES (1, %d, 'some text')", c))
	}
	p := params(value.Int(1))
	p.SkipMetadata = true
	body := protocol.AppendParams(protocol.AppendShortBytes(nil, prepare(t, conn, text).ID), protocol.V4, p)
	burst := bytes.Repeat(frame(1, protocol.OpExecute, body), burstSize)
	return func() {
		_, _ = w.Write(burst)
		for range burstSize {
			h, err := protocol.ReadHeader(w.in)
			if err != nil || h.Op != protocol.OpResult {
				t.Fatalf("got %s, %v", h.Op, err)
			}
			_, _ = w.in.Discard(h.Length)
		}
	}
}

func TestHotPathsBarelyAllocate(t *testing.T) {
	if invariants.Race {
		t.Skip("the race detector makes pools drop their items")
	}
	for _, path := range hotPaths {
		if got := testing.AllocsPerRun(100, hotPath(t, path.text)) / burstSize; got > 0.5 {
			t.Errorf("%s: %.2f allocations a request", path.name, got)
		}
	}
}

// BenchmarkHotPaths measures one request, from socket to memtable and back.
func BenchmarkHotPaths(b *testing.B) {
	for _, path := range hotPaths {
		b.Run(path.name, func(b *testing.B) {
			burst := hotPath(b, path.text)
			b.ReportAllocs()
			b.ResetTimer()
			for i := 0; i < b.N; i += burstSize {
				burst()
			}
		})
	}
}
