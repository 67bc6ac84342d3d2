// Command shortener is a URL shortener with click analytics. It talks to its
// database through gocql alone, and embeds Anillo unless it is given another.
package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// version is set when the image is built, so that a deployment can be told from the last.
var version = "dev"

// drainTimeout bounds how long a stop waits for clicks that are not yet written.
const drainTimeout = 5 * time.Second

func main() {
	if err := run(); err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b, err := connect(ctx, os.Getenv)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	s := &server{backend: b, store: newStore(b.Session)}
	s.clicks = startRecorder(s.store.record)
	defer s.clicks.stop(drainTimeout)

	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(os.Getenv("LISTEN"), "127.0.0.1"), cmp.Or(os.Getenv("PORT"), "8080")))
	if err != nil {
		return err
	}
	web := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	slog.Info("serving", "url", "http://"+listener.Addr().String(), "backend", b.name, "keyspace", b.keyspace)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, web.Shutdown(context.Background()))
}
