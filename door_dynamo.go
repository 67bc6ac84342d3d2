package anillo

import (
	"context"
	"time"

	"github.com/anillodb/anillo/internal/dynamo"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/jobs"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/testcontrol"
	"github.com/anillodb/anillo/internal/testcontrol/isolation"
)

// openDynamo comes before the cluster starts, because its store watches the metadata.
func (n *Node) openDynamo(context.Context) error {
	c := &n.config
	items := store.Open(store.Config{Cluster: n.cluster, Coordinator: n.coordinator, Gate: &n.backups.Gate, Now: n.cluster.Now, Controls: n.hooks.Controls, Logger: c.Logger})
	n.onClose(func() error {
		items.Close()
		return nil
	})
	n.jobs = jobs.New(jobs.Config{Cluster: n.cluster, Catalog: items.Catalog, Backups: n.backups, Store: items, Buckets: n.hooks.Buckets, Logger: c.Logger})
	n.openIsolation(items)
	config := dynamo.Config{
		Store: items, Backups: n.backups, Jobs: n.jobs, Auth: n.auth, Tracker: n.tracker, Throttle: c.DynamoThrottle, CORS: c.DynamoCORS,
		SlowQuery: c.SlowQuery, Controls: n.hooks.Controls, Health: n.cluster.Health, Now: n.now, Logger: c.Logger,
	}
	if c.DynamoNamespaces {
		config.EnterNamespace = n.isolation.EnterNamespace
	}
	n.dynamo = dynamo.New(config)
	return nil
}

// openIsolation is for every node, since any may be asked by a peer that has test controls.
func (n *Node) openIsolation(items *store.Store) {
	n.isolation = isolation.New(isolation.Config{
		Source: testcontrol.Source{Cluster: n.cluster, Coordinator: n.coordinator, ItemStorage: catalog.Storage, Deliver: items.DeliverPosted},
		Store:  n.replica.Store(), Controls: n.hooks.Controls, Archives: n.backups.Archives(),
		Saved: n.hooks.Saved, MaxBytes: n.config.Memory / 4, Namespaces: n.config.DynamoNamespaces, Filling: catalog.Filling,
	})
	if n.hooks.Isolation != nil {
		n.hooks.Isolation(n.isolation)
	}
}

func (n *Node) serveDynamo(ctx context.Context) error {
	l, err := n.dynamoPort.open(ctx)
	if err != nil {
		return err
	}
	n.onClose(n.serveHTTP(l, n.files.Clients, n.config.TLS, n.dynamo))
	n.onClose(func() error {
		time.Sleep(time.Until(n.drainEnds))
		return nil
	})
	return nil
}

// beginDrain gives a load balancer time to notice that the node is stopping. A node
// that is alone, or that no SDK has called, has no such clients to hand over.
func (n *Node) beginDrain() {
	if n.dynamo.Drain() && len(n.cluster.State().Nodes) > 1 {
		n.drainEnds = time.Now().Add(n.config.DynamoDrain)
	}
}
