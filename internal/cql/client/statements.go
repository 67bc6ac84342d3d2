package client

import (
	"context"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

// Result is one page of a statement's answer.
type Result struct {
	Columns     []protocol.Column // nil unless the statement returns rows
	Rows        [][][]byte
	PagingState []byte // nil on the last page
	Keyspace    string // after USE
	// SchemaChanged is set by DDL that had an effect.
	SchemaChanged bool
	Warnings      []string
	TraceID       []byte
}

// Query runs a statement.
func (c *Conn) Query(ctx context.Context, text string, params *protocol.Params) (*Result, error) {
	return c.run(ctx, protocol.OpQuery, protocol.AppendLongString(nil, text), params)
}

// Statement is a prepared statement.
type Statement struct {
	ID           []byte
	Variables    []protocol.Column
	PartitionKey []int
	Columns      []protocol.Column

	columnsID []byte
}

// Prepare has the server plan a statement.
func (c *Conn) Prepare(ctx context.Context, text string) (*Statement, error) {
	body := protocol.AppendLongString(nil, text)
	if c.version >= protocol.V5 {
		body = protocol.AppendInt(body, 0)
	}
	r, err := c.call(ctx, protocol.OpPrepare, body)
	if err != nil {
		return nil, err
	}
	r.Int()
	s := &Statement{ID: r.ShortBytes()}
	if c.version >= protocol.V5 {
		s.columnsID = r.ShortBytes()
	}
	s.Variables, s.PartitionKey = r.Variables()
	s.Columns = r.Metadata().Columns
	return s, r.Err()
}

// Execute runs a prepared statement. Columns that the server leaves out at the
// request of params have neither name nor type.
func (c *Conn) Execute(ctx context.Context, s *Statement, params *protocol.Params) (*Result, error) {
	return c.run(ctx, protocol.OpExecute, c.appendID(nil, s), params)
}

func (c *Conn) appendID(dst []byte, s *Statement) []byte {
	if dst = protocol.AppendShortBytes(dst, s.ID); c.version >= protocol.V5 {
		return protocol.AppendShortBytes(dst, s.columnsID)
	}
	return dst
}

// ExecuteAll runs a statement that returns no rows once for each of params, all
// in flight together, and returns what the server refused each with, or nil. They
// must be few enough, some hundreds, for their replies to wait in the socket.
func (c *Conn) ExecuteAll(ctx context.Context, s *Statement, params []protocol.Params) ([]error, error) {
	var messages, body []byte
	for i := range params {
		body = protocol.AppendParams(c.appendID(body[:0], s), c.version, &params[i])
		messages = c.appendMessage(messages, protocol.OpExecute, i, body)
	}
	replies, err := c.exchange(ctx, messages, len(params))
	refusals := make([]error, len(replies))
	for i, r := range replies {
		if r.op == protocol.OpError {
			refusals[i] = r.ErrorMessage()
		}
	}
	return refusals, err
}

func (c *Conn) run(ctx context.Context, op protocol.Opcode, body []byte, params *protocol.Params) (*Result, error) {
	r, err := c.call(ctx, op, protocol.AppendParams(body, c.version, params))
	if err != nil {
		return nil, err
	}
	res := &Result{Warnings: r.warnings, TraceID: r.traceID}
	switch r.Int() {
	case protocol.ResultRows:
		m := r.Metadata()
		res.Columns, res.PagingState, res.Rows = m.Columns, m.PagingState, r.Rows(len(m.Columns))
	case protocol.ResultKeyspace:
		res.Keyspace = r.Text()
	case protocol.ResultSchemaChange:
		res.SchemaChanged = true
	}
	return res, r.Err()
}
