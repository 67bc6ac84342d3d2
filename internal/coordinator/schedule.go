package coordinator

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// scheduleInterval is how often a node looks for tables that are due for repair.
	scheduleInterval = time.Minute
	// minGraceInterval is the shortest interval to which a short grace period brings repairs.
	minGraceInterval = time.Hour
)

// repairOnSchedule repairs, one at a time, the tables that are due and that fall to this node.
func (c *Coordinator) repairOnSchedule() {
	interval, scheduled := scheduleInterval, c.cfg.RepairInterval > 0
	if scheduled {
		interval = min(interval, c.cfg.RepairInterval)
	}
	for wait.Sleep(c.ctx, interval) == nil {
		if c.cluster.State().Move != nil || !c.fitForDuty(c.self) {
			continue
		}
		if err := c.cluster.Update(c.ctx, c.tidyMarks); err != nil {
			c.cfg.Logger.Debug("repair marks not updated", "error", err)
		}
		if !scheduled {
			continue
		}
		var failures []error
		for _, table := range c.cluster.State().Schema.Tables() {
			err := panics.Survive(c.cfg.Logger, func() error { return c.repairIfDue(c.ctx, table) })
			if c.ctx.Err() != nil {
				return
			}
			if err != nil {
				failures = append(failures, err)
			}
		}
		if len(failures) > 0 {
			c.cfg.Logger.Warn("scheduled repairs stopped, and will be taken up again", "tables", len(failures), "error", failures[0])
		}
	}
}

// tidyMarks starts the clock of each table that has no mark, takes back marks that are in the
// future before the time catches up with them, and deletes the marks of tables that are gone.
func (c *Coordinator) tidyMarks(state *metadata.State) (change metadata.Change, err error) {
	wanted := map[string]bool{}
	for _, table := range state.Schema.Tables() {
		wanted[table.Storage.String()] = true
		stored, believed := storedMark(state, table), markOf(state, table, c.Now().Unix())
		if stored.started == 0 {
			believed = mark{started: c.Now().Unix(), covered: math.MaxInt64}
		}
		if believed != stored && c.drivesRepair(state, table) {
			change.Records = append(change.Records, believed.record(state, table))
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
		return n.Status != metadata.Normal || !c.fitForDuty(n.ID)
	})
	return len(nodes) > 0 && nodes[xxhash.Sum64(table.Storage[:])%uint64(len(nodes))].ID == c.self
}

func (c *Coordinator) repairIfDue(ctx context.Context, table *schema.Table) error {
	state := c.cluster.State()
	m := markOf(state, table, c.Now().Unix())
	if m.started == 0 || !c.drivesRepair(state, table) {
		return nil
	}
	if m.covered == math.MaxInt64 {
		grace := time.Duration(table.Options.GCGraceSeconds) * time.Second
		if c.Now().Sub(time.Unix(m.started, 0)) < min(c.cfg.RepairInterval, max(grace/2, minGraceInterval)) {
			return nil
		}
		m.started, m.covered = c.Now().Unix(), math.MinInt64
	}
	progress, err := c.repairFrom(ctx, table, m.started, m.covered)
	if err == nil {
		c.cfg.Logger.Info("repaired", "table", table.String(), "streamed_bytes", progress.StreamedBytes)
	}
	return err
}
