package cql

import (
	"slices"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
)

// Whether a consistency level suits a statement is settled before it runs, so that it does not
// depend on the data: the coordinator never sees a statement that turns out to touch no row.

func (p *plan) conditional() bool { return len(p.Reads) > 0 && len(p.Writes) > 0 }

func (p *plan) writesCounters() bool { return len(p.Writes) > 0 && p.Writes[0].IsCounter() }

// settleLevel refuses a level that p cannot be run at.
func settleLevel(req *statement.Request, p *plan) error {
	if p.isBatch {
		settleBatchLevel(req, p)
		return nil
	}
	level, writes := req.Consistency, len(p.Writes) > 0
	switch {
	case level == coordinator.Any && !writes && len(p.Reads) > 0:
		return cqlerr.Invalid("ANY ConsistencyLevel is only supported for writes")
	case level == coordinator.Any && p.writesCounters():
		return cqlerr.Invalid("Consistency level ANY is not yet supported for counter table %s", p.Writes[0].Name)
	case level.IsSerial() && p.writesCounters():
		return cqlerr.Invalid("Counter operations are inherently non-serializable")
	case level.IsSerial() && writes && !p.conditional():
		return cqlerr.Invalid("You must use conditional updates for serializable writes")
	}
	return nil
}

// settleBatchLevel serves applications that rely on Cassandra's not checking a batch's level. It
// takes each to mean a number of replicas.
func settleBatchLevel(req *statement.Request, plans ...*plan) {
	level := req.Consistency
	switch {
	case level == coordinator.Any && slices.ContainsFunc(plans, (*plan).writesCounters):
		req.Consistency = coordinator.One
	case level.IsSerial() && !slices.ContainsFunc(plans, (*plan).conditional):
		req.Consistency = coordinator.Quorum
		if level == coordinator.LocalSerial {
			req.Consistency = coordinator.LocalQuorum
		}
		req.Warn("A batch without conditions is not serializable: it was written at %s instead of %s", req.Consistency, level)
	}
}
