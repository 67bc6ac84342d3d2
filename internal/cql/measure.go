package cql

import (
	"errors"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/schema"
)

// access returns what p does to rows, and in which tables.
func (p *plan) access() (measure.Kind, []*schema.Table) {
	switch {
	case len(p.Writes) > 0:
		return measure.Write, p.Writes
	case len(p.Reads) > 0:
		return measure.Read, p.Reads
	}
	return measure.Other, nil
}

// count measures a request. Of a batch, p is the first statement.
func (w *worker) count(start measure.Start, p *plan, err error) {
	if w.parked.plan != nil {
		start = w.parked.start // of its first attempt
	}
	if errors.Is(err, budget.ErrShort) {
		w.parked = parked{plan: p, start: start}
		return
	}
	kind, _ := p.access()
	if elapsed, slow := w.server.Meter.Finish(start, kind, err); slow {
		w.server.Logger.Info("slow query", "api", "cql", "duration", elapsed, "statement", tracedText(p.text), "keyspace", p.keyspace,
			"consistency", w.req.Consistency.String(), "rows", w.res.RowCount, "client", w.conn.remote, "role", w.req.Role, "error", err)
	}
}

// countRefusal measures a request that has waited for memory in vain.
func (w *worker) countRefusal(err error) {
	if w.parked.plan != nil {
		w.count(w.parked.start, w.parked.plan, err)
	}
}
