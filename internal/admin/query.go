package admin

import (
	"cmp"
	"context"
	"net/http"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/tracing"
)

// MaxQueryRows is how many rows the query page shows.
const MaxQueryRows = 200

// Query is what the console's query page asks.
type Query struct {
	Language string `json:"language"`
	Text     string `json:"text"`
	// Consistency is a CQL level, QUORUM by default. For PartiQL, any but ONE asks for a consistent read.
	Consistency string `json:"consistency"`
	Trace       bool   `json:"trace"`
}

// QueryResult is a statement's answer. Error is its failure, whose path is still of interest.
type QueryResult struct {
	// CQL gives Columns and Rows, in which nil is null. PartiQL gives Items, in DynamoDB's JSON.
	Columns []string        `json:"columns,omitzero"`
	Rows    [][]*string     `json:"rows,omitzero"`
	Items   json.RawMessage `json:"items,omitzero"`
	// More says that the result goes on past MaxQueryRows.
	More     bool           `json:"more"`
	Warnings []string       `json:"warnings,omitzero"`
	Error    string         `json:"error,omitzero"`
	Elapsed  time.Duration  `json:"nanoseconds"`
	Path     []tracing.Step `json:"path,omitzero"`
}

// A Runner runs text in one language, with a role's permissions.
type Runner func(ctx context.Context, role, text string, level coordinator.Consistency) (QueryResult, error)

func (s *Server) query(r *http.Request) (any, error) {
	q, err := decode[Query](r)
	if err != nil {
		return nil, err
	}
	run := s.Languages[q.Language]
	if run == nil {
		return nil, refuse(http.StatusBadRequest, `language is "cql" or "partiql", not %q`, q.Language)
	}
	level, err := coordinator.ParseConsistency(cmp.Or(q.Consistency, "QUORUM"))
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	ctx, trace := tracing.Start(r.Context())
	result, err := run(ctx, roleOf(r), q.Text, level)
	if path := trace.Stop(); q.Trace {
		result.Path = path
	}
	if result.Elapsed = time.Since(trace.Started); err != nil {
		result.Error = err.Error()
	}
	return result, nil
}
