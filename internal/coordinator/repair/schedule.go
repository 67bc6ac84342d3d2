package repair

import (
	"context"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// pollInterval is how often a node looks for tables that are due for repair.
	pollInterval = time.Minute
	// minGraceInterval is the shortest interval to which a short grace period brings repairs.
	minGraceInterval = time.Hour
)

// RunSchedule repairs the tables that fall to this node as they come due, until ctx ends.
// It keeps their marks in order even if the schedule is turned off.
func (r *Repairer) RunSchedule(ctx context.Context) {
	scheduled := r.cfg.Interval > 0
	poll := pollInterval
	if scheduled {
		poll = min(poll, r.cfg.Interval)
	}
	for wait.Sleep(ctx, poll) == nil {
		if r.cluster.State().Move != nil || !r.cluster.FitForDuty(r.cluster.Self()) {
			continue
		}
		if err := r.cluster.Update(ctx, r.tidyMarks); err != nil {
			r.cfg.Logger.Debug("repair marks not updated", "error", err)
		}
		if scheduled {
			r.repairAllDue(ctx)
		}
	}
}

// tidyMarks starts the clock of each table that has no mark, takes back marks that are in the
// future before the time catches up with them, and deletes the marks of tables that are gone.
func (r *Repairer) tidyMarks(state *metadata.State) (metadata.Change, error) {
	var change metadata.Change
	exists := map[string]bool{}
	for _, table := range state.Schema.Tables() {
		exists[table.Storage.String()] = true
		stored := storedMark(state, table)
		wanted := trustedMark(state, table, r.now())
		if stored.started == 0 {
			wanted = mark{started: r.now(), covered: coveredAll}
		}
		if wanted != stored && r.owns(state, table) {
			change.Records = append(change.Records, wanted.record(state, table))
		}
	}
	for name := range state.Records(markKind) {
		if !exists[name] {
			change.Records = append(change.Records, metadata.Record{Kind: markKind, Name: name})
		}
	}
	return change, nil
}

// owns reports whether the repairs of a table fall to this node. Nodes that disagree on who is
// alive may both think so, which only wastes work. Even a table with one copy is repaired,
// to retire the Paxos rounds of proposers on other nodes.
func (r *Repairer) owns(state *metadata.State, table *schema.Table) bool {
	if len(state.Nodes) == 1 || state.Placement(table.Keyspace) == nil {
		return false
	}
	candidates := slices.DeleteFunc(slices.Clone(state.Nodes), func(n *metadata.Node) bool {
		return n.Status != metadata.Normal || !r.cluster.FitForDuty(n.ID)
	})
	if len(candidates) == 0 {
		return false
	}
	owner := candidates[xxhash.Sum64(table.Storage[:])%uint64(len(candidates))]
	return owner.ID == r.cluster.Self()
}

// repairAllDue takes one table at a time. One that fails holds up no other.
func (r *Repairer) repairAllDue(ctx context.Context) {
	var failures []error
	for _, table := range r.cluster.State().Schema.Tables() {
		err := panics.Survive(r.cfg.Logger, func() error { return r.repairIfDue(ctx, table) })
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		r.cfg.Logger.Warn("scheduled repairs stopped, and will be taken up again", "tables", len(failures), "error", failures[0])
	}
}

// repairIfDue goes on with a table's interrupted repair, or begins the next if its time has come.
func (r *Repairer) repairIfDue(ctx context.Context, table *schema.Table) error {
	state := r.cluster.State()
	m := trustedMark(state, table, r.now())
	if m.started == 0 || !r.owns(state, table) {
		return nil
	}
	if m.covered == coveredAll {
		if r.cluster.Now().Sub(time.Unix(m.started, 0)) < r.intervalOf(table) {
			return nil
		}
		m = mark{started: r.now(), covered: coveredNone}
	}
	progress, err := r.resume(ctx, table, m.started, m.covered)
	if err != nil {
		return err
	}
	r.cfg.Logger.Info("repaired", "table", table.String(), "streamed_bytes", progress.StreamedBytes)
	return nil
}

func (r *Repairer) intervalOf(table *schema.Table) time.Duration {
	grace := time.Duration(table.Options.GCGraceSeconds) * time.Second
	return min(r.cfg.Interval, max(grace/2, minGraceInterval))
}
