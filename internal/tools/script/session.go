package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/tools/client"
)

// Output is where a session's results go.
type Output interface {
	// Writer takes what commands print, and the rows of COPY TO STDOUT.
	io.Writer
	// Rows returns the size of a statement's pages, and the function that takes each and says whether to fetch more.
	Rows(*Statement) (pageSize int, take func(*client.Result) (more bool, err error))
	// Trace takes the events of a traced request.
	Trace(events *client.Result) error
	// These take one line each, which may hold control characters. A report of COPY's
	// is a bad row or a warning, and says which.
	Note(s *Statement, line string)
	Warn(s *Statement, line string)
	Report(s *Statement, line string)
	// Password asks for that of a LOGIN that has none.
	Password() (string, error)
}

var errTimedOut = errors.New("OperationTimedOut: no reply came within the request timeout, and a write may still take effect")

// A Login is what LOGIN was given.
type Login struct{ User, Password string }

// CQL is a session on one connection, which it opens when it needs it, and again after losing it.
// What the server refuses is a *cqlerr.Error.
type CQL struct {
	// Dial connects. The login is nil until a script gives one.
	Dial func(context.Context, *Login) (*client.Conn, error)
	// Address is what SHOW HOST says.
	Address     string
	Output      Output
	Keyspace    string
	Consistency coordinator.Consistency
	Serial      coordinator.Consistency // zero for the server's default
	// ScopedSource brings back the keyspace and the levels after a SOURCE, as cqlsh does.
	ScopedSource bool
	// Timeout, if set, is how long each request but those of COPY may take.
	Timeout time.Duration

	tracing bool
	login   *Login

	conn *client.Conn
	used string // the keyspace of conn
}

// Connect makes sure that there is a connection, in the session's keyspace.
func (c *CQL) Connect(ctx context.Context) (err error) {
	if c.conn == nil {
		if c.conn, err = c.Dial(ctx, c.login); err != nil {
			return err
		}
	}
	if c.Keyspace == "" || c.Keyspace == c.used {
		return nil
	}
	c.conn.Tracing = false
	_, err = c.send(ctx, "USE "+syntax.Quote(c.Keyspace), &protocol.Params{Consistency: uint16(coordinator.One)})
	if cqlerr.Is(err, cqlerr.CodeInvalid) {
		// It does not exist. Statements must not run in the connection's last keyspace instead.
		c.Keyspace = ""
		c.Close()
	}
	return err
}

// LoggedIn reports whether a LOGIN is in force.
func (c *CQL) LoggedIn() bool { return c.login != nil }

// Close ends the connection.
func (c *CQL) Close() {
	if c.conn != nil {
		_ = c.conn.Close() // Nothing is left to send.
	}
	c.conn, c.used = nil, ""
}

// Query runs a statement of the caller's own, at ONE and untraced, and prints nothing.
func (c *CQL) Query(ctx context.Context, text string, values ...[]byte) (*client.Result, error) {
	return c.query(ctx, text, &protocol.Params{Consistency: uint16(coordinator.One), Values: values}, false)
}

func (c *CQL) query(ctx context.Context, text string, params *protocol.Params, traced bool) (*client.Result, error) {
	if err := c.Connect(ctx); err != nil {
		return nil, err
	}
	c.conn.Tracing = traced
	return c.send(ctx, text, params)
}

func (c *CQL) send(ctx context.Context, text string, params *protocol.Params) (*client.Result, error) {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, errTimedOut)
		defer cancel()
	}
	res, err := c.conn.Query(ctx, text, params)
	if _, refused := errors.AsType[*cqlerr.Error](err); err != nil && !refused {
		c.Close()
		if errors.Is(context.Cause(ctx), errTimedOut) {
			err = errTimedOut
		}
	}
	if err == nil && res.Keyspace != "" {
		c.Keyspace, c.used = res.Keyspace, res.Keyspace
	}
	return res, err
}

// Enter implements [Session]. A login ends with the file. In cqlsh so do a keyspace and a level, which
// here stay unless ScopedSource is set: the shell's own scripts rely on that.
func (c *CQL) Enter(source *Statement) (leave func()) {
	before := *c
	return func() {
		if c.login != before.login {
			c.login = before.login
			c.Close()
		}
		if c.ScopedSource {
			c.Keyspace = cmp.Or(before.Keyspace, c.Keyspace)
			c.Consistency = before.Consistency
			c.Serial = before.Serial
		}
		if before.Keyspace != "" && c.Keyspace != before.Keyspace {
			c.Output.Warn(source, fmt.Sprintf("the keyspace is now %s, from %s; cqlsh would go back to %s", c.Keyspace, source.Argument(), before.Keyspace))
		}
		if before.Consistency != coordinator.One && c.Consistency != before.Consistency {
			c.Output.Warn(source, fmt.Sprintf("the consistency is now %v, from %s; cqlsh would go back to %v", c.Consistency, source.Argument(), before.Consistency))
		}
	}
}

// runStatement sends a statement to the server, and hands on its pages.
func (c *CQL) runStatement(ctx context.Context, s *Statement) error {
	pageSize, take := c.Output.Rows(s)
	params := protocol.Params{Consistency: uint16(c.Consistency), Serial: uint16(c.Serial), PageSize: pageSize}
	if s.IsDescribe() {
		params.Consistency = uint16(coordinator.LocalOne) // as cqlsh does, since not every level can read
	}
	for {
		res, err := c.query(ctx, s.Text, &params, c.tracing)
		if err != nil {
			return err
		}
		for _, warning := range res.Warnings {
			c.Output.Warn(s, warning)
		}
		more := false
		if res.Columns != nil {
			more, err = take(res)
		}
		if err == nil && res.TraceID != nil {
			err = c.showTrace(ctx, res.TraceID)
		}
		if err != nil || !more || res.PagingState == nil {
			return err
		}
		params.PagingState = res.PagingState
	}
}
