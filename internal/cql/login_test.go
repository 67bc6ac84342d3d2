package cql_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

var withLogins = anillotest.Configure(func(c *anillo.Config) { c.Auth, c.SuperuserPassword = true, "sesame" })

func TestLogin(t *testing.T) {
	t.Parallel()
	node := newNode(t, withLogins)
	if _, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{}); !errors.Is(err, client.ErrLoginNeeded) {
		t.Errorf("without a password: %v", err)
	}
	for _, user := range []string{"admin", "cassandra"} {
		_, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{User: user, Password: "cassandra"})
		wantError(t, err, cqlerr.CodeBadCredentials, "Provided username "+user+" and/or password are incorrect")
	}

	w := connect(t, node)
	w.send(startupFrame())
	w.expect(protocol.OpAuthenticate)
	for _, op := range []protocol.Opcode{protocol.OpQuery, protocol.OpPrepare, protocol.OpExecute, protocol.OpBatch, protocol.OpRegister, protocol.OpStartup} {
		w.send(frame(1, op, nil))
		w.expectError(cqlerr.CodeProtocol, "expecting AUTH_RESPONSE")
	}
	w.send(frame(1, protocol.OpAuthResponse, protocol.AppendBytes(nil, []byte("\x00\x00"))))
	w.expectError(cqlerr.CodeBadCredentials, "incorrect")
	w.send(frame(1, protocol.OpAuthResponse, make([]byte, 1<<20)))
	w.expectError(cqlerr.CodeProtocol, "before the handshake ends")
	w.send(frame(1, protocol.OpAuthResponse, protocol.AppendBytes(nil, []byte("\x00admin\x00sesame"))))
	w.expect(protocol.OpAuthSuccess)
}

func TestPermissionsAreCheckedOnEveryExecution(t *testing.T) {
	t.Parallel()
	node := newNode(t, withLogins)
	root := dial(t, node, client.Options{User: "admin", Password: "sesame"})
	query(t, root, "CREATE ROLE app WITH PASSWORD = 'app' AND LOGIN = true")
	app := dial(t, node, client.Options{User: "app", Password: "app"})
	refused := func(text, words string) {
		t.Helper()
		_, err := app.Query(t.Context(), text, params())
		wantError(t, err, cqlerr.CodeUnauthorized, words)
	}
	query(t, app, "SELECT * FROM system.local")
	refused("SELECT * FROM ks.t", "User app has no SELECT permission on <table ks.t>")
	refused("BEGIN BATCH INSERT INTO ks.t (k, c) VALUES (1, 1) APPLY BATCH", "no MODIFY permission")
	refused("DROP TABLE ks.t", "no DROP permission")

	insert := prepare(t, root, "INSERT INTO ks.t (k, c) VALUES (?, 1)")
	query(t, root, "GRANT MODIFY ON KEYSPACE ks TO app")
	if _, err := app.Execute(t.Context(), insert, params(value.Int(1))); err != nil {
		t.Error(err)
	}
	refused("INSERT INTO ks.t (k, c) VALUES (1, 1) IF NOT EXISTS", "no SELECT permission")
	query(t, root, "REVOKE MODIFY ON KEYSPACE ks FROM app")
	_, err := app.Execute(t.Context(), insert, params(value.Int(1)))
	wantError(t, err, cqlerr.CodeUnauthorized, "no MODIFY permission")
}

func TestThrottledLoginIsAnErrorThatDriversRetry(t *testing.T) {
	t.Parallel()
	node := newNode(t, withLogins)
	logIn := func(driver, password string) error {
		conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{
			User: "admin", Password: password, Startup: map[string]string{"DRIVER_NAME": driver},
		})
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
	for driver, want := range map[string]cqlerr.Code{"Java": cqlerr.CodeOverloaded, "Apache Cassandra Python Driver": cqlerr.CodeProtocol} {
		// A guess is allowed again every few seconds, which may fall between the two logins.
		var err error
		for range 20 {
			var guesses sync.WaitGroup
			for range 10 {
				guesses.Go(func() { _ = logIn(driver, "wrong") })
			}
			guesses.Wait()
			if err = logIn(driver, "sesame"); err != nil {
				break
			}
		}
		wantError(t, err, want, "too many failed logins")
	}
}
