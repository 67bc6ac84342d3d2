package modify

import (
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/capacity"
)

// watch tells the node's tracker of the update just built, which began with part p.
func (x *execution) watch(p *part, bytes int) {
	weight := x.env.Tracker.Sample()
	if weight == 0 {
		return
	}
	traits := p.Traits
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
