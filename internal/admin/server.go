// Package admin serves a node's HTTP port: health, metrics, the web console, and
// the JSON API behind the console and the command line.
//
// Every route but /health passes the guard, which refuses requests that a web
// page on another site could make a browser send and, on a node with logins,
// demands a role's password.
package admin

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/panics"
)

// maxRequestBytes bounds the JSON body of a request.
const maxRequestBytes = 1 << 20

// Config is what a server needs from the start.
type Config struct {
	// Hosts are the names, besides localhost and IP addresses, by which clients
	// may address this node.
	Hosts []string
	// ClientCertificates demands a verified certificate on every route but
	// /health. The listener asks for one and verifies it, but does not insist.
	ClientCertificates bool
	Logger             *slog.Logger
}

// Server is the admin port's handler. It answers /health while the node is still
// replaying its log, and the API once it has been given the node's Parts.
type Server struct {
	Config
	Parts
	api   atomic.Pointer[http.ServeMux]
	ready atomic.Bool
}

// NewServer returns a server that reports the node as not ready.
func NewServer(config Config) *Server { return &Server{Config: config} }

// Attach opens the API. Call it once.
func (s *Server) Attach(parts Parts) {
	s.Parts = parts
	s.api.Store(s.routes())
}

// SetReady sets what /health says.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == "/health" {
		s.health(w)
		return
	}
	if err := s.checkOrigin(r); err != nil {
		s.fail(w, r, err)
	} else if api := s.api.Load(); api == nil {
		s.fail(w, r, refuse(http.StatusServiceUnavailable, "the node is starting; try again when /health answers 200"))
	} else {
		s.serveAPI(api, w, r)
	}
}

func (s *Server) serveAPI(api http.Handler, w http.ResponseWriter, r *http.Request) {
	err := panics.Run(func() error {
		api.ServeHTTP(w, r)
		return nil
	})
	if err != nil {
		s.fail(w, r, err)
	}
}

// health needs no login, so it says only what kind of thing is wrong.
func (s *Server) health(w http.ResponseWriter) {
	switch {
	case !s.ready.Load():
		writeJSON(w, http.StatusServiceUnavailable, map[string]string{"status": "not ready"})
	case s.api.Load() != nil && s.Cluster.Health() != nil:
		writeJSON(w, http.StatusServiceUnavailable, map[string]string{
			"status": "unhealthy", "error": "the node's disk, data or clock is at fault: `anillo status` and its log say how",
		})
	default:
		writeJSON(w, http.StatusOK, map[string]string{"status": "ready"})
	}
}

// Error is a request's failure, as the API reports it.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// refuse returns an error with an HTTP status. Any other error is a 500.
func refuse(status int, format string, args ...any) error {
	return &Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		panics.Log(s.Logger, err)
		s.Logger.Error("an admin request failed", "path", r.URL.Path, "error", err)
		e = &Error{Status: http.StatusInternalServerError, Message: err.Error()}
	}
	if e.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Basic realm="anillo", charset="UTF-8"`)
	}
	writeJSON(w, e.Status, e)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client has gone.
}

// answer turns a function into a handler that replies with its result as JSON.
func (s *Server) answer(f func(r *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		result, err := f(r)
		if err != nil {
			s.fail(w, r, err)
			return
		}
		writeJSON(w, http.StatusOK, result)
	}
}

// decode reads a request's JSON body, if it has one, into a T.
func decode[T any](r *http.Request) (T, error) {
	var body T
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil && !errors.Is(err, io.EOF) {
		return body, refuse(http.StatusBadRequest, "bad request body: %v", err)
	}
	return body, nil
}
