package modify

import (
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/capacity"
	"github.com/anillodb/anillo/internal/schema"
)

// currentWithin is how far a row's time may be from the clock, for it to be news rather than history.
const currentWithin = 10 * time.Second

// watch tells the node's tracker of the update just built, which began with part p.
func (x *execution) watch(p *part, bytes int, traits insight.Traits) {
	weight := x.env.Tracker.Sample()
	if weight == 0 {
		return
	}
	traits |= p.Traits
	if x.isCurrent(p) {
		traits |= insight.Current
	}
	if x.wroteNull {
		traits |= insight.Null
	}
	if p.ttl > 0 {
		traits |= insight.Expiring
	}
	x.env.Tracker.Count(insight.Request{
		Table: p.table.ID, Key: p.key.Raw(), Write: true, Bytes: bytes, Units: capacity.WriteUnits(float64(bytes)),
		Level: x.req.Consistency, Traits: traits,
	}, weight)
}

// GuardTraits returns the traits of a conditional request of so many statements.
func GuardTraits(t *schema.Table, statements int) insight.Traits {
	if statements > 1 || len(t.Static) > 0 {
		return insight.GuardsPartition
	}
	return 0
}

func isMoment(c *schema.Column) bool {
	return c.Type.Kind == schema.KindTimestamp || c.Type.Kind == schema.KindTimeUUID
}

// isCurrent reports whether the part's first row is clustered by a time that is about now.
func (x *execution) isCurrent(p *part) bool {
	i := slices.IndexFunc(p.table.Clustering, isMoment)
	if i < 0 || len(p.rows) == 0 {
		return false
	}
	x.watched.values, x.watched.buf = p.table.ClusteringValues(x.watched.values[:0], x.watched.buf[:0], p.rows[0].Clustering, nil)
	if len(x.watched.values) <= i || len(x.watched.values[i]) == 0 {
		return false
	}
	at := time.UnixMilli(function.ToMillis(p.table.Clustering[i].Type, x.watched.values[i]))
	return x.env.Now().Sub(at).Abs() < currentWithin
}
