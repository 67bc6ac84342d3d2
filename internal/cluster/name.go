package cluster

import (
	"context"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/wait"
)

// maxName is the longest name of a cluster, in bytes.
const maxName = 255

func (cfg *Config) checkName() error {
	switch {
	case len(cfg.Name) > maxName || !utf8.ValidString(cfg.Name) || strings.ContainsFunc(cfg.Name, unicode.IsControl):
		return fmt.Errorf("--cluster-name must be printable text of at most %d bytes", maxName)
	case cfg.Name != "" && cfg.wantedLevel() < metadata.Level3:
		return fmt.Errorf("--cluster-name needs feature level %d, and cannot go with a --hold-level below that", metadata.Level3)
	}
	return nil
}

// refuseName returns an error if a node was started for another cluster than s. One without a name suits any.
func refuseName(s *metadata.State, name string) error {
	if name == "" || name == s.Name() {
		return nil
	}
	return fmt.Errorf("the cluster is named %q, and the node was started with --cluster-name %q", s.Name(), name)
}

// nameCluster gives this node's name to a cluster that has none.
func (c *Cluster) nameCluster(ctx context.Context) error {
	if c.cfg.Name == "" {
		return nil
	}
	return c.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if s.GivenName != "" {
			return metadata.Change{}, nil
		}
		return metadata.Change{Name: c.cfg.Name}, nil
	})
}

// keepNaming runs until the cluster has a name, which takes feature level 3 and a majority of voters.
func (c *Cluster) keepNaming() {
	for c.cfg.Name != "" && c.State().GivenName == "" && wait.Sleep(c.ctx, levelPoll) == nil {
		if c.State().Speaks(metadata.Level3) {
			_ = c.nameCluster(c.ctx) // the next round tries again
		}
	}
	if err := refuseName(c.State(), c.cfg.Name); err != nil && c.ctx.Err() == nil {
		c.cfg.Logger.Error("another node has named the cluster first, and this one will not start again with its flag", "error", err)
	}
}
