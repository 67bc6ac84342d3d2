package cluster

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
)

// reportTimeout is how long a status report waits for each peer.
const reportTimeout = 2 * time.Second

// Find returns the member with a host id, a peer address, or a host that it alone has.
func Find(s *metadata.State, name string) (*metadata.Node, error) {
	matches := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *metadata.Node) bool {
		host, _, _ := net.SplitHostPort(n.Address)
		return !strings.EqualFold(name, n.HostID.String()) && name != n.Address && name != host
	})
	switch len(matches) {
	case 0:
		return nil, rejectf("no node has the host id or address %q: see `anillo status`", name)
	case 1:
		return matches[0], nil
	default:
		return nil, rejectf("%d nodes are at %q: name one by its host id, from `anillo status`", len(matches), name)
	}
}

// Decommission asks for this node's data to be moved to the others. [Cluster.Removed] tells when
// that is done. Asking twice does no harm.
func (c *Cluster) Decommission(ctx context.Context) error {
	return c.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		if me := s.Node(c.Self()); me == nil || me.Status == metadata.Leaving {
			return metadata.Change{}, nil
		}
		return metadata.Change{Topology: metadata.Topology{Decommission: c.Self()}}, nil
	})
}

// Remove declares a node that is down lost for good. The others then restore its copies, and it
// leaves the metadata. Asking twice does no harm.
func (c *Cluster) Remove(ctx context.Context, id ring.NodeID) error {
	return c.Update(ctx, func(s *metadata.State) (metadata.Change, error) {
		switch n := s.Node(id); {
		case n == nil || n.Status == metadata.Removing:
			return metadata.Change{}, nil
		case c.Alive(id):
			return metadata.Change{}, rejectf("%s is up: run `anillo decommission` on it instead, or stop it first", n)
		}
		return metadata.Change{Topology: metadata.Topology{Remove: id}}, nil
	})
}

// Recover restarts the metadata log after most of its voters are lost for good, from the latest
// state that any live node has. It must be run on one node only.
func (c *Cluster) Recover(ctx context.Context) error {
	roles := c.log.Roles()
	if up := len(slices.DeleteFunc(slices.Clone(roles.Voters), func(id ring.NodeID) bool { return !c.Alive(id) })); up > len(roles.Voters)/2 {
		return rejectf("%d of %d voters are up, which is enough: there is nothing to recover from", up, len(roles.Voters))
	}
	if me := c.Node(); me.Status != metadata.Normal {
		return rejectf("this node is %s: run the command on a normal one", me.Status)
	}
	generation := c.State().Generation()
	// Pinging everyone brings this node to the latest epoch that any of them has.
	c.announce(ctx, c.State())
	if c.State().Generation() != generation {
		return rejectf("the cluster has just been recovered through another node")
	}
	if err := c.log.Recover(ctx); err != nil {
		return err
	}
	c.announce(ctx, c.State())
	return nil
}

// Roles returns who leads the metadata log and who votes, as far as this node knows.
func (c *Cluster) Roles() metalog.Roles { return c.log.Roles() }

// Report is what a node says of itself.
type Report struct {
	Load int64 `json:"load"`
	// Streamed is the share of its ranges that the node has copied, while a move is streaming.
	Streamed float64 `json:"streamed,omitempty"`
	// Trouble is why the node cannot do its part of a move.
	Trouble string `json:"trouble,omitempty"`
}

// Reports returns the report of each node that answers promptly.
func (c *Cluster) Reports(ctx context.Context) map[ring.NodeID]Report {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var mu sync.Mutex
	reports := map[ring.NodeID]Report{c.Self(): c.ownReport()}
	c.eachLivePeer(c.State(), func(id ring.NodeID) {
		var r Report
		if reply, err := c.transport.Call(ctx, transport.Message{To: id, Verb: verbReport}); err == nil && json.Unmarshal(reply, &r) == nil {
			mu.Lock()
			defer mu.Unlock()
			reports[id] = r
		}
	})
	return reports
}

func (c *Cluster) ownReport() (r Report) {
	if c.cfg.Load != nil {
		r.Load = c.cfg.Load()
	}
	p := c.progress.Load()
	if p.since == phaseOf(c.State()) {
		r.Streamed = p.streamed
	}
	if p.trouble != nil {
		r.Trouble = p.trouble.Error()
	}
	return r
}

func (c *Cluster) handleReport(ctx context.Context, _ transport.Request, _ []byte) ([]byte, error) {
	inline.Leave(ctx)
	return json.Marshal(c.ownReport())
}
