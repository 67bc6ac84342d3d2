package main

import (
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

const (
	maxTargetBytes = 2048
	maxHeaderKept  = 512
	maxLinks       = 100
	maxClicks      = 500
	minKeyLength   = 16
)

//go:embed web
var web embed.FS

type server struct {
	backend *backend
	store   *store
	clicks  *recorder
}

func (s *server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		http.ServeFileFS(w, r, web, "web/index.html")
	})
	mux.Handle("GET /web/", http.FileServerFS(web))
	mux.HandleFunc("GET /health", s.health)
	mux.HandleFunc("POST /api/links", owned(s.shorten))
	mux.HandleFunc("GET /api/links", owned(s.list))
	mux.HandleFunc("GET /api/links/{code}", owned(s.stats))
	mux.HandleFunc("GET /{code}", s.redirect)
	return mux
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}

func refuse(w http.ResponseWriter, status int, why string) {
	reply(w, status, map[string]string{"error": why})
}

// answer replies with the result of asking the database.
func answer(w http.ResponseWriter, status int, body any, err error) {
	switch {
	case errors.Is(err, gocql.ErrNotFound):
		refuse(w, http.StatusNotFound, "no such link")
	case err != nil:
		slog.Error("a query failed", "error", err)
		refuse(w, http.StatusServiceUnavailable, "the database did not answer; try again")
	default:
		reply(w, status, body)
	}
}

// owned names the caller by a hash of a key that the caller made up, so there are no accounts to keep.
func owned(handle func(w http.ResponseWriter, r *http.Request, owner string)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		key, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if !ok || len(key) < minKeyLength {
			refuse(w, http.StatusUnauthorized, fmt.Sprintf("send Authorization: Bearer KEY, with a secret key of your own of %d characters or more", minKeyLength))
			return
		}
		handle(w, r, fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
	}
}

func (s *server) shorten(w http.ResponseWriter, r *http.Request, owner string) {
	var in struct{ Target string }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 8*maxTargetBytes)).Decode(&in); err != nil {
		refuse(w, http.StatusBadRequest, `send {"target": URL}: `+err.Error())
		return
	}
	target, err := url.Parse(strings.TrimSpace(in.Target))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || len(in.Target) > maxTargetBytes {
		refuse(w, http.StatusBadRequest, fmt.Sprintf("the target must be an http or https URL of at most %d bytes", maxTargetBytes))
		return
	}
	l, err := s.store.shorten(r.Context(), owner, target.String())
	answer(w, http.StatusCreated, l, err)
}

func (s *server) list(w http.ResponseWriter, r *http.Request, owner string) {
	links, err := s.store.linksOf(r.Context(), owner, maxLinks)
	answer(w, http.StatusOK, links, err)
}

func (s *server) find(r *http.Request) (link, error) {
	code := strings.ToUpper(r.PathValue("code"))
	if len(code) != codeLength {
		return link{}, gocql.ErrNotFound
	}
	return s.store.find(r.Context(), code)
}

type stats struct {
	link
	Total  int64   `json:"total"`
	Clicks []click `json:"clicks"`
}

func (s *server) stats(w http.ResponseWriter, r *http.Request, owner string) {
	l, err := s.find(r)
	if err == nil && l.owner != owner {
		err = gocql.ErrNotFound
	}
	out := stats{link: l}
	if err == nil {
		out.Total, err = s.store.total(r.Context(), l.Code)
	}
	if err == nil {
		out.Clicks, err = s.store.latestClicks(r.Context(), l.Code, out.Total, maxClicks)
	}
	answer(w, http.StatusOK, out, err)
}

func (s *server) redirect(w http.ResponseWriter, r *http.Request) {
	l, err := s.find(r)
	if err != nil {
		answer(w, 0, nil, err)
		return
	}
	kept := func(header string) string { return strings.ToValidUTF8(header[:min(len(header), maxHeaderKept)], "") }
	s.clicks.add(click{code: l.Code, At: time.Now(), Referrer: kept(r.Referer()), UserAgent: kept(r.UserAgent())})
	http.Redirect(w, r, l.Target, http.StatusFound) // a permanent one would be cached, and not counted
}

func (s *server) health(w http.ResponseWriter, r *http.Request) {
	status, word := http.StatusOK, "ok"
	if _, err := s.store.total(r.Context(), "health"); err != nil {
		slog.Error("the health check failed", "error", err)
		status, word = http.StatusServiceUnavailable, "unavailable"
	}
	reply(w, status, map[string]string{"status": word, "backend": s.backend.name, "keyspace": s.backend.keyspace, "version": version})
}
