package coordinator

import "sync/atomic"

// healers holds what copies data between replicas.
type healers struct {
	repairs repairs
	// gaining is the phase of a move in which this node last began to copy counters.
	gaining       atomic.Uint64
	mendTrouble   atomic.Pointer[error]
	streamedBytes atomic.Uint64
}

func (c *Coordinator) startHealers() {
	c.background(c.repairOnSchedule)
	c.background(c.mendForever)
}

func (c *Coordinator) addHealerStats(s *Stats) { s.StreamedBytes = c.streamedBytes.Load() }
