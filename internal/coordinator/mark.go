package coordinator

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// markKind is the kind of the metadata records that hold repair marks, named by storage id.
	markKind = "repair"
	// maxClockGap is how far apart the times of two nodes can be.
	maxClockGap = 2 * clock.MaxSkew
	// repairMargin is how much older than a repair a write must be to count as covered by it.
	// It allows for clocks that differ, and for writes in flight.
	repairMargin = maxClockGap + 4*time.Second
	// longAgo is the start of a repair that makes the next one due at once.
	longAgo = 1
)

// A mark is what the cluster knows of a table's repairs. Times are in seconds.
type mark struct {
	repaired int64 // when the latest complete repair began
	started  int64 // when the latest repair began, or the schedule first saw the table
	covered  int64 // the last token that it has covered
	checked  bool  // the times are from clocks that had been compared with others
}

func storedMark(state *metadata.State, table *schema.Table) mark {
	var name [2 * len(table.Storage)]byte
	hex.Encode(name[:], table.Storage[:])
	value := state.Record(markKind, string(name[:]))
	if value == nil {
		return mark{}
	}
	r := codec.NewReader(value)
	return mark{repaired: r.Varint(), started: r.Varint(), covered: r.Varint(), checked: r.Len() > 0}
}

// markOf returns what can be believed of a table's mark. One from the future proves nothing. Nor,
// once clocks are checked, does one from before that: it may have been in the future when it was made.
func markOf(state *metadata.State, table *schema.Table, now int64) mark {
	m := storedMark(state, table)
	switch {
	case max(m.repaired, m.started) > now+int64(maxClockGap/time.Second):
		return mark{started: longAgo, covered: math.MaxInt64}
	case m.checked || !state.Speaks(metadata.Level2) || m.started == 0:
		return m
	case m.covered < math.MaxInt64:
		return mark{started: longAgo, covered: math.MaxInt64}
	}
	return mark{started: m.started, covered: math.MaxInt64}
}

func (m mark) record(state *metadata.State, table *schema.Table) metadata.Record {
	value := binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(nil, m.repaired), m.started), m.covered)
	if state.Speaks(metadata.Level2) {
		value = codec.AppendBool(value, true)
	}
	return metadata.Record{Kind: markKind, Name: table.Storage.String(), Value: value}
}

// repairedBefore returns the time, in seconds, before which every replica is known to have
// all of a table's tombstones. It is the store's PurgeBefore: a tombstone that one replica
// may lack is never purged, so a missed repair cannot bring deleted data back.
func repairedBefore(state *metadata.State, table *schema.Table, now int64) int64 {
	if !replicated(state, table) {
		return math.MaxInt64
	}
	return max(markOf(state, table, now).repaired-int64(repairMargin/time.Second), 0)
}

// replicated reports whether any of a table's data has, or is getting, a second copy.
func replicated(state *metadata.State, table *schema.Table) bool {
	if table.Local || len(state.Nodes) == 1 {
		return false
	}
	p := state.Placement(table.Keyspace)
	return p != nil && (state.Move != nil || p.Strategy.Total() > 1)
}

// purgeBefore returns the time before which a tombstone may have been purged on some replica.
func purgeBefore(state *metadata.State, table *schema.Table, now int64) int64 {
	return min(now-table.Options.GCGraceSeconds, repairedBefore(state, table, now))
}
