package cluster

import (
	"context"
	"net"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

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
		n := s.Node(id)
		switch {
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
	if c.log.Roles().Quorate(func(id ring.NodeID) bool { return id == c.Self() || c.Reachable(id) }) {
		return rejectf("most voters are up, which is enough: there is nothing to recover from")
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

// SetHome has the DynamoDB tables moved to a datacenter.
func (c *Cluster) SetHome(ctx context.Context, dc string) error {
	if dc == "" {
		return rejectf("name a datacenter: see `anillo status`")
	}
	return c.Update(ctx, func(*metadata.State) (metadata.Change, error) { return metadata.Change{Home: dc}, nil })
}

// Roles returns who leads the metadata log and who votes, as far as this node knows.
func (c *Cluster) Roles() metalog.Roles { return c.log.Roles() }
