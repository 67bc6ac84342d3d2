package cql

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/measure"
)

func (w *worker) query(r *protocol.Reader, who *session) error {
	text := r.LongText()
	if err := w.readParams(r, who); err != nil {
		return err
	}
	w.startTrace("Execute CQL3 query", text)
	start := w.server.Meter.Start()
	p, err := w.plan(text, cmp.Or(w.params.Keyspace, who.keyspace))
	if err != nil {
		w.count(start, &plan{text: text}, err)
		return err
	}
	if err := w.run(start, p, who); err != nil {
		return err
	}
	w.replyResult(&protocol.Metadata{})
	return nil
}

func (w *worker) prepare(r *protocol.Reader, who *session) error {
	text, keyspace := r.Prepare()
	if err := r.Err(); err != nil {
		return err
	}
	if err := w.countPlan(text); err != nil {
		return err
	}
	p, err := w.server.prepare(text, cmp.Or(keyspace, who.keyspace))
	if err != nil {
		return err
	}
	version := w.header.Version
	w.begin(protocol.OpResult)
	w.reply = protocol.AppendShortBytes(protocol.AppendInt(w.reply, protocol.ResultPrepared), w.conn.handOut(p))
	if version >= protocol.V5 {
		w.reply = protocol.AppendShortBytes(w.reply, p.columnsID[:])
	}
	w.reply = protocol.AppendVariables(w.reply, version, p.variables, p.PartitionKey)
	w.reply = protocol.AppendMetadata(w.reply, version, &protocol.Metadata{Columns: p.Columns, Omit: p.Columns == nil})
	return nil
}

func (w *worker) execute(r *protocol.Reader, who *session) error {
	id := r.ShortBytes()
	var knownColumns []byte
	if w.header.Version >= protocol.V5 {
		knownColumns = r.ShortBytes()
	}
	if err := w.readParams(r, who); err != nil {
		return err
	}
	p, err := w.conn.findCurrent(id, w.params.SkipMetadata)
	if err != nil {
		return err
	}
	w.startTrace("Execute CQL3 prepared query", p.text)
	if err := w.run(w.server.Meter.Start(), &p.plan, who); err != nil {
		return err
	}

	var m protocol.Metadata
	switch {
	case p.Columns == nil:
	case w.header.Version >= protocol.V5 && !bytes.Equal(knownColumns, p.columnsID[:]):
		m.NewID = p.columnsID[:]
	default:
		m.Omit = w.params.SkipMetadata && w.conn.mayOmitColumns(p)
	}
	w.replyResult(&m)
	return nil
}

func (w *worker) batch(r *protocol.Reader, who *session) error {
	kind, entries := r.Batch()
	if err := w.readParams(r, who); err != nil {
		return err
	}
	w.startTrace("Execute batch of CQL3 queries", "")
	start := w.server.Meter.Start()
	plans, values := make([]*plan, len(entries)), make([][][]byte, len(entries))
	for i, entry := range entries {
		p, err := w.planEntry(entry, cmp.Or(w.params.Keyspace, who.keyspace))
		if err != nil {
			return err
		}
		plans[i], values[i] = p, entry.Values
	}
	w.conn.noteWriting(true)
	err := w.withFailures(func() error { return w.server.runBatch(syntax.BatchKind(kind), plans, values, &w.req, &w.res) }, plans...)
	if len(plans) > 0 {
		w.count(start, plans[0], err)
	}
	if err != nil {
		return err
	}
	w.replyResult(&protocol.Metadata{})
	return nil
}

func (w *worker) planEntry(entry protocol.BatchEntry, keyspace string) (*plan, error) {
	if entry.ID == nil {
		return w.plan(entry.Text, keyspace)
	}
	p, err := w.conn.findCurrent(entry.ID, false)
	if err != nil {
		return nil, err
	}
	return &p.plan, nil
}

// readParams reads the options that end a message, and fills in w.req.
func (w *worker) readParams(r *protocol.Reader, who *session) error {
	p, req := &w.params, &w.req
	if r.Params(p); r.Err() != nil {
		return r.Err()
	}
	req.Context, req.Role, req.Address = w.ctx, who.role, w.conn.local
	req.Memory = &w.memory
	req.PageSize, req.PagingState = p.PageSize, p.PagingState
	req.Consistency = coordinator.Consistency(p.Consistency)
	req.Serial = cmp.Or(coordinator.Consistency(p.Serial), coordinator.Serial)
	if !req.Consistency.Valid() || !req.Serial.Valid() {
		return cqlerr.Protocol("Unknown code %d for a consistency level", max(p.Consistency, p.Serial))
	}
	now := w.server.Env.Now()
	req.SetNow(now, p.Now)
	req.Timestamp = p.Timestamp
	if !p.HasTimestamp {
		req.Timestamp = w.server.Env.Timestamp(now)
	}
	return nil
}

func (w *worker) run(start measure.Start, p *plan, who *session) error {
	w.req.Values, w.req.MayPend = w.params.Values, w.mayPark()
	if len(w.params.Names) > 0 {
		var err error
		if w.req.Values, err = p.orderValues(w.params.Names, w.params.Values); err != nil {
			return err
		}
	}
	if p.Scans {
		w.endWithClient()
	}
	w.conn.noteWriting(len(p.Writes) > 0)
	err := w.withFailures(func() error { return w.server.run(p, &w.req, &w.res) }, p)
	if w.res.Waits() {
		w.parked = parked{plan: p, start: start} // counted once it has ended
		return nil
	}
	w.count(start, p, err)
	if err != nil {
		return err
	}
	if w.res.Keyspace != "" {
		w.conn.session.Store(&session{role: who.role, keyspace: w.res.Keyspace})
	}
	return nil
}

// replyResult encodes w.res, unless that must wait. If it has rows, m says how to describe them.
func (w *worker) replyResult(m *protocol.Metadata) {
	if w.res.Waits() {
		w.parked.metadata = *m
		return
	}
	w.begin(protocol.OpResult)
	res := &w.res
	switch {
	case res.Columns != nil:
		m.Columns, m.PagingState = res.Columns, res.PagingState
		w.reply = protocol.AppendMetadata(protocol.AppendInt(w.reply, protocol.ResultRows), w.header.Version, m)
		w.reply = protocol.AppendInt(w.reply, res.RowCount)
		w.appendRows()
	case res.Keyspace != "":
		w.reply = protocol.AppendString(protocol.AppendInt(w.reply, protocol.ResultKeyspace), res.Keyspace)
	case res.Change != nil:
		w.reply = appendSchemaChange(protocol.AppendInt(w.reply, protocol.ResultSchemaChange), res.Change)
	default:
		w.reply = protocol.AppendInt(w.reply, protocol.ResultVoid)
	}
}

// appendRows ends the reply with the result's rows. Long ones lend it their buffer, and are not held twice.
func (w *worker) appendRows() {
	if len(w.res.Rows) <= flushSize {
		w.reply = append(w.reply, w.res.Rows...)
		return
	}
	w.reply = slices.Insert(w.res.Rows, 0, w.reply...)
	w.res.Rows = nil
}

func appendSchemaChange(dst []byte, change *statement.SchemaChange) []byte {
	dst = protocol.AppendString(dst, string(change.Kind))
	dst = protocol.AppendString(dst, string(change.Target))
	dst = protocol.AppendString(dst, change.Keyspace)
	if change.Target == statement.TargetKeyspace {
		return dst
	}
	return protocol.AppendString(dst, change.Name)
}
