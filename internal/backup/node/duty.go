package node

import (
	"context"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/wait"
)

// probeTimeout is how long a node that gossip calls dead has to prove otherwise.
const probeTimeout = 2 * time.Second

// duties is what a node has been told to do by itself.
type duties struct {
	Schedule bool `json:"schedule"`
	Archive  bool `json:"archive"`
}

func archives(d duties) bool  { return d.Archive }
func schedules(d duties) bool { return d.Schedule }

// leader returns the first live node with a duty, or zero. So all nodes may have the same flags.
func (s *Service) leader(ctx context.Context, has func(duties) bool) ring.NodeID {
	for _, node := range s.liveNodes(ctx, s.cfg.Cluster.State()) {
		d, err := backup.Ask[duties](ctx, s.Do, backup.Request{Op: backup.OpDuties, Node: node})
		if err == nil && has(d) {
			return node
		}
	}
	return 0
}

// leads reports whether a duty falls to this node. Should two think so, work is only done twice.
func (s *Service) leads(ctx context.Context, has func(duties) bool) bool {
	return s.leader(ctx, has) == s.cfg.Cluster.Self()
}

// liveNodes does not go by gossip alone: a node that is wrongly left out would keep its gate open.
func (s *Service) liveNodes(ctx context.Context, state *metadata.State) []ring.NodeID {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	live := make([]ring.NodeID, len(state.Nodes))
	_ = wait.Each(ctx, state.Nodes, func(i int, n *metadata.Node) (err error) { // a failure is an answer
		if !s.cfg.Cluster.Alive(n.ID) {
			_, err = s.Do(ctx, backup.Request{Op: backup.OpDuties, Node: n.ID})
		}
		if err == nil {
			live[i] = n.ID
		}
		return err
	})
	return slices.DeleteFunc(live, func(id ring.NodeID) bool { return id == 0 })
}
