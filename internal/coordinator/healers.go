package coordinator

import (
	"context"

	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/coordinator/repair"
	"github.com/anillodb/anillo/internal/coordinator/stream"
	"github.com/anillodb/anillo/internal/row"
)

// healers holds what copies data between replicas.
type healers struct {
	repairer *repair.Repairer
	streamer *stream.Streamer
}

func (c *Coordinator) startHealers() {
	c.repairer = repair.New(repair.Config{
		Cluster:         c.cluster,
		Replica:         c.replica,
		RPC:             c.rpc,
		Tasks:           c.tasks,
		Rand:            c.cfg.Rand,
		Logger:          c.cfg.Logger,
		FinishRound:     c.finishRound,
		Interval:        c.cfg.RepairInterval,
		BytesPerSecond:  c.cfg.RepairRate,
		StepTimeout:     c.cfg.ReadTimeout,
		RequestLifetime: c.cfg.ReadTimeout + 2*c.cfg.WriteTimeout,
		PageRows:        c.cfg.PageRows,
		PageRowBytes:    c.cfg.PageRowBytes,
		MessageBytes:    c.writeBackBytes(),
	})
	c.streamer = stream.New(stream.Config{Cluster: c.cluster, Replica: c.replica, RPC: c.rpc, Repairer: c.repairer, Logger: c.cfg.Logger})
	c.tasks.Go(c.repairer.RunSchedule)
	c.tasks.Go(c.streamer.MendGaps)
}

func (c *Coordinator) addHealerStats(s *Stats) {
	s.ReceivedFileBytes = c.streamer.ReceivedBytes()
	s.SentWholeBytes, s.SentCutBytes = c.rpc.ExportedBytes()
	s.StreamedBytes = c.repairer.StreamedBytes() + s.ReceivedFileBytes
	s.RepairReadBytes = uint64(c.replica.SweptBytes())
}

// Repair makes all replicas of some tables agree: see [repair.Repairer.Repair].
func (c *Coordinator) Repair(ctx context.Context, request repair.Request) ([]repair.Progress, error) {
	return c.repairer.Repair(ctx, request)
}

// Unrepaired returns what the latest repairs have left.
func (c *Coordinator) Unrepaired() []repair.Leftover { return c.repairer.Leftovers() }

// Repairs returns the repairs that this node is coordinating, asked for or scheduled.
func (c *Coordinator) Repairs() []repair.Progress { return c.repairer.Running() }

// FinishProposals returns once every compare-and-set on a table that was decided under an earlier
// definition of it has been committed, or never can be. It needs every replica up.
func (c *Coordinator) FinishProposals(ctx context.Context, table row.TableID) error {
	if len(c.cluster.State().Nodes) == 1 {
		return c.replica.Drain(ctx)
	}
	return c.repairer.FinishRounds(ctx, table)
}

// Drain implements cluster.Mover. Only work under a key's lock has to be waited for: all
// else checks the epoch when it is done, and is routed again if that has been fenced off.
func (c *Coordinator) Drain(ctx context.Context, _ uint64) error { return c.replica.Drain(ctx) }

// Stream implements cluster.Mover.
func (c *Coordinator) Stream(ctx context.Context, state *metadata.State, transfers []cluster.Transfer, report func(cluster.Streamed)) error {
	if len(transfers) > 0 {
		if err := c.replica.VoidCheckpoints(ctx); err != nil {
			return err
		}
	}
	return c.streamer.Stream(ctx, state, transfers, report)
}

// Cleanup implements cluster.Mover.
func (c *Coordinator) Cleanup(ctx context.Context, state *metadata.State) error {
	return c.streamer.Cleanup(ctx, state)
}
