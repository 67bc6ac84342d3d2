package repair

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

const (
	// markKind is the kind of the metadata records that hold repair marks, named by storage id.
	markKind = "repair"
	// margin is how much older than a repair a write must be to count as covered by it.
	// It allows for clocks that differ, and for writes in flight.
	margin = clock.MaxGap + 4*time.Second
	// longAgo is the start of a repair that makes the next one due at once.
	longAgo = 1

	// The last token that a repair has covered, when it begins and when it ends.
	coveredNone int64 = math.MinInt64
	coveredAll  int64 = math.MaxInt64
)

// A mark is what the cluster knows of a table's repairs. Times are in seconds.
type mark struct {
	repaired int64 // when the latest complete repair began
	started  int64 // when the latest repair began, or the schedule first saw the table
	covered  int64 // the last token that it has covered
	checked  bool  // the times are from clocks that had been compared with others
}

// PurgeBefore returns the time, in seconds, before which a tombstone may have been purged on some replica.
func PurgeBefore(state *metadata.State, table *schema.Table, now int64) int64 {
	return min(now-table.Options.GCGraceSeconds, RepairedBefore(state, table, now))
}

// RepairedBefore returns the time, in seconds, before which every replica is known to have
// all of a table's tombstones. The store purges no later one, whatever the grace period.
func RepairedBefore(state *metadata.State, table *schema.Table, now int64) int64 {
	if !Replicated(state, table) {
		return math.MaxInt64
	}
	return max(trustedMark(state, table, now).repaired-int64(margin/time.Second), 0)
}

// Replicated reports whether any of a table's data has, or is getting, a second copy.
func Replicated(state *metadata.State, table *schema.Table) bool {
	if table.Local || len(state.Nodes) == 1 {
		return false
	}
	placement := state.Placement(table.Keyspace)
	return placement != nil && (state.Move != nil || placement.Strategy.Total() > 1)
}

// LastStarted returns when the metadata says that a table's latest repair began, even if that is in the future.
func LastStarted(state *metadata.State, table *schema.Table) time.Time {
	return time.Unix(storedMark(state, table).started, 0)
}

func storedMark(state *metadata.State, table *schema.Table) mark {
	var name [2 * len(table.Storage)]byte // reads come this way, so it stays off the heap
	hex.Encode(name[:], table.Storage[:])
	value := state.Record(markKind, string(name[:]))
	if value == nil {
		return mark{}
	}
	r := codec.NewReader(value)
	return mark{repaired: r.Varint(), started: r.Varint(), covered: r.Varint(), checked: r.Len() > 0}
}

// trustedMark returns what can be believed of a table's mark. One from the future proves nothing. Nor,
// once clocks are checked, does one from before that: it may have been in the future when it was made.
func trustedMark(state *metadata.State, table *schema.Table, now int64) mark {
	m := storedMark(state, table)
	dueAtOnce := mark{started: longAgo, covered: coveredAll}
	if max(m.repaired, m.started) > now+int64(clock.MaxGap/time.Second) {
		return dueAtOnce
	}
	if m.checked || !state.Speaks(metadata.Level2) || m.started == 0 {
		return m
	}
	if m.covered < coveredAll {
		return dueAtOnce
	}
	return mark{started: m.started, covered: coveredAll}
}

func (m mark) record(state *metadata.State, table *schema.Table) metadata.Record {
	value := binary.AppendVarint(nil, m.repaired)
	value = binary.AppendVarint(value, m.started)
	value = binary.AppendVarint(value, m.covered)
	if state.Speaks(metadata.Level2) {
		value = codec.AppendBool(value, true)
	}
	return metadata.Record{Kind: markKind, Name: table.Storage.String(), Value: value}
}

// saveMark records a repair's progress in the metadata, where every node sees it.
func (r *Repairer) saveMark(ctx context.Context, table *schema.Table, started, covered int64) error {
	return r.cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		if state.Schema.Stored(table.Storage) == nil {
			return metadata.Change{}, storage.ErrNoTable
		}
		if len(state.Nodes) == 1 {
			return metadata.Change{}, nil // a mark is never set from one clock
		}
		m := trustedMark(state, table, r.now())
		m.started = started
		m.covered = covered
		if covered == coveredAll {
			m.repaired = max(m.repaired, started)
		}
		return metadata.Change{Records: []metadata.Record{m.record(state, table)}}, nil
	})
}
