package cql_test

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestSlowRequestHoldsUpNoOther(t *testing.T) {
	w := connect(t, newNode(t, withLogins))
	w.send(append(startupFrame(), frame(0, protocol.OpAuthResponse, protocol.AppendBytes(nil, []byte("\x00admin\x00sesame")))...))
	w.expect(protocol.OpAuthenticate)
	w.expect(protocol.OpAuthSuccess)

	// Hashing the password takes tens of milliseconds.
	w.send(append(queryFrame(1, "CREATE ROLE slow WITH PASSWORD = 'slow'"), queryFrame(2, "SELECT * FROM ks.t")...))
	if h, _ := w.expect(protocol.OpResult); h.Stream != 2 {
		t.Error("the quick request waited for the slow one")
	}
	w.expect(protocol.OpResult)
}

func TestCloseAnswersRequestsInFlight(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	w := started(t, node)
	long := "BEGIN BATCH " + strings.Repeat("INSERT INTO ks.t (k, c) VALUES (1, 1) ", 5000) + "APPLY BATCH"
	w.send(append(queryFrame(1, long), queryFrame(2, "SELECT * FROM ks.t")...))
	// The reply to the second request shows that the first has been read.
	first, _ := w.expect(protocol.OpResult)
	if first.Stream == 1 {
		w.expect(protocol.OpResult)
	}
	if err := node.Close(); err != nil {
		t.Fatal(err)
	}
	if first.Stream == 2 {
		w.expect(protocol.OpResult)
	}
	w.expectClosed()
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.MaxConnections = 1 }))
	first := dial(t, node, client.Options{})
	_, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	wantError(t, err, cqlerr.CodeOverloaded, "Too many connections")
	_ = first.Close()
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		first, err = client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	}
	if err != nil {
		t.Fatalf("the closed connection still counts: %v", err)
	}
	_ = first.Close()
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.IdleTimeout = 2 * time.Second }))
	mute, idle, halfSent := connect(t, node), started(t, node), started(t, node)
	halfSent.send(queryFrame(1, "SELECT * FROM ks.t")[:12])
	for _, w := range []*wire{mute, idle, halfSent} {
		w.expectClosed()
	}
}

func TestChatterDoesNotProlongTheHandshake(t *testing.T) {
	t.Parallel()
	w := connect(t, newNode(t, anillotest.Configure(func(c *anillo.Config) { c.IdleTimeout = time.Second })))
	var err error
	for ; err == nil; time.Sleep(10 * time.Millisecond) {
		_, err = w.Write(frame(1, protocol.OpOptions, nil))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

func TestClientThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.IdleTimeout = 2 * time.Second }))
	query(t, dial(t, node, client.Options{}), "INSERT INTO ks.t (k, c, v) VALUES (1, 1, ?)", []byte(strings.Repeat("x", 100_000)))
	w := started(t, node)
	var err error
	for err == nil {
		_, err = w.Write(queryFrame(1, "SELECT * FROM ks.t WHERE k = 1"))
	}
	if n, _ := io.Copy(io.Discard, w.in); n > 64<<20 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %d bytes of replies, and %v", n, err)
	}
}

func TestLargeRequestsShareABudget(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.Memory = 64 << 20 }))
	request := frame(1, protocol.OpOptions, make([]byte, protocol.MaxBody))
	// The reply to the frame before it shows that a header has been read.
	opening := append(frame(2, protocol.OpOptions, nil), request[:protocol.HeaderSize]...)
	holder := started(t, node)
	holder.send(opening)
	holder.expect(protocol.OpSupported)
	impatient, patient := connect(t, node), started(t, node)
	impatient.send(frame(0, protocol.OpStartup, protocol.AppendStringMap(nil, map[string]string{"CQL_VERSION": "3.0.0", "THROW_ON_OVERLOAD": "1"})))
	impatient.expect(protocol.OpReady)
	patient.send(opening)
	patient.expect(protocol.OpSupported)
	impatient.send(request)
	impatient.expectError(cqlerr.CodeOverloaded, "overloaded")

	for _, w := range []*wire{holder, patient} {
		w.send(request[protocol.HeaderSize:])
		w.expect(protocol.OpSupported)
	}
	impatient.send(request)
	impatient.expect(protocol.OpSupported)
}

func TestCompressedRequestsDoNotWaitForEachOther(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.Memory = 64 << 20 }))
	// Three fit in the budget as they are sent, and leave no room to decompress any.
	body := make([]byte, 13<<20)
	_, _ = rand.Read(body[:10<<20])
	request, _ := protocol.Snappy.Compress(nil, frame(1, protocol.OpOptions, body))
	const firstPart = 100
	wires := []*wire{connect(t, node), connect(t, node), connect(t, node)}
	for _, w := range wires {
		w.send(frame(0, protocol.OpStartup, protocol.AppendStringMap(nil, map[string]string{"CQL_VERSION": "3.0.0", "COMPRESSION": "snappy"})))
		w.expect(protocol.OpReady)
		w.send(append(frame(2, protocol.OpOptions, nil), request[:firstPart]...))
		w.expect(protocol.OpSupported)
	}
	for _, w := range wires {
		go func() { _, _ = w.Write(request[firstPart:]) }()
	}
	for _, w := range wires {
		w.expect(protocol.OpSupported)
	}
}

func TestFullInMemoryNodeSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	node := newNode(t, anillotest.Configure(func(c *anillo.Config) { c.Memory = 16 << 20 }))
	conn := dial(t, node, client.Options{})
	query(t, conn, "CREATE TABLE ks.blobs (k uuid PRIMARY KEY, v blob)")
	blob := make([]byte, 32<<10)
	insert := func() error {
		_, _ = rand.Read(blob)
		_, err := conn.Query(t.Context(), "INSERT INTO ks.blobs (k, v) VALUES (uuid(), ?)", params(blob))
		return err
	}
	var err error
	for err == nil || strings.Contains(err.Error(), storage.ErrOverloaded.Error()) {
		err = insert()
	}
	if !strings.Contains(err.Error(), "the in-memory node is full") {
		t.Errorf("a full node says %q", err)
	}
	query(t, conn, "SELECT k FROM ks.blobs LIMIT 1")
	query(t, conn, "TRUNCATE ks.blobs")
	for deadline := time.Now().Add(time.Minute); insert() != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after TRUNCATE: %v", insert())
		}
	}
}
