package coordinator

import (
	"context"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/tracing"
)

func (c *Coordinator) traceRead(ctx context.Context, level Consistency, q *row.Query) {
	if q.Key != nil {
		c.traceRoute(ctx, "Read", level, q.Table, q.Key)
	} else if trace := tracing.From(ctx); trace != nil {
		trace.Add("Scan at %s of the token ranges from %d on, each on its own replicas", level, firstToken(q))
	}
}

// traceRoute tells a traced request where a partition lies.
func (c *Coordinator) traceRoute(ctx context.Context, what string, level Consistency, table row.TableID, key row.Key) {
	trace := tracing.From(ctx)
	if trace == nil {
		return
	}
	r, err := c.route(table, key.Token())
	if err != nil || r.placement == nil {
		return
	}
	var replicas []string
	for _, id := range r.Write {
		name := r.state.Node(id).Address
		switch {
		case !slices.Contains(r.Read, id):
			name += " (pending)"
		case id == c.self:
			name = strings.TrimSpace(name + " (this node)")
		case !c.alive(id):
			name += " (down)"
		}
		replicas = append(replicas, name)
	}
	trace.Add("%s of %s at %s: token %d, on replicas %s", what, r.table, level, key.Token(), strings.Join(replicas, ", "))
}

// traceAnswer tells a traced request when another node answered, or failed to.
func traceAnswer(trace *tracing.Trace, state *metadata.State, a *answer) {
	n := state.Node(a.from)
	switch {
	case n == nil:
	case a.err == nil:
		trace.AddAnswer(n.CQLAddress, "Replica %s answered", n.Address)
	default:
		trace.Add("The request to replica %s failed: %v", n.Address, a.err)
	}
}
