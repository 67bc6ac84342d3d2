package repair

// Below feature level 5 one node repairs a table, a range after another, and reads all of it.
// It stops at a range that has a replica down.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// repairSerially stops at the first table that fails.
func (r *Repairer) repairSerially(ctx context.Context, tables []*schema.Table) (done []Progress, err error) {
	for _, table := range tables {
		progress, err := r.resume(ctx, table, r.now(), coveredNone)
		if errors.Is(err, storage.ErrNoTable) {
			continue
		}
		done = append(done, progress)
		if err != nil {
			return done, err
		}
	}
	return done, nil
}

// resume goes on with a repair that began at the time started, and has done the tokens up to covered.
func (r *Repairer) resume(ctx context.Context, table *schema.Table, started, covered int64) (Progress, error) {
	progress := progressOf(table)
	defer r.show(progress)()
	lastSaved := time.Now()
	for covered < coveredAll {
		syncer, span, err := r.nextRange(table.Storage, covered)
		if err == nil {
			err = r.repairRange(ctx, syncer, table.Storage, span)
		}
		if err != nil {
			return *progress, fmt.Errorf("repairing %s: %w", table, err)
		}
		covered = span.Last
		r.advance(progress, ring.Range{Start: math.MinInt64, End: covered}.Share(), syncer.streamed)
		if covered == coveredAll || time.Since(lastSaved) > saveInterval {
			if err := r.saveMark(ctx, table, started, covered); err != nil {
				return *progress, fmt.Errorf("recording the repair of %s: %w", table, err)
			}
			lastSaved = time.Now()
		}
	}
	return *progress, nil
}

func (r *Repairer) repairRange(ctx context.Context, s *Syncer, table row.TableID, span replica.Span) error {
	if err := r.retireRounds(ctx, s, table, span); err != nil {
		return err
	}
	if len(s.nodes) < 2 {
		return nil
	}
	return s.data(table, span).sync(ctx, span)
}

var errNodeLocal = errors.New("each node keeps its own")

// nextRange returns the tokens after covered that share their replicas, and a syncer
// of those replicas. It fails if they cannot all be synced now.
func (r *Repairer) nextRange(table row.TableID, covered int64) (*Syncer, replica.Span, error) {
	state := r.cluster.State()
	t := state.Schema.Stored(table)
	if t == nil {
		return nil, replica.Span{}, storage.ErrNoTable
	}
	placement := state.Placement(t.Keyspace)
	if placement == nil {
		return nil, replica.Span{}, errNodeLocal
	}
	replicas := placement.For(covered + 1)
	if err := r.checkRepairable(state, replicas); err != nil {
		return nil, replica.Span{}, err
	}
	syncer := r.NewSyncer(state.Epoch, replicas.Read, replicas.Read)
	syncer.bytesPerSecond = r.cfg.BytesPerSecond
	return syncer, replica.Span{First: covered + 1, Last: replicas.Range.End}, nil
}

func (r *Repairer) checkRepairable(state *metadata.State, replicas *ring.Replicas) error {
	if err := r.checkFit(); err != nil {
		return err
	}
	return r.checkRange(state, replicas)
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
