package cql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// How often a request follows its table through TRUNCATE, and how long it waits
// each time for this node to learn the new schema.
const (
	maxReplans    = 16
	replanTimeout = 2 * time.Second
)

// run checks a request and executes it.
func (s *Server) run(p *plan, req *statement.Request, res *statement.Result) error {
	for replans := 0; ; replans++ {
		if err := s.admitRequest(p, req.Role, req.Values); err != nil {
			return err
		}
		err := p.Execute(req, res)
		if err == nil || replans == maxReplans || !errors.Is(err, storage.ErrNoTable) {
			return err
		}
		if p = s.afterTruncate(req.Context, p); p == nil {
			return err
		}
		*res = statement.Result{Rows: res.Rows[:0]}
	}
}

// afterTruncate plans again a statement whose table's storage vanished under it.
// Whatever it wrote went with that storage, so it may run again. The result is
// nil if it also wrote elsewhere, or no longer means the same.
func (s *Server) afterTruncate(ctx context.Context, old *plan) *plan {
	if slices.ContainsFunc(old.Writes, func(t *schema.Table) bool { return t != old.Writes[0] }) {
		return nil
	}
	inline.Leave(ctx)
	ctx, cancel := context.WithTimeout(ctx, replanTimeout)
	defer cancel()
	if _, err := s.Env.Cluster.Await(ctx, func(s *metadata.State) bool { return s.Schema.Version != old.schemaVersion }); err != nil {
		return nil
	}
	p, err := s.plan(old.text, old.keyspace)
	if err != nil || !sameTypes(p.variables, old.variables) || !sameTypes(p.Columns, old.Columns) {
		return nil
	}
	return p
}

// admitRequest checks that role may run p, and that values suit its variables.
func (s *Server) admitRequest(p *plan, role string, values [][]byte) error {
	if role != "" {
		if err := cmp.Or(s.authorize(role, auth.Modify, p.Writes), s.authorize(role, auth.Select, p.Reads)); err != nil {
			return err
		}
	}
	if len(values) != len(p.variables) {
		return cqlerr.Invalid("Invalid amount of bind variables: there were %d markers(?) in CQL but %d bound variables", len(p.variables), len(values))
	}
	for i, v := range values {
		if v == nil || value.IsUnset(v) {
			continue
		}
		if err := value.Validate(p.variables[i].Type, v); err != nil {
			return cqlerr.Invalid("Invalid value for %s: %v", p.variables[i].Name, err)
		}
	}
	return nil
}

func (s *Server) authorize(role string, permission auth.Permission, tables []*schema.Table) error {
	for _, t := range tables {
		if err := s.Env.Auth.Check(role, permission, auth.Table(t.Keyspace, t.Name)); err != nil {
			return err
		}
	}
	return nil
}
