package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/schema"
)

// A batch is the part of a run that repairs some tables which lie alike.
type batch struct {
	*run
	ranges []ring.Replicas
	// covered has the ranges that all their replicas have been through. A table may still have failed there.
	covered []bool
	tables  []*batchTable
}

type batchTable struct {
	*schema.Table
	progress *Progress
	failed   map[int]bool // by range
	cause    error        // of the first range that was left
}

// A result is how one range of a batch has ended.
type result struct {
	index    int
	outcomes []rpc.Outcome // by table; nil if nothing was done
	err      error         // why the range is left for all tables
}

func (r *run) newBatch(tables []*schema.Table) *batch {
	ranges := r.state.Placement(tables[0].Keyspace).Ranges()
	b := &batch{run: r, ranges: ranges, covered: make([]bool, len(ranges))}
	for _, table := range tables {
		b.tables = append(b.tables, &batchTable{Table: table, progress: progressOf(table), failed: map[int]bool{}})
	}
	return b
}

// repair has all drivers work through their ranges side by side, and records how far they come.
func (b *batch) repair(ctx context.Context) {
	var shown []*Progress
	template := rpc.Assignment{RepairStart: rpc.RepairStart{Repair: b.id, Floor: b.floor}, Epoch: b.state.Epoch, Full: b.full}
	for _, t := range b.tables {
		shown = append(shown, t.progress)
		template.Tables = append(template.Tables, t.Storage)
	}
	defer b.show(shown...)()

	results := make(chan result)
	for driver, indexes := range b.drivers(b.ranges) {
		go func() {
			for _, i := range indexes {
				results <- b.repairRange(ctx, driver, template, i)
			}
		}()
	}
	saved := time.Now()
	for range b.ranges {
		b.note(<-results)
		if time.Since(saved) > saveInterval && ctx.Err() == nil {
			_ = b.save(ctx, false) // the last attempt is the one that counts
			saved = time.Now()
		}
	}
	if ctx.Err() != nil {
		return
	}
	if err := b.save(ctx, b.cluster.State().PlacesAsAt(b.state.Epoch)); err != nil {
		for _, t := range b.tables {
			t.cause = cmp.Or(t.cause, fmt.Errorf("recording the repair: %w", err))
		}
	}
}

// repairRange brings together even the live replicas of a range that it cannot cover.
func (b *batch) repairRange(ctx context.Context, driver ring.NodeID, a rpc.Assignment, index int) result {
	nodes, missing := b.present(&b.ranges[index])
	r := result{index: index, err: cmp.Or(missing, ctx.Err())}
	if len(nodes) == 0 || len(nodes) == 1 && missing != nil || ctx.Err() != nil {
		return r
	}
	a.Span = SpanOf(b.ranges[index].Range)
	a.Nodes = nodes
	a.Partial = missing != nil
	err := panics.Survive(b.cfg.Logger, func() (err error) {
		r.outcomes, err = b.assign(ctx, driver, &a)
		return err
	})
	r.err = cmp.Or(missing, err)
	return r
}

func (b *batch) note(r result) {
	b.covered[r.index] = r.err == nil
	for i, t := range b.tables {
		var outcome rpc.Outcome
		if r.outcomes != nil {
			outcome = r.outcomes[i]
		}
		if outcome.Err != nil {
			t.failed[r.index] = true
		}
		done := t.progress.Done
		if r.err == nil && outcome.Err == nil {
			done += b.ranges[r.index].Range.Share()
		}
		t.cause = cmp.Or(t.cause, r.err, outcome.Err)
		b.advance(t.progress, done, outcome.Streamed)
	}
}

// left returns the ranges that are not covered, and those in which a table has failed.
func (b *batch) left(failed map[int]bool) (left spanSet) {
	for i, replicas := range b.ranges {
		if !b.covered[i] || failed[i] {
			left = left.with(SpanOf(replicas.Range))
		}
	}
	return left
}

// save records the batch's progress in the metadata, where every node sees it.
func (b *batch) save(ctx context.Context, final bool) error {
	common := b.left(nil)
	coverages := make([]coverage, len(b.tables))
	for i, t := range b.tables {
		verified := trustedMark(b.state, t.Table, b.started).verified
		coverages[i] = coverage{repair: b.id, started: b.started, full: b.full, verified: verified, left: common, final: final}
		if len(t.failed) > 0 {
			coverages[i].left = b.left(t.failed)
		}
	}
	return b.cluster.Update(ctx, func(state *metadata.State) (change metadata.Change, _ error) {
		if len(state.Nodes) == 1 {
			return change, nil // a mark is never set from one clock
		}
		var sets []setID
		for i, t := range b.tables {
			if state.Schema.Stored(t.Storage) == nil {
				continue
			}
			m := trustedMark(state, t.Table, b.now())
			before := m.partial
			m.add(state, coverages[i])
			change.Records = append(change.Records, m.record(state, t.Table))
			if m.partial.started != 0 && m.partial.left != before.left && !slices.Contains(sets, m.partial.left) {
				sets = append(sets, m.partial.left)
				change.Records = append(change.Records, coverages[i].left.record())
			}
		}
		return change, nil
	})
}
