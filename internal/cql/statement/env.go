package statement

import (
	"sync/atomic"
	"time"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// MaxClockLead is how far ahead of the clock a ballot, or the last time that was handed out,
// may be and still be followed. One further ahead was left by a wrong clock.
const MaxClockLead = 10 * time.Second

// Env is the node as statements see it.
type Env struct {
	Coordinator *coordinator.Coordinator
	Cluster     *cluster.Cluster
	Virtual     Virtual
	Now         func() time.Time
	// Auth is nil on a node without logins.
	Auth *auth.Authority
	// Tracker is told of each read and write of a partition. It may be nil.
	Tracker *insight.Tracker

	// A read that passes over more tombstones than these warns, or fails.
	TombstoneWarn, TombstoneFail int

	// BallotsAhead says that the last conditional write met a ballot beyond MaxClockLead. The
	// next is likely to as well, and saves a round by reading all that it overwrites at once.
	BallotsAhead atomic.Bool

	lastTick, lastTimestamp atomic.Int64
}

// Tick returns the time in units of 100 ns since 1970, never the same twice on
// this node. Timeuuids and list positions are made from it.
func (e *Env) Tick() int64 {
	return advance(&e.lastTick, e.Now().UnixNano()/100, MaxClockLead.Nanoseconds()/100)
}

// Timestamp returns now in microseconds, but always more than the last time, so
// that one client's successive writes keep their order.
func (e *Env) Timestamp(now time.Time) int64 {
	return advance(&e.lastTimestamp, now.UnixMicro(), MaxClockLead.Microseconds())
}

// advance moves a mark past its last value, unless the clock has been set back by over maxLead.
func advance(mark *atomic.Int64, now, maxLead int64) int64 {
	for {
		last := mark.Load()
		next := max(now, last+1)
		if next > now+maxLead {
			next = now
		}
		if mark.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Virtual is the set of keyspaces whose tables are computed when they are read:
// system, system_schema and the like.
type Virtual interface {
	// Keyspace returns the virtual keyspace with this name, or nil.
	Keyspace(name string) *schema.Keyspace
	// Table returns the virtual table with this name, or nil.
	Table(keyspace, name string) *schema.Table
	// Read answers q from table t as a coordinator would from a stored table.
	Read(req *Request, t *schema.Table, q *row.Query) (row.Iterator, error)
}
