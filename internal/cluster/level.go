package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/wait"
)

// levelPoll is how often the leader asks the members for their levels, while the cluster is below its own.
const levelPoll = time.Second

// wantedLevel returns the level to which this node lets the cluster rise.
func (cfg *Config) wantedLevel() metadata.Level { return cmp.Or(cfg.HoldLevel, cfg.maxLevel) }

// keepRaisingLevel runs until the cluster has reached this node's level.
func (c *Cluster) keepRaisingLevel() {
	for !c.State().Speaks(c.cfg.wantedLevel()) && wait.Sleep(c.ctx, levelPoll) == nil {
		if c.log.Roles().Leader == c.Self() {
			_ = c.raiseLevel(c.ctx) // the next round tries again
		}
	}
}

// raiseLevel raises the level as far as every member allows. It asks them now, and remembers
// nothing: a node that is down may come back with an older binary.
func (c *Cluster) raiseLevel(ctx context.Context) error {
	asked, level := c.State(), c.cfg.wantedLevel()
	if asked.Speaks(level) {
		return nil
	}
	reports := c.peerReports(ctx)
	for _, n := range asked.Nodes {
		if n.ID != c.Self() && !n.Lost() {
			report := reports[n.ID]
			level = min(level, cmp.Or(report.HoldLevel, report.MaxLevel).OrFirst())
		}
	}
	return c.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if s.Speaks(level) || !slices.Equal(s.Nodes, asked.Nodes) {
			return metadata.Change{}, nil
		}
		return metadata.Change{Level: level}, nil
	})
}

// checkHold warns of a hold that has come too late.
func (c *Cluster) checkHold() {
	if level := c.State().Level(); c.cfg.HoldLevel != 0 && c.cfg.HoldLevel < level {
		c.cfg.Logger.Warn("--hold-level cannot lower the feature level, and only keeps it from rising further",
			"hold_level", c.cfg.HoldLevel, "feature_level", level)
	}
}
