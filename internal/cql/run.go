package cql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/modify"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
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
	if s.Controls != nil {
		if err := s.beginInTest(req, p); err != nil {
			return err
		}
		defer s.endInTest(p)
	}
	for replans := 0; ; replans++ {
		if err := s.admitRequest(p, req.Role, req.Values); err != nil {
			return err
		}
		if err := settleLevel(req, p); err != nil {
			return err
		}
		err := p.Execute(req, res)
		if err == nil || replans == maxReplans || !errors.Is(err, storage.ErrNoTable) {
			return err
		}
		plans, err := s.afterTruncate(req, err, p)
		if err != nil {
			return err
		}
		p, *res = plans[0], statement.Result{Rows: res.Rows[:0]}
	}
}

// runBatch is run for the protocol's BATCH message, whose statements have their own values.
func (s *Server) runBatch(kind syntax.BatchKind, plans []*plan, values [][][]byte, req *statement.Request, res *statement.Result) error {
	settleBatchLevel(req, plans...)
	if s.Controls != nil && len(plans) > 0 {
		if err := s.beginInTest(req, plans[0]); err != nil {
			return err
		}
		defer s.endInTest(plans[0])
	}
	statements := make([]statement.Prepared, len(plans))
	for replans := 0; ; replans++ {
		for i, p := range plans {
			if err := s.admitRequest(p, req.Role, values[i]); err != nil {
				return err
			}
			statements[i] = p.Prepared
		}
		err := modify.RunBatch(req, res, kind, statements, values)
		if err == nil || replans == maxReplans || !errors.Is(err, storage.ErrNoTable) {
			return err
		}
		if plans, err = s.afterTruncate(req, err, plans...); err != nil {
			return err
		}
		*res = statement.Result{Rows: res.Rows[:0]}
	}
}

// beginInTest gives a request the time of its first table's keyspace. A write waits
// while a test saves that keyspace, and holds up the next save until endInTest.
func (s *Server) beginInTest(req *statement.Request, p *plan) error {
	var keyspace string
	if _, tables := p.access(); len(tables) > 0 {
		keyspace = tables[0].Keyspace
	}
	req.MoveClock(s.Controls.Ahead(keyspace))
	if len(p.Writes) == 0 {
		return nil
	}
	return s.Controls.BeginWrite(req.Context, keyspace)
}

func (s *Server) endInTest(p *plan) {
	if len(p.Writes) > 0 {
		s.Controls.EndWrite(p.Writes[0].Keyspace)
	}
}

// afterTruncate plans again the statements of a request whose table's storage
// vanished under it. Whatever it wrote went with that storage, so it may run again.
// It returns cause if a statement no longer means the same. A request that also
// wrote elsewhere may have been applied in part, which drivers know as a timeout.
func (s *Server) afterTruncate(req *statement.Request, cause error, old ...*plan) ([]*plan, error) {
	written := map[row.TableID]bool{}
	for _, p := range old {
		for _, t := range p.Writes {
			written[t.ID] = true
		}
	}
	if len(written) > 1 {
		return nil, &cqlerr.Error{
			Code: cqlerr.CodeWriteTimeout, Consistency: uint16(req.Consistency), Required: 1, WriteType: string(coordinator.WriteUnloggedBatch),
			Message: "A table was truncated or dropped while the batch ran; its writes to other tables may or may not have been applied",
		}
	}
	ctx, cancel := context.WithTimeout(req.Context, replanTimeout)
	defer cancel()
	_, err := s.Env.Cluster.Await(ctx, func(state *metadata.State) bool {
		return slices.ContainsFunc(old, func(p *plan) bool { return !p.holdsFor(state.Schema) })
	})
	if err != nil {
		return nil, cause
	}
	plans := make([]*plan, len(old))
	for i, was := range old {
		p, err := s.plan(was.text, was.keyspace)
		if err != nil || !sameColumns(p.variables, was.variables) || !sameColumns(p.Columns, was.Columns) {
			return nil, cause
		}
		plans[i] = p
	}
	return plans, nil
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
