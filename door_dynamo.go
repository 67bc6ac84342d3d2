package anillo

import (
	"context"

	"github.com/anillodb/anillo/internal/dynamo"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// openDynamo comes before the cluster starts, because its store watches the metadata.
func (n *Node) openDynamo(context.Context) error {
	c := &n.config
	items := store.Open(store.Config{Cluster: n.cluster, Coordinator: n.coordinator, Gate: &n.backups.Gate, Now: n.now, Logger: c.Logger})
	n.onClose(func() error {
		items.Close()
		return nil
	})
	n.dynamo = dynamo.New(dynamo.Config{
		Store: items, Backups: n.backups, Auth: n.auth, Tracker: n.tracker, Throttle: c.DynamoThrottle, CORS: c.DynamoCORS,
		RequestBytes: c.requestBytes(), SlowQuery: c.SlowQuery, Controls: n.hooks.Controls, Now: n.now, Logger: c.Logger,
	})
	return nil
}

func (n *Node) serveDynamo(context.Context) error {
	n.onClose(n.serveHTTP(n.dynamoPort, n.config.TLS, n.dynamo))
	return nil
}
