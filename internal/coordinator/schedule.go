package coordinator

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// markKind is the kind of the metadata records that hold repair marks, named by storage id.
	markKind = "repair"
	// scheduleInterval is how often a node looks for tables that are due for repair.
	scheduleInterval = time.Minute
	// minGraceInterval is the shortest interval to which a short grace period brings repairs.
	minGraceInterval = time.Hour
)

// A mark is what the cluster knows of a table's repairs. Times are in seconds.
type mark struct {
	repaired int64 // when the latest complete repair began
	started  int64 // when the latest repair began, or the schedule first saw the table
	covered  int64 // the last token that it has covered
}

func markOf(state *metadata.State, table *schema.Table) mark {
	var name [2 * len(table.Storage)]byte
	hex.Encode(name[:], table.Storage[:])
	value := state.Record(markKind, string(name[:]))
	if value == nil {
		return mark{}
	}
	r := codec.NewReader(value)
	return mark{repaired: r.Varint(), started: r.Varint(), covered: r.Varint()}
}

func (m mark) record(table *schema.Table) metadata.Record {
	value := binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(nil, m.repaired), m.started), m.covered)
	return metadata.Record{Kind: markKind, Name: table.Storage.String(), Value: value}
}

// RepairedBefore returns the time, in seconds, before which every replica is known to have
// all of a table's tombstones. It is the store's PurgeBefore: a tombstone that one replica
// may lack is never purged, so a missed repair cannot bring deleted data back.
func RepairedBefore(state *metadata.State, table *schema.Table) int64 {
	if !replicated(state, table) {
		return math.MaxInt64
	}
	return max(markOf(state, table).repaired-int64(repairMargin/time.Second), 0)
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
	return min(now-table.Options.GCGraceSeconds, RepairedBefore(state, table))
}

// repairOnSchedule repairs, one at a time, the tables that are due and that fall to this node.
func (c *Coordinator) repairOnSchedule() {
	for wait.Sleep(c.ctx, min(scheduleInterval, c.cfg.RepairInterval)) == nil {
		if c.cluster.State().Move != nil {
			continue
		}
		if err := c.cluster.Update(c.ctx, c.tidyMarks); err != nil {
			c.cfg.Logger.Debug("repair marks not updated", "error", err)
		}
		var failures []error
		for _, table := range c.cluster.State().Schema.Tables() {
			if err := c.repairIfDue(c.ctx, table); c.ctx.Err() != nil {
				return
			} else if err != nil {
				failures = append(failures, err)
			}
		}
		if len(failures) > 0 {
			c.cfg.Logger.Warn("scheduled repairs stopped, and will be taken up again", "tables", len(failures), "error", failures[0])
		}
	}
}

// tidyMarks starts the clock of each table that has no mark, and deletes the marks of
// tables that are gone.
func (c *Coordinator) tidyMarks(state *metadata.State) (change metadata.Change, err error) {
	wanted := map[string]bool{}
	for _, table := range state.Schema.Tables() {
		wanted[table.Storage.String()] = true
		if markOf(state, table).started == 0 && c.drivesRepair(state, table) {
			change.Records = append(change.Records, mark{started: c.cfg.Now().Unix(), covered: math.MaxInt64}.record(table))
		}
	}
	for name := range state.Records(markKind) {
		if !wanted[name] {
			change.Records = append(change.Records, metadata.Record{Kind: markKind, Name: name})
		}
	}
	return change, nil
}

// drivesRepair reports whether a table falls to this node. Nodes that disagree on who is
// alive may both think so, which only wastes work. Even a table with one copy is repaired,
// to retire the Paxos rounds of proposers on other nodes.
func (c *Coordinator) drivesRepair(state *metadata.State, table *schema.Table) bool {
	if len(state.Nodes) == 1 || state.Placement(table.Keyspace) == nil {
		return false
	}
	nodes := slices.DeleteFunc(slices.Clone(state.Nodes), func(n *metadata.Node) bool {
		return n.Status != metadata.Normal || !c.alive(n.ID)
	})
	return len(nodes) > 0 && nodes[xxhash.Sum64(table.Storage[:])%uint64(len(nodes))].ID == c.self
}

func (c *Coordinator) repairIfDue(ctx context.Context, table *schema.Table) error {
	state := c.cluster.State()
	m := markOf(state, table)
	if m.started == 0 || !c.drivesRepair(state, table) {
		return nil
	}
	if m.covered == math.MaxInt64 {
		grace := time.Duration(table.Options.GCGraceSeconds) * time.Second
		if c.cfg.Now().Sub(time.Unix(m.started, 0)) < min(c.cfg.RepairInterval, max(grace/2, minGraceInterval)) {
			return nil
		}
		m.started, m.covered = c.cfg.Now().Unix(), math.MinInt64
	}
	progress, err := c.repairFrom(ctx, table, m.started, m.covered)
	if err == nil {
		c.cfg.Logger.Info("repaired", "table", table.String(), "streamed_bytes", progress.StreamedBytes)
	}
	return err
}
