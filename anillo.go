// Package anillo runs a node of the Anillo database inside a Go program.
//
// [Open] starts a node, which clients reach over the network at its addresses
// with any Cassandra driver or DynamoDB SDK, and [Node.Close] stops it. Tests
// will find package anillotest shorter.
//
// This package only wires the layers together: storage, the cluster's metadata,
// the coordinator, and a front door for each protocol.
package anillo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/backup/node"
	"github.com/anillodb/anillo/internal/cluster"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql"
	"github.com/anillodb/anillo/internal/dynamo"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/hooks"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
	"github.com/anillodb/anillo/internal/tools/definitions"
	"github.com/anillodb/anillo/internal/vfs"
)

// Node is a running node. It is safe for concurrent use.
type Node struct {
	config Config
	hooks  hooks.Hooks

	cqlPort, dynamoPort clientPort
	adminPort, peerPort net.Listener
	files               *admission.Files

	fs          vfs.FS
	cluster     *cluster.Cluster
	replica     *replica.Replica
	coordinator *coordinator.Coordinator
	auth        *auth.Authority // nil without logins
	backups     *node.Service
	jobs        *jobs.Runner
	isolation   *isolation.Service
	tracker     *insight.Tracker
	survey      *insight.Survey
	admin       *admin.Server
	cql         *cql.Server
	dynamo      *dynamo.Server

	// awaitingArchive has the tables of Init whose point-in-time recovery is still to be enabled.
	awaitingArchive []*definitions.Table
	// drainEnds is when a node that is closing stops taking DynamoDB requests.
	drainEnds time.Time

	// closers undo the steps of opening; Close runs them last first.
	closers []func() error
	close   func() error
}

// Open starts a node, and returns once it accepts requests.
func Open(config Config) (*Node, error) { return OpenContext(context.Background(), config) }

// OpenContext is like [Open], but gives up when ctx ends: a node that joins a
// cluster waits for as long as it takes. Once it has returned, ctx has no effect.
func OpenContext(ctx context.Context, config Config) (*Node, error) {
	n := &Node{config: config.withDefaults(), hooks: hooks.From(ctx)}
	if err := cmp.Or(n.config.check(), config.Backup.check(n.hooks)); err != nil {
		return nil, err
	}
	if (config.TestControls || config.DynamoNamespaces) && n.hooks.Controls == nil {
		n.hooks.Controls = new(testcontrol.Controls)
	}
	n.close = sync.OnceValue(n.undo)
	for _, step := range []func(context.Context) error{
		// Ports come first, so that a busy one leaves nothing on disk.
		n.bindPorts,
		n.openAdmin,
		n.openFolder,
		n.openLayers,
		n.openBackups,
		n.openCQL,
		n.openDynamo,
		n.start,
		n.createSuperuser,
		n.initialize,
		n.startBackups,
		n.enableRecovery,
		n.serveDynamo,
		n.serveCQL,
		n.reportReady,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	return n, nil
}

// CQLAddr returns the host and port for Cassandra drivers.
func (n *Node) CQLAddr() string { return n.cqlPort.address.String() }

// DynamoAddr returns the host and port for DynamoDB SDKs.
func (n *Node) DynamoAddr() string { return n.dynamoPort.address.String() }

// AdminAddr returns the host and port of the console, /health and the admin API.
func (n *Node) AdminAddr() string { return n.adminPort.Addr().String() }

// PeerAddr returns the host and port by which other nodes join this one, or ""
// if the node takes no peers.
func (n *Node) PeerAddr() string {
	if n.peerPort == nil {
		return ""
	}
	return n.advertised(n.peerPort.Addr())
}

// Removed is closed when the node has been decommissioned or removed from its
// cluster. It then holds no data, and should be closed.
func (n *Node) Removed() <-chan struct{} { return n.cluster.Removed() }

// Close answers the requests in flight, makes every write durable, and stops the
// node. Further calls return the same result.
func (n *Node) Close() error { return n.close() }

func (n *Node) onClose(f func() error) { n.closers = append(n.closers, f) }

func (n *Node) undo() error {
	var errs []error
	for _, f := range slices.Backward(n.closers) {
		errs = append(errs, f())
	}
	return errors.Join(errs...)
}

func (n *Node) createSuperuser(ctx context.Context) error {
	if n.auth == nil {
		return nil
	}
	err := n.auth.Bootstrap(ctx, n.config.Superuser, n.config.SuperuserPassword)
	if errors.Is(err, auth.ErrNoSuperuser) {
		return fmt.Errorf("%w: set ANILLO_SUPERUSER_PASSWORD or give --superuser-password-file", err)
	}
	return err
}
