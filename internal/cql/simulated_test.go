package cql_test

import (
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/system"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/tools/client"
)

// doors is a simulated cluster whose nodes, named a, b and c, each have every row and serve CQL.
type doors struct {
	*simulation.Cluster
	ports   map[string]*port
	closers map[string]func()
	conns   map[string]*client.Conn
	spare   atomic.Int64 // cores of each node
	// hold, if set, keeps the next request from going on, as long work would, until it is closed.
	hold atomic.Pointer[chan struct{}]
}

func (d *doors) spareCores() int { return int(d.spare.Load()) }

// clock is read once by each request.
func (d *doors) clock(n *simulation.Node) func() time.Time {
	return func() time.Time {
		if hold := d.hold.Swap(nil); hold != nil {
			<-*hold
		}
		return n.Now()
	}
}

// port is a listener for in-memory connections.
type port struct {
	arrivals chan net.Conn
	closed   chan struct{}
}

func (p *port) Accept() (net.Conn, error) {
	select {
	case socket := <-p.arrivals:
		return socket, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *port) Close() error {
	close(p.closed)
	return nil
}

func (p *port) Addr() net.Addr { return &net.TCPAddr{} }

func simulate(t *testing.T, nodes int, test func(*doors)) {
	t.Helper()
	simulateInFlight(t, nodes, 16, test)
}

// simulateInFlight is simulate with a limit on each node's requests in flight.
func simulateInFlight(t *testing.T, nodes int, inFlight int64, test func(*doors)) {
	t.Helper()
	simulateWith(t, nodes, inFlight, func(*simulation.Cluster) {}, test)
}

// simulateWith is simulateInFlight for a cluster that is configured before it grows.
func simulateWith(t *testing.T, nodes int, inFlight int64, configure func(*simulation.Cluster), test func(*doors)) {
	t.Helper()
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		c.Coordinator.RepairInterval, c.Coordinator.HintWindow = -1, -1
		c.Coordinator.PageRowBytes = 60 // a few elements
		configure(c)
		d := &doors{Cluster: c, ports: map[string]*port{}, closers: map[string]func(){}, conns: map[string]*client.Conn{}}
		c.Attach = func(n *simulation.Node) func() {
			env := &statement.Env{Coordinator: n.Coordinator, Cluster: n.Cluster, Now: d.clock(n), Virtual: system.New(system.Config{Cluster: n.Cluster})}
			server := cql.NewServer(cql.Config{Env: env, Logger: slog.New(slog.DiscardHandler), SpareCores: d.spareCores, Limits: cql.Limits{
				Connections: 16, InFlight: inFlight, PreparedBytes: 1 << 20,
				IdleTimeout: 24 * time.Hour, StallTimeout: time.Minute, DrainTimeout: time.Second,
			}})
			d.ports[n.Name] = &port{make(chan net.Conn), make(chan struct{})}
			server.Serve(d.ports[n.Name])
			d.closers[n.Name] = sync.OnceFunc(server.Close)
			return d.closers[n.Name]
		}
		c.Grow("east", strings.Split("abc"[:nodes], "")...)
		c.Must(c.Replicate(schema.Replication{Factor: nodes}))
		c.Settle()
		test(d)
	})
}

func (d *doors) dial(via string) *client.Conn {
	socket, far := net.Pipe()
	d.ports[via].arrivals <- far
	conn, err := client.Start(d.T.Context(), socket, client.Options{})
	d.Must(err)
	_, err = conn.Query(d.T.Context(), "USE "+simulation.Keyspace, params())
	d.Must(err)
	return conn
}

// try runs a statement at QUORUM, and returns the values of its rows.
func (d *doors) try(via, text string, values ...[]byte) (string, error) {
	if d.conns[via] == nil {
		d.conns[via] = d.dial(via)
	}
	res, err := d.conns[via].Query(d.T.Context(), text, &protocol.Params{Consistency: uint16(coordinator.Quorum), Values: values})
	if err != nil {
		return "", err
	}
	var cells []string
	for _, r := range res.Rows {
		for i, v := range r {
			cell := "null"
			if v != nil {
				cell = value.Literal(res.Columns[i].Type, v)
			}
			cells = append(cells, cell)
		}
	}
	return strings.Join(cells, " "), nil
}

func (d *doors) expect(via, text, want string) {
	d.T.Helper()
	if got, err := d.try(via, text); err != nil || got != want {
		d.T.Fatalf("%s through %s: got %q, %v; want %q", text, via, got, err, want)
	}
}

func (d *doors) define(text string) {
	d.T.Helper()
	d.expect("a", text, "")
	d.Settle()
}
