package modify

import (
	"encoding/binary"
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

func mayBeMoment(c *schema.Column) bool {
	return c.Type.Kind == schema.KindTimestamp || c.Type.Kind == schema.KindTimeUUID || c.Type.Kind == schema.KindBigint
}

// isCurrent reports whether the part's first row is clustered by a time that is about now.
func (x *execution) isCurrent(p *part) bool {
	if len(p.rows) == 0 || !slices.ContainsFunc(p.table.Clustering, mayBeMoment) {
		return false
	}
	x.watched.values, x.watched.buf = p.table.ClusteringValues(x.watched.values[:0], x.watched.buf[:0], p.rows[0].Clustering, nil)
	now := x.env.Now()
	for i, v := range x.watched.values {
		if c := p.table.Clustering[i]; mayBeMoment(c) && len(v) > 0 && isAbout(now, c.Type, v) {
			return true
		}
	}
	return false
}

// isAbout reports whether a value is near a time. A bigint may count from 1970 in any usual unit.
func isAbout(now time.Time, typ *schema.Type, v []byte) bool {
	near := func(at time.Time) bool { return now.Sub(at).Abs() < currentWithin }
	if typ.Kind != schema.KindBigint {
		return near(time.UnixMilli(function.ToMillis(typ, v)))
	}
	n := int64(binary.BigEndian.Uint64(v))
	return near(time.Unix(n, 0)) || near(time.UnixMilli(n)) || near(time.UnixMicro(n)) || near(time.Unix(0, n))
}
