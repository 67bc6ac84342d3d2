package cql_test

import (
	"bufio"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

const testSchema = `
CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
CREATE TABLE ks.t (k int, c int, v text, PRIMARY KEY (k, c));`

func newNode(t testing.TB, options ...anillotest.Option) *anillo.Node {
	t.Helper()
	return anillotest.New(t, append(options, anillotest.CQL(testSchema))...)
}

func dial(t testing.TB, node *anillo.Node, options client.Options) *client.Conn {
	t.Helper()
	conn, err := client.Dial(t.Context(), node.CQLAddr(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func params(values ...[]byte) *protocol.Params {
	return &protocol.Params{Consistency: uint16(coordinator.One), Values: values}
}

func query(t testing.TB, conn *client.Conn, text string, values ...[]byte) *client.Result {
	t.Helper()
	res, err := conn.Query(t.Context(), text, params(values...))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return res
}

func prepare(t testing.TB, conn *client.Conn, text string) *client.Statement {
	t.Helper()
	s, err := conn.Prepare(t.Context(), text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

func wantError(t testing.TB, err error, code cqlerr.Code, words string) {
	t.Helper()
	if !cqlerr.Is(err, code) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %#v; want a %s with %q", err, code, words)
	}
}

// wire is a connection that sends whatever bytes a test wants, in version 4.
type wire struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func connect(t testing.TB, node *anillo.Node) *wire {
	t.Helper()
	socket, err := new(net.Dialer).DialContext(t.Context(), "tcp", node.CQLAddr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(time.Minute))
	return &wire{Conn: socket, t: t, in: bufio.NewReader(socket)}
}

// started returns a wire that has been through STARTUP.
func started(t testing.TB, node *anillo.Node) *wire {
	t.Helper()
	w := connect(t, node)
	w.send(startupFrame())
	w.expect(protocol.OpReady)
	return w
}

func frame(stream int, op protocol.Opcode, body []byte) []byte {
	return append(protocol.AppendHeader(nil, protocol.Header{Version: protocol.V4, Stream: int16(stream), Op: op, Length: len(body)}), body...)
}

func startupFrame() []byte {
	return frame(0, protocol.OpStartup, protocol.AppendStringMap(nil, map[string]string{"CQL_VERSION": "3.0.0"}))
}

func queryFrame(stream int, text string, values ...[]byte) []byte {
	return frame(stream, protocol.OpQuery, protocol.AppendParams(protocol.AppendLongString(nil, text), protocol.V4, params(values...)))
}

// batchFrame is a logged batch at ONE of statements without values.
func batchFrame(stream int, texts ...string) []byte {
	body := []byte{0, 0, byte(len(texts))}
	for _, text := range texts {
		body = append(protocol.AppendLongString(append(body, 0), text), 0, 0)
	}
	return frame(stream, protocol.OpBatch, append(body, 0, byte(coordinator.One), 0))
}

func (w *wire) send(data []byte) {
	w.t.Helper()
	if _, err := w.Write(data); err != nil {
		w.t.Fatal(err)
	}
}

// expect reads the next frame, which must have the given opcode.
func (w *wire) expect(op protocol.Opcode) (protocol.Header, *protocol.Reader) {
	w.t.Helper()
	h, err := protocol.ReadHeader(w.in)
	if err != nil {
		w.t.Fatalf("waiting for %s: %v", op, err)
	}
	body, err := protocol.ReadBody(w.in, nil, h.Length)
	if err != nil || h.Op != op {
		w.t.Fatalf("waiting for %s, got %s %q, %v", op, h.Op, body, err)
	}
	r := protocol.NewReader(h.Version, body)
	return h, &r
}

func (w *wire) expectError(code cqlerr.Code, words string) {
	w.t.Helper()
	_, r := w.expect(protocol.OpError)
	wantError(w.t, r.ErrorMessage(), code, words)
}

func (w *wire) expectClosed() {
	w.t.Helper()
	if _, err := w.in.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Errorf("the connection is still open: %v", err)
	}
}
