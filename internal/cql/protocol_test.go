package cql_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestEveryVersionAndCompression(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	large := []byte(strings.Repeat("longer than a segment ", 20_000))
	for version := protocol.V3; version <= protocol.V5; version++ {
		for _, compression := range []protocol.Compression{protocol.Uncompressed, protocol.LZ4, protocol.Snappy} {
			options := client.Options{Version: version, Compression: compression}
			if version == protocol.V5 && compression == protocol.Snappy {
				_, err := client.Dial(t.Context(), node.CQLAddr(), options)
				wantError(t, err, cqlerr.CodeProtocol, "Snappy")
				continue
			}
			conn := dial(t, node, options)
			want := fmt.Append(large, options)
			query(t, conn, "INSERT INTO ks.t (k, c, v) VALUES (1, 1, ?)", want)
			res, err := conn.Execute(t.Context(), prepare(t, conn, "SELECT v FROM ks.t WHERE k = ?"), params(value.Int(1)))
			if err != nil || !bytes.Equal(res.Rows[0][0], want) {
				t.Errorf("%+v: the value did not come back: %v", options, err)
			}
		}
	}
}

func TestUnsupportedVersionTellsDriversToStepDown(t *testing.T) {
	t.Parallel()
	w := connect(t, newNode(t))
	w.send([]byte{0x42, 0, 0, 7, byte(protocol.OpOptions), 0, 0, 0, 0})
	w.expectError(cqlerr.CodeProtocol, "Invalid or unsupported protocol version (66)")
	w.expectClosed()
}

func TestBadRequestsLeaveTheConnectionUsable(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	early := connect(t, node)
	early.send(queryFrame(1, "SELECT * FROM ks.t"))
	early.expectError(cqlerr.CodeProtocol, "expecting STARTUP")

	w := started(t, node)
	withFlag := func(flag byte, frame []byte) []byte { frame[1] |= flag; return frame }
	for _, tc := range []struct {
		request []byte
		code    cqlerr.Code
		words   string
	}{
		{frame(1, 0x63, nil), cqlerr.CodeProtocol, "opcode 0x63"},
		{startupFrame(), cqlerr.CodeProtocol, "already initialized"},
		{frame(1, protocol.OpQuery, []byte{0x7f, 0xff, 0xff, 0xff}), cqlerr.CodeProtocol, "Not enough bytes"},
		{frame(1, protocol.OpQuery, append(protocol.AppendLongString(nil, "USE ks"), 0, 99, 0)), cqlerr.CodeProtocol, "consistency level"},
		{frame(1, protocol.OpRegister, protocol.AppendStrings(nil, []string{"WEATHER"})), cqlerr.CodeProtocol, "WEATHER"},
		{frame(1, protocol.OpQuery, make([]byte, protocol.MaxBody+1)), cqlerr.CodeInvalid, "Request is too big"},
		{withFlag(protocol.FlagCompressed, queryFrame(1, "USE ks")), cqlerr.CodeProtocol, "no compression"},
		{queryFrame(1, "SELECT '\xff'"), cqlerr.CodeProtocol, "UTF8"},
		{queryFrame(1, "SELECT * FROM ks.t WHERE k = "+strings.Repeat("(", 100_000)), cqlerr.CodeSyntax, "nest"},
		{queryFrame(1, "SELECT * FROM ks.t WHERE k = ?"), cqlerr.CodeInvalid, "Invalid amount of bind variables"},
		{queryFrame(1, "SELECT * FROM ks.t WHERE k = ?", []byte{1, 2, 3}), cqlerr.CodeInvalid, "Expected 4 or 0 byte int (3)"},
	} {
		w.send(tc.request)
		w.expectError(tc.code, tc.words)
		w.send(queryFrame(2, "SELECT * FROM ks.t"))
		w.expect(protocol.OpResult)
	}
}

func TestPipelinedRequestsAreEachAnsweredOnce(t *testing.T) {
	t.Parallel()
	const requests = 5000
	w := started(t, newNode(t))
	var burst []byte
	for i := range requests {
		text := fmt.Sprintf("INSERT INTO ks.t (k, c) VALUES (1, %d)", i)
		if i%100 == 0 { // These leave the read loop.
			text = fmt.Sprintf("CREATE TYPE ks.t%d (a int)", i)
		}
		burst = append(burst, queryFrame(i, text)...)
	}
	go func() { _, _ = w.Write(burst) }()
	answered := make([]bool, requests)
	for range requests {
		h, _ := w.expect(protocol.OpResult)
		answered[h.Stream] = true
	}
	if i := slices.Index(answered, false); i >= 0 {
		t.Errorf("request %d was not answered", i)
	}
}

func TestNamedValuesTimestampAndKeyspace(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), client.Options{})
	p := params([]byte("a"), value.Int(7))
	p.Names, p.Keyspace, p.Timestamp, p.HasTimestamp = []string{"text", "n"}, "ks", 42, true
	if _, err := conn.Query(t.Context(), "INSERT INTO t (k, c, v) VALUES (:n, :n, :text)", p); err != nil {
		t.Fatal(err)
	}
	got := query(t, conn, "SELECT c, v, writetime(v) FROM ks.t WHERE k = 7").Rows[0]
	if want := [][]byte{value.Int(7), []byte("a"), value.Bigint(42)}; !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
	_, err := conn.Query(t.Context(), "SELECT * FROM t", params())
	wantError(t, err, cqlerr.CodeInvalid, "No keyspace has been specified")
}

func TestSchemaEvents(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	w, conn := started(t, node), dial(t, node, client.Options{})
	w.send(frame(1, protocol.OpRegister, protocol.AppendStrings(nil, []string{"SCHEMA_CHANGE"})))
	w.expect(protocol.OpReady)
	query(t, conn, "TRUNCATE ks.t") // sends none
	for _, tc := range [][]string{
		{"ALTER TABLE ks.t ADD w int", "UPDATED TABLE ks t"},
		{"CREATE TYPE ks.point (x int)", "CREATED TYPE ks point"},
		{"CREATE INDEX ON ks.t (v)", "UPDATED TABLE ks t"},
		{"DROP TABLE ks.t", "DROPPED TABLE ks t"},
		{"CREATE TABLE ks.u (k int PRIMARY KEY)", "CREATED TABLE ks u"},
		{"DROP KEYSPACE ks", "DROPPED TABLE ks u", "DROPPED TYPE ks point", "DROPPED KEYSPACE ks"},
	} {
		query(t, conn, tc[0])
		for _, want := range tc[1:] {
			h, r := w.expect(protocol.OpEvent)
			got := strings.TrimSpace(strings.Join([]string{r.Text(), r.Text(), r.Text(), r.Text(), r.Text()}, " "))
			if got != "SCHEMA_CHANGE "+want || h.Stream != protocol.EventStream {
				t.Errorf("%s: got %q on stream %d", tc[0], got, h.Stream)
			}
		}
	}
}

func TestTracing(t *testing.T) {
	t.Parallel()
	conn := dial(t, newNode(t), client.Options{})
	conn.Tracing = true
	id := query(t, conn, "SELECT * FROM ks.t WHERE v = 'password 123' ALLOW FILTERING").TraceID
	conn.Tracing = false
	session := query(t, conn, "SELECT parameters['query'], duration FROM system_traces.sessions WHERE session_id = ?", id).Rows
	if want := "SELECT * FROM ks.t WHERE v = 'password *******"; len(session) != 1 || string(session[0][0]) != want || session[0][1] == nil {
		t.Errorf("got session %q", session)
	}
	events := query(t, conn, "SELECT activity FROM system_traces.events WHERE session_id = ?", id).Rows
	if len(events) < 2 || string(events[len(events)-1][0]) != "Returning 0 rows in 0 bytes" {
		t.Errorf("got events %q", events)
	}
}

// FuzzConnection sends any bytes after STARTUP. The node must end that connection
// in good order, meet no internal error, and still serve others.
func FuzzConnection(f *testing.F) {
	node := newNode(f)
	bystander := started(f, node)
	insert := prepare(f, dial(f, node, client.Options{}), "INSERT INTO ks.t (k, c, v) VALUES (?, ?, ?)")
	values := params(value.Int(1), value.Int(2), []byte("v"))
	f.Add(queryFrame(1, "SELECT k, v FROM ks.t WHERE k IN ? AND c > 0 LIMIT 5", []byte{0, 0, 0, 0}))
	f.Add(frame(1, protocol.OpExecute, protocol.AppendParams(protocol.AppendShortBytes(nil, insert.ID), protocol.V4, values)))
	f.Add(frame(1, protocol.OpPrepare, protocol.AppendLongString(nil, "UPDATE ks.t SET v = ? WHERE k = 1 AND c = 1 IF v = ?")))
	f.Add(frame(1, protocol.OpBatch, append(protocol.AppendLongString([]byte{0, 0, 1, 0}, "DELETE FROM ks.t WHERE k = 1"), 0, 0, 0, 1, 0)))
	f.Add(frame(1, protocol.OpQuery, protocol.AppendParams(protocol.AppendLongString(nil, "SELECT * FROM ks.t"), protocol.V4,
		&protocol.Params{Consistency: 1, PageSize: 1, PagingState: []byte{1, 2, 3}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		w := started(t, node)
		w.send(data)
		_ = w.Conn.(*net.TCPConn).CloseWrite()
		if replies, _ := io.ReadAll(w.in); bytes.Contains(replies, []byte("internal error")) {
			t.Errorf("got %q", replies)
		}
		bystander.t = t
		_ = bystander.SetDeadline(time.Now().Add(time.Minute))
		bystander.send(frame(1, protocol.OpOptions, nil))
		bystander.expect(protocol.OpSupported)
	})
}
