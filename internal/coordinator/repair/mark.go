package repair

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/schema"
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
	repaired int64 // every range has been covered by a repair that began then or later
	started  int64 // when the latest repair began, or the schedule first saw the table
	covered  int64 // the last token that it has covered; from level 5 on, none unless it has covered all
	checked  bool  // the times are from clocks that had been compared with others

	// These belong to feature level 5.
	baseline replica.RepairID // a repair that covered the whole ring; zero has the next one read everything
	verified int64            // when the latest full repair began
	partial  partialMark
}

// A partialMark is a repair that has left some of the ring. It is zero if there is none.
type partialMark struct {
	started  int64
	baseline replica.RepairID
	left     setID
}

// covers reports whether the repair has covered all of a span.
func (p *partialMark) covers(state *metadata.State, span replica.Span) bool {
	return p.started != 0 && !storedSet(state, p.left).meets(span)
}

// baselineOf returns the repair since which a span's changes must be compared.
func (m *mark) baselineOf(state *metadata.State, span replica.Span) replica.RepairID {
	if m.partial.baseline != 0 && m.partial.covers(state, span) {
		return m.partial.baseline
	}
	return m.baseline
}

// left returns what the latest repair has yet to cover.
func (m *mark) left(state *metadata.State) spanSet {
	switch {
	case m.covered == coveredAll || m.started == 0:
		return nil
	case m.covered > coveredNone:
		return spanSet(nil).with(replica.Span{First: m.covered + 1, Last: coveredAll})
	case m.partial.started == m.started:
		return storedSet(state, m.partial.left)
	}
	return everything
}

// A coverage is how far one repair has come with a table.
type coverage struct {
	repair  replica.RepairID
	started int64
	full    bool
	// verified is the mark's as the repair began.
	verified int64
	left     spanSet
	// final means that it has tried every range.
	final bool
}

// add notes a repair's coverage.
func (m *mark) add(state *metadata.State, c coverage) {
	if c.full {
		// Whatever it leaves must be read in full by the next repair to come that way.
		m.verified = max(m.verified, c.started)
		m.baseline = 0
		m.partial.baseline = 0
	} else if m.verified != c.verified {
		c.repair = 0 // it may have passed over what a full repair has yet to read
	}
	if len(c.left) == 0 {
		m.addWhole(c)
	} else {
		m.addPart(state, c)
	}
	m.started = max(m.started, c.started)
	m.covered = coveredNone
	if m.repaired >= m.started {
		m.covered = coveredAll
	}
}

func (m *mark) addWhole(c coverage) {
	m.repaired = max(m.repaired, c.started)
	if c.repair != 0 {
		m.baseline = c.repair
	}
	if m.partial.started <= c.started {
		m.partial = partialMark{}
	}
}

func (m *mark) addPart(state *metadata.State, c coverage) {
	before := everything
	if m.partial.started != 0 {
		before = storedSet(state, m.partial.left)
	}
	if !before.meetsAny(c.left) {
		// Nodes that are down in turn hold up no tombstone for good.
		m.repaired = max(m.repaired, min(m.partial.started, c.started))
	}
	if c.started < m.partial.started || bytes.Equal(c.left, everything) {
		return
	}
	// A repair that is cut short does not take the place of one that came further.
	if c.final || m.partial.baseline == 0 || c.left.share() <= before.share() {
		m.partial = partialMark{started: c.started, baseline: c.repair, left: c.left.id()}
	}
}

// PurgeBefore returns a time, in seconds, such that every replica has had all the older tombstones
// in a span of a table, and may have purged them.
func PurgeBefore(state *metadata.State, table *schema.Table, span replica.Span, now int64) int64 {
	return min(now-table.Options.GCGraceSeconds, RepairedBefore(state, table, span, now))
}

// RepairedBefore returns the time, in seconds, before which every replica is known to have all
// the tombstones in a span of a table. The store purges no later one, whatever the grace period.
func RepairedBefore(state *metadata.State, table *schema.Table, span replica.Span, now int64) int64 {
	if !Replicated(state, table) {
		return math.MaxInt64
	}
	m := trustedMark(state, table, now)
	if m.partial.started > m.repaired && m.partial.covers(state, span) {
		return coveredBy(m.partial.started)
	}
	return coveredBy(m.repaired)
}

// RepairedBeforeByToken returns [RepairedBefore] as a function of the token, or nil if it is the same for all.
func RepairedBeforeByToken(state *metadata.State, table *schema.Table, now int64) func(token int64) int64 {
	m := trustedMark(state, table, now)
	if m.partial.started <= m.repaired || !Replicated(state, table) {
		return nil
	}
	left := storedSet(state, m.partial.left)
	return func(token int64) int64 {
		if left.meets(replica.Span{First: token, Last: token}) {
			return coveredBy(m.repaired)
		}
		return coveredBy(m.partial.started)
	}
}

// PurgedAnywhereBefore returns the latest that [PurgeBefore] has been for any span of a replicated table.
func PurgedAnywhereBefore(state *metadata.State, table *schema.Table, now int64) int64 {
	m := trustedMark(state, table, now)
	return min(now-table.Options.GCGraceSeconds, coveredBy(max(m.repaired, m.partial.started)))
}

// coveredBy returns the time before which a write must have been made for a repair to cover it.
func coveredBy(started int64) int64 { return max(started-int64(margin/time.Second), 0) }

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
	return decodeMark(state.Record(markKind, string(name[:])))
}

func decodeMark(value []byte) mark {
	if value == nil {
		return mark{}
	}
	r := codec.NewReader(value)
	m := mark{repaired: r.Varint(), started: r.Varint(), covered: r.Varint()}
	if r.Len() > 0 {
		m.checked = r.Bool()
	}
	if r.Len() > 0 {
		m.baseline = replica.RepairID(r.Uint64())
		m.verified = r.Varint()
	}
	if r.Len() > 0 {
		m.partial = partialMark{started: r.Varint(), baseline: replica.RepairID(r.Uint64())}
		copy(m.partial.left[:], r.Rest())
	}
	return m
}

// trustedMark returns what can be believed of a table's mark. One from the future proves nothing. Nor,
// once clocks are checked, does one from before that: it may have been in the future when it was made.
func trustedMark(state *metadata.State, table *schema.Table, now int64) mark {
	m := storedMark(state, table)
	dueAtOnce := mark{started: longAgo, covered: coveredAll}
	if max(m.repaired, m.started, m.verified, m.partial.started) > now+int64(clock.MaxGap/time.Second) {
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

func (m *mark) record(state *metadata.State, table *schema.Table) metadata.Record {
	value := binary.AppendVarint(nil, m.repaired)
	value = binary.AppendVarint(value, m.started)
	value = binary.AppendVarint(value, m.covered)
	if state.Speaks(metadata.Level2) {
		value = codec.AppendBool(value, true)
	}
	if state.Speaks(metadata.Level5) {
		value = binary.BigEndian.AppendUint64(value, uint64(m.baseline))
		value = binary.AppendVarint(value, m.verified)
	}
	if m.partial.started != 0 {
		value = binary.AppendVarint(value, m.partial.started)
		value = binary.BigEndian.AppendUint64(value, uint64(m.partial.baseline))
		value = append(value, m.partial.left[:]...)
	}
	return metadata.Record{Kind: markKind, Name: table.Storage.String(), Value: value}
}
