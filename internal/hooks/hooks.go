// Package hooks carries what the anillo command and package anillotest hand
// to a node besides its Config. They pass it in the context of OpenContext, so
// that none of it is public, and a program that embeds a node links none of it.
package hooks

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/objects"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
	"github.com/anillodb/anillo/internal/vfs"
)

// Hooks are all optional.
type Hooks struct {
	// Exporter serves /metrics.
	Exporter measure.Exporter
	// Bucket holds a backup repository that is not a folder, and locks each object for Retention.
	Bucket    repo.Bucket
	Retention time.Duration
	// Buckets are those that the DynamoDB API may import from and export to.
	Buckets objects.Buckets

	// Throwaway says that the node holds only a test's data, so its test controls need no warning.
	Throwaway bool
	// Controls may be shared by the nodes of a cluster.
	Controls *testcontrol.Controls
	// Saved holds the states that tests save, which can then outlive the node.
	Saved *isolation.Saved
	// Isolation is given the service that resets, saves and restores.
	Isolation func(*isolation.Service)
	// Files holds an in-memory node's data, which can then outlive it.
	Files *vfs.Mem
	// Peers stands between the node's peer port and the network.
	Peers func(net.Listener) (net.Listener, transport.Dialer)
	// Resolve looks up the names of nodes, for what CQL drivers are told.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Joined is given the node's view of its cluster.
	Joined func(*cluster.Cluster)
}

type key struct{}

// With returns a context that carries h.
func With(ctx context.Context, h Hooks) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns the hooks in ctx, or the zero value.
func From(ctx context.Context) Hooks {
	h, _ := ctx.Value(key{}).(Hooks)
	return h
}
