package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
)

// checkpointInterval is how often a repair saves how far it has come.
const checkpointInterval = 30 * time.Second

// RepairProgress is how far the repair of a table has come.
type RepairProgress struct {
	Keyspace string `json:"keyspace"`
	Table    string `json:"table"`
	// Done is the share of the ring that has been covered, from 0 to 1.
	Done float64 `json:"done"`
	// StreamedBytes is what has been written to replicas that lacked it.
	StreamedBytes uint64 `json:"streamed_bytes"`
}

// repairs is the progress of the repairs that this node is driving.
type repairs struct {
	mu      sync.Mutex
	running []*RepairProgress
}

func (r *repairs) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// Repairs returns the repairs that this node is driving, asked for or scheduled.
func (c *Coordinator) Repairs() []RepairProgress {
	c.repairs.mu.Lock()
	defer c.repairs.mu.Unlock()
	running := make([]RepairProgress, len(c.repairs.running))
	for i, progress := range c.repairs.running {
		running[i] = *progress
	}
	return running
}

// Repair makes all replicas of a table agree on everything written before the call, over the
// whole ring, and so lets its older tombstones be purged. It needs every replica alive. If it
// is interrupted, it returns how far it came, and the schedule goes on from its last checkpoint.
func (c *Coordinator) Repair(ctx context.Context, table *schema.Table) (RepairProgress, error) {
	return c.repairFrom(ctx, table, c.Now().Unix(), math.MinInt64)
}

// repairFrom goes on with a repair that began at the time started and has covered the
// tokens up to covered.
func (c *Coordinator) repairFrom(ctx context.Context, table *schema.Table, started, covered int64) (RepairProgress, error) {
	progress, all := &RepairProgress{Keyspace: table.Keyspace, Table: table.Name}, &c.repairs
	all.change(func() { all.running = append(all.running, progress) })
	defer all.change(func() {
		all.running = slices.DeleteFunc(all.running, func(p *RepairProgress) bool { return p == progress })
	})
	for checkpoint := time.Now(); covered < math.MaxInt64; {
		r, err := c.route(table.Storage, covered+1)
		if err == nil && r.placement == nil {
			err = errors.New("each node keeps its own")
		}
		var streamed uint64
		if err == nil {
			streamed, err = c.repairSpan(ctx, &r, replica.Span{First: covered + 1, Last: r.Range.End})
		}
		if err != nil {
			return *progress, fmt.Errorf("repairing %s: %w", table, err)
		}
		covered = r.Range.End
		all.change(func() {
			progress.Done = ring.Range{Start: math.MinInt64, End: covered}.Share()
			progress.StreamedBytes += streamed
		})
		if covered == math.MaxInt64 || time.Since(checkpoint) > checkpointInterval {
			if err := c.saveRepair(ctx, table, started, covered); err != nil {
				return *progress, fmt.Errorf("recording the repair of %s: %w", table, err)
			}
			checkpoint = time.Now()
		}
	}
	return *progress, nil
}

// repairSpan repairs tokens that have the same replicas, and returns the bytes it streamed.
func (c *Coordinator) repairSpan(ctx context.Context, r *route, span replica.Span) (uint64, error) {
	s, err := c.syncerOf(r)
	if err != nil || len(s.nodes) == 0 {
		return 0, err
	}
	if err := c.retireRounds(ctx, s, r.table.Storage, span); err != nil || len(r.Read) == 1 {
		return s.streamed, err
	}
	err = s.syncData(ctx, r.table.Storage, span)
	return s.streamed, err
}

// syncerOf returns a syncer of all the replicas of a route, or why they cannot be synced now.
func (c *Coordinator) syncerOf(r *route) (*syncer, error) {
	if !c.fitForDuty(c.self) {
		return nil, cmp.Or(c.cluster.Health(), errUnchecked)
	}
	if r.Joint != nil {
		return nil, errors.New("the ring is changing: try again once `anillo status` shows no move")
	}
	for _, id := range r.Read {
		if !c.alive(id) {
			return nil, fmt.Errorf("%s is down: start it, or remove it with `anillo removenode`", r.state.Node(id))
		}
	}
	return &syncer{c: c, epoch: r.state.Epoch, nodes: r.Read, targets: r.Read, bytesPerSecond: c.cfg.RepairRate}, nil
}

// retireRounds finishes the open Paxos rounds of a span, and deletes the old closed ones.
//
// The floor comes first, so that no acceptor takes another proposal below it. Then the
// acceptors' states are merged: otherwise one could be left with a superseded proposal, and
// nobody with what superseded it.
func (c *Coordinator) retireRounds(ctx context.Context, s *syncer, table row.TableID, span replica.Span) error {
	floor := replica.Ballot(c.Now().Add(-repairMargin).UnixMicro())
	if _, err := s.raiseFloors(ctx, floor); err != nil {
		return err
	}
	if err := s.syncRounds(ctx, table, span); err != nil {
		return err
	}
	return s.scan(ctx, s.nodes[:1], span, func(page *rpc.MergedPage) error {
		var deletions []byte
		for _, u := range page.Partitions {
			var e row.Entry
			for rest := u.Entries; len(rest) > 0; {
				if rest = e.Decode(rest); e.Kind() != row.RowEntry {
					continue
				}
				switch subject, round := replica.SubjectOf(table, u.Key, e.Clustering), replica.DecodeRound(e.Body); {
				case round.Open():
					if err := c.finishRound(ctx, &subject); err != nil {
						return err
					}
				case round.Highest() <= floor:
					deletions = row.AppendMutation(deletions, row.Mutation{subject.Forgotten(round.Highest(), s.now)})
				}
			}
		}
		return s.each(s.nodes, func(_ int, node ring.NodeID) (err error) {
			if len(deletions) > 0 {
				_, err = s.step(ctx, node, rpc.VerbApply, deletions)
			}
			return err
		})
	})
}

// saveRepair records a repair's progress in the metadata, where every node sees it.
func (c *Coordinator) saveRepair(ctx context.Context, table *schema.Table, started, covered int64) error {
	return c.cluster.Update(ctx, func(state *metadata.State) (metadata.Change, error) {
		if state.Schema.Stored(table.Storage) == nil {
			return metadata.Change{}, storage.ErrNoTable
		}
		if len(state.Nodes) == 1 {
			return metadata.Change{}, nil // a mark is never set from one clock
		}
		mark := markOf(state, table, c.Now().Unix())
		mark.started, mark.covered = started, covered
		if covered == math.MaxInt64 {
			mark.repaired = max(mark.repaired, started)
		}
		return metadata.Change{Records: []metadata.Record{mark.record(state, table)}}, nil
	})
}
