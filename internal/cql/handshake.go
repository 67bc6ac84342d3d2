package cql

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/system"
)

// authenticator is the class that drivers expect of a server that takes a name
// and a password.
const authenticator = "org.apache.cassandra.auth.PasswordAuthenticator"

// handshake answers the messages that a client may send before it has a session.
func (w *worker) handshake(r *protocol.Reader) error {
	op, started := w.header.Op, w.conn.version != 0
	switch {
	case op == protocol.OpOptions:
		w.supported()
		return nil
	case op == protocol.OpStartup && !started:
		return w.startup(r)
	case op == protocol.OpAuthResponse && started:
		return w.logIn(r)
	case started:
		return cqlerr.Protocol("Unexpected message %s, expecting AUTH_RESPONSE", op)
	default:
		return cqlerr.Protocol("Unexpected message %s, expecting STARTUP or OPTIONS", op)
	}
}

func (w *worker) supported() {
	algorithms := []string{string(protocol.Snappy), string(protocol.LZ4)}
	if w.header.Version >= protocol.V5 {
		algorithms = algorithms[1:]
	}
	w.begin(protocol.OpSupported)
	w.reply = protocol.AppendStringMultimap(w.reply, map[string][]string{
		"CQL_VERSION":       {system.CQLVersion},
		"COMPRESSION":       algorithms,
		"PROTOCOL_VERSIONS": {"3/v3", "4/v4", "5/v5"},
	})
}

func (w *worker) startup(r *protocol.Reader) error {
	options := r.StringMap()
	if err := r.Err(); err != nil {
		return err
	}
	c, version := w.conn, w.header.Version
	compression := protocol.Compression(strings.ToLower(options["COMPRESSION"]))
	switch {
	case options["CQL_VERSION"] == "":
		return cqlerr.Protocol("Missing value CQL_VERSION in STARTUP message")
	case compression == protocol.Snappy && version >= protocol.V5:
		return cqlerr.Protocol("Snappy compression is not supported in protocol V5")
	case compression != protocol.Uncompressed && compression != protocol.LZ4 && compression != protocol.Snappy:
		return cqlerr.Protocol("Unknown compression algorithm: %s", compression)
	}

	c.version, c.driver = version, identifyDriver(options)
	c.throwOnOverload = options["THROW_ON_OVERLOAD"] == "1"
	greeting := &system.Client{Version: int(version), Options: options}
	if secured, ok := c.stream.(*tls.Conn); ok {
		greeting.TLS = new(secured.ConnectionState())
	}
	c.greeting.Store(greeting)
	if w.server.Env.Auth != nil {
		w.begin(protocol.OpAuthenticate)
		w.reply = protocol.AppendString(w.reply, authenticator)
	} else {
		w.begin(protocol.OpReady)
		c.session.Store(&session{})
	}
	// This reply is the last that is neither compressed nor in a segment.
	w.send()
	if version < protocol.V5 {
		c.compression = compression
		return nil
	}
	c.out.useSegments(compression)
	c.segments = protocol.NewSegmentReader(c.in, compression)
	c.in = bufio.NewReader(c.segments)
	return nil
}

// logIn checks a SASL PLAIN token: an identity to act as, which Cassandra
// ignores too, a name and a password, with a zero byte between each.
func (w *worker) logIn(r *protocol.Reader) error {
	fields := bytes.Split(r.Bytes(), []byte{0})
	if err := r.Err(); err != nil {
		return err
	}
	if len(fields) != 3 {
		return cqlerr.New(cqlerr.CodeBadCredentials, "Credential format error: expected a name and a password")
	}
	role := string(fields[1])
	// The slow hash keeps the read loop: a connection gets one guess at a time.
	err := w.server.Env.Auth.Login(w.server.ctx, role, string(fields[2]), w.conn.remote.Addr())
	switch {
	case errors.Is(err, auth.ErrBadCredentials):
		w.server.Logger.Warn("CQL login refused", "client", w.conn.remote)
		return cqlerr.New(cqlerr.CodeBadCredentials, "Provided username %.300s and/or password are incorrect", role)
	case err != nil && w.conn.driver == pythonDriver:
		// It takes any other error here for a wrong password, and never connects to this node again.
		return cqlerr.Protocol("%v", err)
	case err != nil:
		return cqlerr.New(cqlerr.CodeOverloaded, "%v", err)
	}
	w.conn.session.Store(&session{role: role})
	w.begin(protocol.OpAuthSuccess)
	w.reply = protocol.AppendBytes(w.reply, nil)
	return nil
}
