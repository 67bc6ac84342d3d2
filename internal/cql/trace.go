package cql

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/tracing"
)

// Traces are rows of ordinary tables, since a driver may ask any node for one.
// The first traced request creates the tables.
const (
	traceKeyspace = "system_traces"
	traceSchema   = `
CREATE KEYSPACE IF NOT EXISTS system_traces WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2};
CREATE TABLE IF NOT EXISTS system_traces.events (
	session_id uuid, event_id timeuuid, activity text, source inet, source_elapsed int, source_port int, thread text,
	PRIMARY KEY (session_id, event_id)) WITH default_time_to_live = 86400 AND gc_grace_seconds = 0;
CREATE TABLE IF NOT EXISTS system_traces.sessions (
	session_id uuid PRIMARY KEY, client inet, command text, coordinator inet, coordinator_port int, duration int,
	parameters map<text, text>, request text, started_at timestamp) WITH default_time_to_live = 86400 AND gc_grace_seconds = 0`

	maxTracedText = 1000
)

// trace records the steps of one request.
type trace struct {
	id         uuid.UUID
	request    string
	parameters map[string]string
	*tracing.Trace
}

// startTrace begins a trace if the client asked for one.
func (w *worker) startTrace(request, text string) {
	if w.header.Flags&protocol.FlagTracing == 0 {
		return
	}
	id, err := uuid.NewUUID()
	if err != nil {
		w.req.Warn("The request was not traced: %v", err)
		return
	}
	t := &trace{id: id, request: request, parameters: map[string]string{
		"consistency_level":        w.req.Consistency.String(),
		"serial_consistency_level": w.req.Serial.String(),
		"page_size":                strconv.Itoa(w.req.PageSize),
	}}
	w.trace = t
	w.req.Context, t.Trace = tracing.Start(w.req.Context)
	if text != "" {
		t.parameters["query"] = tracedText(text)
		t.Add("Parsing %s", t.parameters["query"])
	}
}

// tracedText cuts a statement short of any password.
func tracedText(text string) string {
	const secret = "password"
	text = strings.ToValidUTF8(text[:min(len(text), maxTracedText)], "")
	for i := 0; i+len(secret) <= len(text); i++ {
		if strings.EqualFold(text[i:i+len(secret)], secret) {
			return text[:i+len(secret)] + " *******"
		}
	}
	return text
}

// saveTrace stores the trace before the reply is sent, so the client finds it whole.
func (w *worker) saveTrace() {
	if w.res.Columns != nil {
		w.trace.Add("Returning %d rows in %d bytes", w.res.RowCount, len(w.res.Rows))
	}
	steps, duration := w.trace.Stop(), time.Since(w.trace.Started)
	inline.Leave(w.ctx)
	err := panics.Run(func() error { return w.trace.save(w.ctx, w.conn, steps, duration) })
	if err != nil && !panics.Log(w.server.Logger, err) {
		w.server.Logger.Warn("cannot save a trace", "error", err)
	}
}

func (t *trace) save(ctx context.Context, c *conn, steps []tracing.Step, duration time.Duration) error {
	node := c.server.NewSession("")
	if c.server.Env.Cluster.State().Schema.Table(traceKeyspace, "sessions") == nil {
		for _, text := range syntax.Statements(traceSchema) {
			if _, err := node.Execute(text, &statement.Request{Context: ctx}); err != nil {
				return err
			}
		}
	}
	var batch strings.Builder
	batch.WriteString("BEGIN UNLOGGED BATCH\n")
	for _, e := range steps {
		source := c.local
		if replica := c.server.Addresses.Numeric(e.Replica); replica.IsValid() {
			source = replica
		}
		fmt.Fprintf(&batch, "INSERT INTO system_traces.events (session_id, event_id, activity, source, source_port, source_elapsed, thread) VALUES (%s, now(), %s, %s, %d, 'cql')\n",
			t.id, syntax.QuoteString(e.Activity), inetAndPort(source), e.Elapsed.Microseconds())
	}
	var parameters []string
	for _, name := range slices.Sorted(maps.Keys(t.parameters)) {
		parameters = append(parameters, syntax.QuoteString(name)+": "+syntax.QuoteString(t.parameters[name]))
	}
	fmt.Fprintf(&batch, "INSERT INTO system_traces.sessions (session_id, client, command, coordinator, coordinator_port, duration, parameters, request, started_at) VALUES (%s, '%s', 'QUERY', %s, %d, {%s}, %s, %d)\nAPPLY BATCH",
		t.id, c.remote.Addr().WithZone(""), inetAndPort(c.local), duration.Microseconds(), strings.Join(parameters, ", "), syntax.QuoteString(t.request), t.Started.UnixMilli())
	_, err := node.Execute(batch.String(), &statement.Request{Context: ctx, Consistency: coordinator.One})
	return err
}

// inetAndPort returns an address as the values of two columns.
func inetAndPort(address netip.AddrPort) string {
	return fmt.Sprintf("'%s', %d", address.Addr().WithZone(""), address.Port())
}
